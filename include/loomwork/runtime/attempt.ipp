#pragma once

#include <loomwork/runtime/attempt.hpp>
#include <stdexcept>

namespace loomwork::detail {

/// The attempt of a coroutine, which outlives the call that started it.
class Attempt::Coroutine final : public Suspended {
 public:
  Coroutine(Runtime& runtime, Token& token) : runtime_(runtime.shared_from_this()), executor_(runtime.coroutine_executor()), attempt_(runtime, token) {
    runtime.away.add();
  }
  ~Coroutine() override {
    if (!finished_) finish(std::make_exception_ptr(std::runtime_error{"the coroutine was destroyed before it ended: its executor has shut down"}));
  }

  [[nodiscard]] Context& context() override { return attempt_; }
  [[nodiscard]] const Executor& executor() const override { return executor_; }
  void finish(std::exception_ptr error) noexcept override {
    finished_ = true;
    const Visit visit{*runtime_};
    error ? attempt_.fail(visit.worker(), std::move(error)) : attempt_.succeed(visit.worker());
    runtime_->away.drop();
  }

 private:
  friend Attempt;
  std::shared_ptr<Runtime> runtime_;
  const Executor& executor_;
  Attempt attempt_;
  bool finished_ = false;
};

LOOMWORK_INLINE std::unique_ptr<Suspended> Attempt::suspend() {
  auto coroutine = std::make_unique<Coroutine>(runtime_, *token_);
  token_ = nullptr;
  return coroutine;
}

LOOMWORK_INLINE std::string Attempt::key_of(NodeId node, Serial visit) const {
  return concat({to_string(instance_id()), "/", Actor::of(*token_).graph->step_name(node), "/", std::to_string(visit)});
}

LOOMWORK_INLINE std::string Attempt::compensated_key() const {
  for (const InnerScope* scope = token_->scope->as_inner(); scope != nullptr; scope = scope->parent->as_inner()) {
    if (scope->undone.step != none) return key_of(scope->undone.step, scope->undone.visit);
  }
  throw UsageError{reader() + " asked for compensated_key(), but it is not in a compensation"};
}

LOOMWORK_INLINE const Error& Attempt::error() const {
  static const Error no_error;
  for (const InnerScope* scope = token_->scope->as_inner(); scope != nullptr; scope = scope->parent->as_inner()) {
    if (scope->cause) return scope->cause->error;
  }
  return no_error;
}

LOOMWORK_INLINE void Attempt::send_error(Runtime& runtime, Worker& worker, Token& token, std::exception_ptr error) noexcept {
  Turn::send(runtime, worker, Actor::of(token), [&token, error = std::move(error)](Turn& turn) mutable {
    StopRequest{token}.clear();
    turn.machine().fail(token, std::move(error));
  });
}

LOOMWORK_INLINE void Attempt::await_answer() noexcept {
  runtime_.deferred.add();
  (*answer_)->send_to([runtime = runtime_.shared_from_this(), &token = *token_, writes = std::move(writes_)](Writes later, std::exception_ptr error) mutable {
    const Visit visit{*runtime};
    try {
      if (!error) writes.append(std::move(later));
    } catch (...) {
      error = std::current_exception();
    }
    error ? send_error(*runtime, visit.worker(), token, std::move(error)) : send_writes(*runtime, visit.worker(), token, std::move(writes));
    runtime->deferred.drop();
  });
}

LOOMWORK_INLINE bool announce_attempt(Runtime& runtime, Worker& worker, Token& token) noexcept {
  Actor& actor = Actor::of(token);
  if (StopRequest{token}.was_made_early()) {
    Turn::send(runtime, worker, actor, [&token](Turn& turn) { turn.machine().skip(token); });
    return false;
  }
  if (runtime.is_observed || actor.graph->policy_of(token.node).timeout) {
    Turn::send(runtime, worker, actor, [&token](Turn& turn) { turn.machine().begin(token); });
    Visit::expose_next(runtime, worker);
  }
  return true;
}

LOOMWORK_INLINE Deadline expect_blocking(Runtime& runtime, Worker& worker) noexcept {
  if (worker.is_pooled.load(std::memory_order_relaxed) && runtime.scheduler.trusts_hints()) {
    runtime.scheduler.block(worker, worker.ticks.load(std::memory_order_relaxed));
    if (runtime.scheduler.has_ready_work()) runtime.scheduler.announce();
  }
  return std::chrono::steady_clock::now();
}

LOOMWORK_INLINE void learn_blocking(Runtime& runtime, Worker& worker, const Node* node, Deadline began) noexcept {
  constexpr std::chrono::microseconds worth_a_thread{50};
  const bool was_counted = runtime.scheduler.unblock(worker) == worker.ticks.load(std::memory_order_relaxed);
  if (node == nullptr) return;
  const std::atomic_ref hint{node->blocks};
  if (began == Deadline{}) {
    if (was_counted) hint.store(true, std::memory_order_relaxed);
  } else if (std::chrono::steady_clock::now() - began < worth_a_thread || (!was_counted && worker.is_pooled.load(std::memory_order_relaxed))) {
    hint.store(false, std::memory_order_relaxed);
  }
}

}  // namespace loomwork::detail
