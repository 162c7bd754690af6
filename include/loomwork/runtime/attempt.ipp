#pragma once

#include <loomwork/runtime/attempt.hpp>
#include <stdexcept>

namespace loomwork::detail {

/// The attempt of a coroutine, which outlives the call that started it.
class Attempt::Coroutine final : public Suspended {
 public:
  Coroutine(Runtime& runtime, Token& token)
      : runtime_(runtime.shared_from_this()), executor_(runtime.coroutine_executor()), attempt_(runtime, token) {
    runtime.away.add();
  }
  ~Coroutine() override {
    if (!finished_)
      finish(std::make_exception_ptr(
          std::runtime_error{"the coroutine was destroyed before it ended: its executor has shut down"}));
  }

  [[nodiscard]] Context& context() override { return attempt_; }
  [[nodiscard]] const Executor& executor() const override { return executor_; }
  void finish(std::exception_ptr error) noexcept override {
    finished_ = true;
    const Visit visit{*runtime_};
    if (error) attempt_.ending().error = std::move(error);
    attempt_.conclude_aside(visit.worker());
    runtime_->away.drop();
  }

 private:
  friend Attempt;
  std::shared_ptr<Runtime> runtime_;
  Executor executor_;
  Attempt attempt_;
  bool finished_ = false;
};

LOOMWORK_INLINE std::unique_ptr<Suspended> Attempt::suspend() {
  Ending& end = ending();
  auto coroutine = std::make_unique<Coroutine>(runtime_, *token_);
  end.is_suspended = true;
  return coroutine;
}

LOOMWORK_INLINE std::string Attempt::compensated_key() const {
  std::string key = compensated_key_of(runtime_, *token_);
  if (key.empty()) throw UsageError{reader() + " asked for compensated_key(), but it is not in a compensation"};
  return key;
}

LOOMWORK_INLINE void Attempt::refuse_if_stored(const Named& var) const {
  if (runtime_.durability) throw UnstorableValue{why_unstorable("variable " + in_quotes(var.name()), var.type())};
}

LOOMWORK_INLINE const Error& Attempt::error() const {
  static const Error no_error;
  const FaultRef* const cause = cause_of(*token_);
  return cause != nullptr ? (*cause)->error : no_error;
}

/// A letter hands the next step to whoever has the turn, which is best. But a thread that kept posting them would keep
/// the other reading, and the steps made ready would pile up, each with a snapshot of its own: so after a few it waits.
LOOMWORK_INLINE bool Attempt::await_turn(Worker& worker, Actor& actor) noexcept {
  constexpr std::uint32_t most_letters_in_a_row = 16;
  constexpr std::uint64_t ticks_of_one_step = 4;
  const std::uint64_t ticks = worker.ticks.load(std::memory_order_relaxed);
  if (ticks - std::exchange(worker.last_letter_at, ticks) > ticks_of_one_step) worker.letters_in_a_row = 0;
  if (++worker.letters_in_a_row <= most_letters_in_a_row) return false;
  constexpr int spins = 64;
  const auto give_up_at = std::chrono::steady_clock::now() + std::chrono::milliseconds{5};
  for (int tries = 0; tries < spins || std::chrono::steady_clock::now() < give_up_at; ++tries) {
    tries < spins ? relax() : std::this_thread::yield();
    if (actor.mailbox.is_idle() && actor.mailbox.try_take_turn()) return true;
  }
  return false;
}

LOOMWORK_INLINE void Attempt::conclude_aside(Worker& worker) noexcept {
  if (is_suspended()) return;
  if (ending_ && ending_->error) {
    send_error(worker, *token_, std::move(ending_->error));
  } else if (ending_ && ending_->answer) {
    await_answer();
  } else {
    send_writes(worker, *token_, std::move(writes_));
  }
}

LOOMWORK_INLINE void Attempt::send_writes(Worker& worker, Token& token, Writes writes) noexcept {
  Turn::send(worker, Actor::of(token), [&token, writes = std::move(writes)](Turn turn) mutable {
    turn.worker().is_stored ? turn.actor().ledger().complete(turn, token, writes) : commit(turn, token, writes);
  });
}

LOOMWORK_INLINE void Attempt::send_error(Worker& worker, Token& token, std::exception_ptr error) noexcept {
  Turn::send(worker, Actor::of(token), [&token, error = std::move(error)](Turn turn) mutable {
    if (turn.worker().is_stored) {
      turn.actor().ledger().fail(turn, token, std::move(error));
      return;
    }
    StopRequest{token}.clear();
    turn.machine().fail(token, std::move(error));
  });
}

LOOMWORK_INLINE void Attempt::await_answer() noexcept {
  runtime_.deferred.add();
  ending_->answer->send_to([runtime = runtime_.shared_from_this(), &token = *token_, writes = std::move(writes_)](
                               Writes later, std::exception_ptr error) mutable {
    const Visit visit{*runtime};
    try {
      if (!error) writes.append(std::move(later));
    } catch (...) {
      error = std::current_exception();
    }
    error ? send_error(visit.worker(), token, std::move(error)) : send_writes(visit.worker(), token, std::move(writes));
    runtime->deferred.drop();
  });
}

/// False if the attempt goes back to its ledger: for good, since the engine is stopping; or until its start is stored.
inline bool clear_with_store(Worker& worker, Token& token) noexcept {
  Actor& actor = Actor::of(token);
  const bool may_run = worker.runtime.may_run_stored(token);
  const bool begins = may_run && token.outing != Outing::begun && actor.graph->policy_of(token.node).at_most_once &&
                      !StopRequest{token}.was_made_early();
  if (may_run && !begins) return true;
  Turn::send(worker, actor, [&token, begins](Turn turn) {
    if (begins) turn.machine().begin(token);
    turn.actor().ledger().hold(token);
  });
  return false;
}

/// False if the attempt is not to run after all, or not here.
inline bool announce_attempt(Worker& worker, Token& token) noexcept {
  Runtime& runtime = worker.runtime;
  Actor& actor = Actor::of(token);
  if (worker.is_stored && !clear_with_store(worker, token)) return false;
  if (StopRequest{token}.was_made_early()) {
    Turn::send(worker, actor, [&token](Turn turn) { turn.machine().skip(token); });
    return false;
  }
  const Policy& policy = actor.graph->policy_of(token.node);
  if (policy.under_timeout && worker.helping > 0) {  // It may never return, and the caller who lends this thread must.
    runtime.scheduler.share(Job{token});
    runtime.scheduler.announce_shared();
    return false;
  }
  if ((worker.is_observed || policy.timeout) && token.outing != Outing::begun) {
    Turn::send(worker, actor, [&token](Turn turn) { turn.machine().begin(token); });
    Visit::expose_next(worker);
  }
  return true;
}

LOOMWORK_INLINE void remember_blocking(Worker& worker, const Node* node) noexcept {
  const bool was_this_step = worker.runtime.scheduler.unblock(worker) == worker.ticks.load(std::memory_order_relaxed);
  if (was_this_step && node != nullptr) std::atomic_ref{node->blocks}.store(true, std::memory_order_relaxed);
}

/// A step that is known to block says so as it begins, so that its replacement does not wait for the monitor.
/// The hint is dropped if the step returns at once, or the monitor finds it busy instead.
inline void run_expecting_to_block(Worker& worker, Attempt& attempt, const Actor& actor, const Node& node) {
  constexpr std::chrono::microseconds worth_a_thread{50};
  Scheduler& scheduler = worker.runtime.scheduler;
  scheduler.block(worker, worker.ticks.load(std::memory_order_relaxed));
  if (scheduler.has_ready_work()) scheduler.announce();
  const auto began = std::chrono::steady_clock::now();
  attempt.run(worker, actor, node);
  const bool has_blocked = scheduler.unblock(worker) != 0 && std::chrono::steady_clock::now() - began >= worth_a_thread;
  if (!has_blocked && !attempt.is_suspended()) std::atomic_ref{node.blocks}.store(false, std::memory_order_relaxed);
}

LOOMWORK_INLINE void run_special_attempt(Worker& worker, Token& token) noexcept {
  if (!announce_attempt(worker, token)) return;
  Actor& actor = Actor::of(token);
  const Node& node = *token.at;
  Attempt attempt{worker.runtime, token};
  const bool blocks = std::atomic_ref{node.blocks}.load(std::memory_order_relaxed) &&
                      worker.is_pooled.load(std::memory_order_relaxed) && worker.runtime.scheduler.trusts_hints();
  run_as_user_code(worker, attempt, node, [&] {
    blocks ? run_expecting_to_block(worker, attempt, actor, node) : attempt.run(worker, actor, node);
  });
  worker.is_stored ? attempt.conclude_aside(worker) : attempt.conclude(worker, actor, token);
}

}  // namespace loomwork::detail
