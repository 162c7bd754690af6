#pragma once

#include <loomwork/runtime/dispatch.hpp>

namespace loomwork::detail {

LOOMWORK_INLINE Result take_result(Worker& worker, Actor& actor) {
  // Its variables no longer change, so they may be read outside a turn.
  FrameRef variables = actor.is_unshared() ? std::move(actor.variables) : FrameRef::copy_of(*actor.variables);
  std::shared_ptr<const Error> error;
  if (actor.status == Status::failed) [[unlikely]]
    error = {actor.root.notes->fault, actor.error()};
  Result result{worker.runtime.id_of(actor), actor.status, std::move(variables), std::move(error)};
  worker.release(actor);
  return result;
}

template <class F>
LOOMWORK_HOT void run_user_callback(Worker& worker, const char* what, F&& callback) noexcept {
  Runtime& runtime = worker.runtime;
  worker.serving = nullptr;
  worker.enter_user_code();
  runtime.call_reporting(what, std::forward<F>(callback));
  worker.leave_user_code();
  if (worker.blocked_at.load(std::memory_order_relaxed) != 0) [[unlikely]]
    runtime.scheduler.unblock(worker);
}

LOOMWORK_INLINE void call_on_end(Worker& worker, Actor& actor) noexcept {
  Runtime& runtime = worker.runtime;
  OnEnd on_end = std::move(actor.on_end);
  Result result = take_result(worker, actor);
  if (runtime.is_hosted) [[unlikely]] {
    post_callback(runtime, "on_end",
                  [on_end = std::move(on_end), result = std::move(result)]() mutable { on_end(result); });
  } else {
    run_user_callback(worker, "on_end", [&] { on_end(result); });
  }
}

LOOMWORK_INLINE void run_task(Worker& worker, Task& task) noexcept {
  const std::unique_ptr<Task> owned{&task};
  worker.enter_user_code();  // Only to show that this worker moves.
  worker.leave_user_code();
  worker.runtime.call_reporting("a task", [&] { task.run(worker, task); });
}

/// `submit` has vetted it, so it is null only if a Codec fails on a value that it has taken before.
[[gnu::noinline]] inline Actor* create_stored_actor(Worker& worker, const Graph& graph, FrameRef inputs) noexcept {
  Actor* actor = nullptr;
  worker.runtime.call_reporting(
      "a Codec", [&] { actor = &worker.runtime.durability->start_in_bulk(worker, graph, std::move(inputs)); });
  if (actor == nullptr) worker.count_active(-1);
  return actor;
}

LOOMWORK_INLINE Job take_submissions(Worker& worker) {
  Intake::Batch* const batch = worker.runtime.intake.take(worker);
  if (batch == nullptr) return {};
  worker.enter_user_code();  // So that a thief sees this worker move.
  worker.leave_user_code();
  // The newest job runs first; but stored instances have no job yet, and their ids should be in order.
  const bool is_backwards = !worker.is_stored;
  std::size_t left = batch->inputs.size();
  for (std::size_t i = 0, count = batch->requests.size(); i < count; ++i) {
    Intake::Request& request = batch->requests[is_backwards ? count - 1 - i : i];
    FrameRef inputs = FrameRef::with_room(request.inputs);
    const std::size_t first = is_backwards ? left - request.inputs : batch->inputs.size() - left;
    left -= request.inputs;
    for (Binding& input : std::span{batch->inputs}.subspan(first, request.inputs))
      inputs.add(input.name).value = std::move(input.value);
    Actor* const actor = worker.is_stored ? create_stored_actor(worker, *request.graph, std::move(inputs))
                                          : &create_actor(worker, *request.graph, std::move(inputs));
    if (actor == nullptr) continue;
    actor->on_end = std::move(request.on_end);
    Turn::launch(worker, *actor);
  }
  worker.runtime.intake.recycle(*batch);
  return worker.take();
}

LOOMWORK_INLINE void fire_due_timers(Runtime& runtime) {
  const Visit visit{runtime};
  if (runtime.timers.take_outside()) runtime.durability->on_due();
  for (const Ticket& ticket : runtime.timers.take_due()) {
    Turn::send(visit.worker(), *ticket.actor, [&runtime, number = ticket.number](Turn turn) {
      if (Token* token = runtime.timers.redeem(turn.actor(), number)) turn.machine().fire(*token);
    });
  }
}

/// Keeps a callback that waits on the host's executor counted as work, until it has run or is destroyed unrun.
class HostedCallback {
 public:
  HostedCallback(Runtime& runtime, const char* what, Callback<void()> callback)
      : runtime_(runtime.shared_from_this()), what_(what), callback_(std::move(callback)) {
    runtime.away.add();
  }
  HostedCallback(HostedCallback&&) noexcept = default;
  HostedCallback(const HostedCallback&) = delete;
  HostedCallback& operator=(HostedCallback&&) = delete;
  HostedCallback& operator=(const HostedCallback&) = delete;
  ~HostedCallback() {
    if (runtime_) runtime_->away.drop();
  }
  void operator()() { runtime_->call_reporting(what_, callback_); }

 private:
  std::shared_ptr<Runtime> runtime_;
  const char* what_;
  Callback<void()> callback_;
};

LOOMWORK_INLINE void post_callback(Runtime& runtime, const char* what, Callback<void()> callback) {
  {
    const Visit visit{runtime};
    if (const Executor host = runtime.host_executor()) {
      host->post(HostedCallback{runtime, what, std::move(callback)});
      return;
    }
    if (runtime.phase.load() != Phase::stopped) {
      visit.worker().add(
          Job{new Task{{}, nullptr, [what, callback = std::move(callback)](Worker& worker, Task&) mutable {
                         run_user_callback(worker, what, callback);
                       }}});
      return;
    }
  }
  runtime.call_reporting(what, callback);  // NOLINT(bugprone-use-after-move): each move above returns
}

}  // namespace loomwork::detail
