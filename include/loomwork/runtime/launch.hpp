// The three ways in which an instance begins: start, submit and run.
#pragma once

#include <loomwork/runtime/runtime.hpp>
#include <optional>
#include <string_view>
#include <variant>

namespace loomwork::detail {

struct Started {
  ActorRef actor;
  bool is_new;
};

/// Each throws EngineStopped once a shutdown has begun.
[[nodiscard]] Started start(Runtime& runtime, const Graph& graph, FrameRef inputs, std::optional<std::string_view> key);

/// False if there is no room and it may not wait; `inputs` and `on_end` are then as they were.
bool submit(Runtime& runtime, const Graph& graph, FrameRef& inputs, OnEnd& on_end, std::optional<std::string_view> key,
            bool may_wait);

/// The result if the instance completed on this thread; or else the instance, which the caller must wait for.
struct Unfinished {
  std::shared_ptr<Runtime> runtime;
  ActorRef actor;
};
[[nodiscard]] std::variant<Result, Unfinished> run_here(Runtime& runtime, const Graph& graph, FrameRef inputs);

}  // namespace loomwork::detail
