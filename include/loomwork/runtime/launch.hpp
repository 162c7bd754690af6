// The three ways in which an instance begins: start, submit and run.
#pragma once

#include <loomwork/runtime/turn.hpp>
#include <optional>
#include <string_view>
#include <variant>

namespace loomwork::detail {

/// Each throws EngineStopped once a shutdown has begun, and none waits for a store. This one takes `on_end` only for a
/// new instance; it `nests` if it is for a call of run().
[[nodiscard]] Started start(Runtime& runtime, const Graph& graph, FrameRef inputs, std::optional<std::string_view> key,
                            OnEnd& on_end, bool nests = false);

/// For an instance whose first turn the caller has, and that is no child.
inline void launch(Worker& worker, Actor& actor) {
  worker.count_active(static_cast<int>(actor.published.load(std::memory_order_relaxed) == Status::running));
  Turn::launch(worker, actor);
}

/// False if there is no room and it may not wait; `inputs` and `on_end` are then as they were.
bool submit(Runtime& runtime, const Graph& graph, FrameRef& inputs, OnEnd& on_end, std::optional<std::string_view> key,
            bool may_wait);

/// Not with a store. The result if the instance completed on this thread; or else the instance, which the caller must
/// wait for.
struct Unfinished {
  std::shared_ptr<Runtime> runtime;
  ActorRef actor;
};
[[nodiscard]] std::variant<Result, Unfinished> run_here(Runtime& runtime, const Graph& graph, FrameRef inputs);

}  // namespace loomwork::detail
