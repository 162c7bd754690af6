// Runs one attempt of an activity, outside any turn, and sends its result to the instance.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <loomwork/activity/context.hpp>
#include <loomwork/runtime/surroundings.hpp>
#include <loomwork/runtime/turn.hpp>
#include <loomwork/runtime/visit.hpp>

namespace loomwork::detail {

/// The Context that an activity is given. It reads only what the machine leaves unchanged while an attempt is out.
class Attempt final : public Context {
 public:
  LOOMWORK_HOT Attempt(Runtime& runtime, Token& token) noexcept
      : Context(*token.snapshot), runtime_(runtime), token_(&token) {}
  LOOMWORK_HOT ~Attempt() = default;

  [[nodiscard]] int attempt() const override { return static_cast<int>(token_->attempt); }
  [[nodiscard]] std::stop_token stop_token() const override { return StopRequest{*token_}.token(); }
  [[nodiscard]] TimePoint now() const override { return runtime_.options.clock->now(); }
  [[nodiscard]] InstanceId instance_id() const override { return runtime_.id_of(Actor::of(*token_)); }
  [[nodiscard]] std::string step() const override { return Actor::of(*token_).graph->step_name(token_->node); }
  [[nodiscard]] std::string idempotency_key() const override {
    return key_of(runtime_, Actor::of(*token_), token_->node, token_->visit);
  }
  [[nodiscard]] std::string compensated_key() const override;
  [[nodiscard]] const Error& error() const override;

  /// Calls the activity, and keeps what it throws.
  LOOMWORK_HOT void run(Worker& worker, const Actor& actor, const Node& node) noexcept {
    worker.serving = &actor;
    try {
      node.run(node.object, *this);
    } catch (...) {
      ending().error = std::current_exception();
    }
  }

  /// Its token, and even its graph, may be gone already.
  [[nodiscard]] bool is_suspended() const noexcept { return ending_ && ending_->is_suspended; }

  /// Tells the instance how the activity ended. `conclude` is the short way, for an engine with no store.
  void conclude_aside(Worker& worker) noexcept;
  LOOMWORK_HOT void conclude(Worker& worker, Actor& actor, Token& token) noexcept {
    if (ending_ || !(actor.mailbox.try_take_turn() || await_turn(worker, actor))) [[unlikely]] {
      conclude_aside(worker);
      return;
    }
    const Turn turn = Turn::begin(worker, actor);
    commit(turn, token, writes_);
    turn.end();
  }

 private:
  class Coroutine;

  LOOMWORK_HOT static void commit(Turn turn, Token& token, Writes& writes) {
    StopRequest{token}.clear();
    turn.machine().complete(token, writes);
  }
  static bool await_turn(Worker& worker, Actor& actor) noexcept;
  static void send_writes(Worker& worker, Token& token, Writes writes) noexcept;
  static void send_error(Worker& worker, Token& token, std::exception_ptr error) noexcept;
  void await_answer() noexcept;
  [[nodiscard]] std::unique_ptr<Suspended> suspend() override;
  void refuse_if_stored(const Named& var) const override;

  Runtime& runtime_;
  Token* token_;
};

/// For a step that has a timeout, is known to block, is observed or stored, or was asked to stop before it began.
void run_special_attempt(Worker& worker, Token& token) noexcept;
/// For a step that the monitor found blocked. `node` is null if the graph may be gone.
void remember_blocking(Worker& worker, const Node* node) noexcept;

/// `run` calls the attempt's activity.
template <class Run>
LOOMWORK_HOT void run_as_user_code(Worker& worker, const Attempt& attempt, const Node& node, const Run& run) noexcept {
  worker.enter_user_code();
  run();
  if (worker.blocked_at.load(std::memory_order_relaxed) != 0) [[unlikely]]
    remember_blocking(worker, attempt.is_suspended() ? nullptr : &node);
  worker.leave_user_code();
}

LOOMWORK_HOT void run_attempt(Worker& worker, Token& token) noexcept {
  Actor& actor = Actor::of(token);
  const Node& node = *token.at;
  if (!node.plain || std::atomic_ref{node.blocks}.load(std::memory_order_relaxed) || worker.is_observed ||
      StopRequest{token}.was_made_early()) [[unlikely]] {
    run_special_attempt(worker, token);
    return;
  }
  Attempt attempt{worker.runtime, token};
  run_as_user_code(worker, attempt, node, [&] { attempt.run(worker, actor, node); });
  attempt.conclude(worker, actor, token);
}

}  // namespace loomwork::detail
