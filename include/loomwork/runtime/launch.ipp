#pragma once

#include <algorithm>
#include <loomwork/runtime/dispatch.hpp>
#include <loomwork/runtime/launch.hpp>
#include <loomwork/runtime/waiting.hpp>

namespace loomwork::detail {

/// The caller holds a claim, so a shutdown that begins after this waits for it.
inline void refuse_if_stopping(const Runtime& runtime, bool from_inside) {
  const Phase phase = runtime.phase.load();
  if (phase == Phase::open) [[likely]]
    return;
  if (!from_inside || phase >= Phase::terminating)
    throw EngineStopped{"the engine is stopping, and starts no more instances"};
}

inline void refuse_deep_nesting(const Worker& worker) {
  if (worker.depth() >= deepest_nesting)
    throw UsageError{"calls of run() from activities nest more than 128 deep; use child() for deep recursion"};
}

/// In an activity, a coroutine or a callback that this engine runs.
inline bool is_inside(Runtime& runtime) {
  return Visit::find(runtime) != nullptr || runtime.lane(Lane::io).running_here();
}

LOOMWORK_INLINE Started start(Runtime& runtime, const Graph& graph, FrameRef inputs,
                              std::optional<std::string_view> key, OnEnd& on_end, bool nests) {
  if (key && key->empty()) throw UsageError{"a Key must not be empty"};
  const bool from_inside = is_inside(runtime);
  const Visit visit{runtime};
  Worker& worker = visit.worker();
  refuse_if_stopping(runtime, from_inside);
  if (nests) refuse_deep_nesting(worker);
  const auto create = [&]() -> Actor& { return create_actor(worker, graph, std::move(inputs)); };
  Started started;
  if (runtime.durability) {
    started = runtime.durability->start(worker, graph, std::move(inputs), key);
  } else if (key) {
    std::tie(started.actor, started.is_new) = runtime.keys.find_or_add(graph.name, *key, create);
  } else {
    started = {share(create()), true};
  }
  if (!started.is_new) return started;
  if (from_inside) started.actor->depth = static_cast<std::uint8_t>(std::max(worker.depth() + (nests ? 1 : 0), 1));
  started.actor->on_end = std::exchange(on_end, {});
  launch(worker, *started.actor);
  return started;
}

/// A key may name an instance that exists, and `on_end` is then one of its waiters.
inline void submit_directly(Runtime& runtime, const Graph& graph, FrameRef& inputs, OnEnd& on_end,
                            std::optional<std::string_view> key) {
  const Started started = start(runtime, graph, std::move(inputs), key, on_end);
  if (on_end) {
    auto waiter = std::make_shared<Waiter>();
    waiter->only_for_end = true;
    waiter->receive = [&runtime, on_end = std::move(on_end)](Result result, bool stopped) mutable {
      if (stopped && runtime.durability) return;  // It has not ended: it is left in the store.
      post_callback(runtime, "on_end",
                    [on_end = std::move(on_end), result = std::move(result)]() mutable { on_end(result); });
    };
    watch(runtime, *started.actor, std::move(waiter));
  }
  if (runtime.durability) runtime.durability->unpin(*started.actor);
}

LOOMWORK_INLINE bool submit(Runtime& runtime, const Graph& graph, FrameRef& inputs, OnEnd& on_end,
                            std::optional<std::string_view> key, bool may_wait) {
  const bool from_inside = is_inside(runtime);
  const bool is_direct = key || (from_inside && runtime.durability);
  if (runtime.durability && !is_direct) [[unlikely]] {
    const Visit visit{runtime};
    refuse_if_stopping(runtime, false);
    runtime.durability->vet(graph, *inputs);
  }
  const auto enter = [&](WhenFull when_full) {
    if (is_direct) return runtime.intake.admit(when_full);
    const Intake::Outcome outcome = runtime.intake.add(graph, inputs, on_end, when_full);
    if (outcome == Intake::Outcome::added_first) runtime.scheduler.announce_shared();
    return outcome != Intake::Outcome::refused;
  };
  std::shared_ptr<Runtime> kept;  // The engine may be destroyed while this caller is held back.
  if (!from_inside && !enter(WhenFull::refuse)) [[unlikely]] {
    if (!may_wait) return false;
    refuse_blocking(runtime, "submit");
    kept = runtime.shared_from_this();
    enter(WhenFull::wait);
  }
  if (is_direct) {
    submit_directly(runtime, graph, inputs, on_end, key);
  } else if (from_inside) {
    const Visit visit{runtime};
    refuse_if_stopping(runtime, true);
    Actor& actor = create_actor(visit.worker(), graph, std::move(inputs));
    actor.on_end = std::move(on_end);
    launch(visit.worker(), actor);
  }
  return true;
}

LOOMWORK_INLINE std::variant<Result, Unfinished> run_here(Runtime& runtime, const Graph& graph, FrameRef inputs) {
  refuse_blocking(runtime, "run");
  const Visit visit{runtime};
  Worker& worker = visit.worker();
  refuse_if_stopping(runtime, visit.is_nested());
  refuse_deep_nesting(worker);
  Actor& actor = create_actor(worker, graph, std::move(inputs), true);
  actor.references.store(2, std::memory_order_relaxed);  // Nobody else sees it yet.
  if (visit.is_nested()) actor.depth = static_cast<std::uint8_t>(worker.depth() + 1);
  launch(worker, actor);
  help(worker, actor);
  const bool has_completed = actor.published.load(std::memory_order_acquire) == Status::completed;
  if (!has_completed || !actor.is_unshared()) [[unlikely]] {
    graph.retain();
    actor.owns_graph = true;  // Read only by whoever drops the last reference, and this thread still holds one.
  }
  if (has_completed) [[likely]]
    return take_result(worker, actor);
  return Unfinished{runtime.shared_from_this(), ActorRef{&actor}};
}

}  // namespace loomwork::detail
