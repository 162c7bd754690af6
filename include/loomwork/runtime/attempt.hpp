// Runs one attempt of an activity, outside any turn, and sends its result to the instance.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <loomwork/activity/context.hpp>
#include <loomwork/runtime/turn.hpp>
#include <loomwork/runtime/visit.hpp>

namespace loomwork::detail {

/// The Context that an activity is given. It reads only what the machine leaves unchanged while an attempt is out.
class Attempt final : public Context {
 public:
  LOOMWORK_HOT Attempt(Runtime& runtime, Token& token) noexcept : Context(*token.snapshot), runtime_(runtime), token_(&token) {}
  ~Attempt() = default;

  [[nodiscard]] int attempt() const override { return static_cast<int>(token_->attempt); }
  [[nodiscard]] std::stop_token stop_token() const override { return StopRequest{*token_}.token(); }
  [[nodiscard]] TimePoint now() const override { return runtime_.options.clock->now(); }
  [[nodiscard]] InstanceId instance_id() const override { return runtime_.id_of(Actor::of(*token_)); }
  [[nodiscard]] std::string step() const override { return Actor::of(*token_).graph->step_name(token_->node); }
  [[nodiscard]] std::string idempotency_key() const override { return key_of(token_->node, token_->visit); }
  [[nodiscard]] std::string compensated_key() const override;
  [[nodiscard]] const Error& error() const override;

  /// Its token may be gone already.
  [[nodiscard]] bool is_suspended() const noexcept { return token_ == nullptr; }

  LOOMWORK_HOT void succeed(Worker& worker) noexcept {
    if (answer_) [[unlikely]] {
      await_answer();
    } else {
      send_writes(runtime_, worker, *token_, std::move(writes_));
    }
  }
  void fail(Worker& worker, std::exception_ptr error) noexcept { send_error(runtime_, worker, *token_, std::move(error)); }

 private:
  class Coroutine;

  LOOMWORK_HOT static void send_writes(Runtime& runtime, Worker& worker, Token& token, Writes&& writes) noexcept {
    Turn::send(runtime, worker, Actor::of(token), [&token, writes = std::move(writes)](Turn& turn) mutable __attribute__((always_inline)) {
      StopRequest{token}.clear();
      turn.machine().complete(token, writes);
    });
  }
  static void send_error(Runtime& runtime, Worker& worker, Token& token, std::exception_ptr error) noexcept;
  void await_answer() noexcept;
  [[nodiscard]] std::string key_of(NodeId node, Serial visit) const;
  [[nodiscard]] std::unique_ptr<Suspended> suspend() override;

  Runtime& runtime_;
  Token* token_;
};

/// False if the attempt is not to run after all.
bool announce_attempt(Runtime& runtime, Worker& worker, Token& token) noexcept;

/// A step that is known to block says so as it begins, so that its replacement does not wait for the monitor.
/// Returns when it began.
Deadline expect_blocking(Runtime& runtime, Worker& worker) noexcept;
/// Notes whether the step blocked. `node` is null if the graph may be gone.
void learn_blocking(Runtime& runtime, Worker& worker, const Node* node, Deadline began) noexcept;

LOOMWORK_HOT void run_attempt(Runtime& runtime, Worker& worker, Token& token) noexcept {
  const Actor& actor = Actor::of(token);
  const Node& node = actor.graph->nodes[token.node];
  if (!node.plain || runtime.is_observed || StopRequest{token}.was_made_early()) [[unlikely]] {
    if (!announce_attempt(runtime, worker, token)) return;
  }
  Attempt attempt{runtime, token};
  worker.serving = &actor;
  worker.depth = actor.depth;
  worker.enter_user_code();
  Deadline began;
  if (std::atomic_ref{node.blocks}.load(std::memory_order_relaxed)) [[unlikely]] began = expect_blocking(runtime, worker);
  std::exception_ptr error;
  try {
    node.run(node.object, attempt);
  } catch (...) {
    error = std::current_exception();
  }
  if (began != Deadline{} || worker.blocked_at.load(std::memory_order_relaxed) != 0) [[unlikely]] {
    learn_blocking(runtime, worker, attempt.is_suspended() ? nullptr : &node, began);
  }
  worker.leave_user_code();
  if (attempt.is_suspended()) [[unlikely]] return;
  if (error) [[unlikely]] {
    attempt.fail(worker, std::move(error));
  } else {
    attempt.succeed(worker);
  }
}

}  // namespace loomwork::detail
