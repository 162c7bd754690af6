#pragma once

#include <algorithm>
#include <loomwork/engine/engine.hpp>
#include <loomwork/runtime/launch.hpp>
#include <loomwork/runtime/shutdown.hpp>
#include <loomwork/runtime/waiting.hpp>

namespace loomwork {

LOOMWORK_INLINE Engine::Engine(Options options) : runtime_(detail::Runtime::open(std::move(options))) {}

LOOMWORK_INLINE Engine::~Engine() {
  detail::shut_down(*runtime_, runtime_->options.grace);
  runtime_->close();
}

LOOMWORK_INLINE Result Engine::run(const Workflow& workflow, Inputs inputs) {
  auto outcome = detail::run_here(*runtime_, *workflow.graph(), std::move(inputs.frame()));
  if (Result* result = std::get_if<Result>(&outcome)) [[likely]]
    return std::move(*result);
  auto& [runtime, actor] = std::get<detail::Unfinished>(outcome);
  const Instance instance{std::move(runtime), actor.release(), true};
  Result result = instance.wait();
  if (result.status() != Status::completed) throw InstanceFailed{instance, std::move(result)};
  return result;
}

LOOMWORK_INLINE Instance Engine::start(const Workflow& workflow, Inputs inputs) {
  return {runtime_,
          detail::start(*runtime_, *workflow.graph(), std::move(inputs.frame()), std::nullopt).actor.release(), true};
}

LOOMWORK_INLINE Instance Engine::start(const Workflow& workflow, Inputs inputs, const Key& key) {
  auto [actor, is_new] = detail::start(*runtime_, *workflow.graph(), std::move(inputs.frame()), key.text());
  return {runtime_, actor.release(), is_new};
}

LOOMWORK_INLINE bool Engine::offer(const Workflow& workflow, Inputs& inputs, OnEnd& on_end, const Key* key,
                                   bool may_wait) {
  return detail::submit(*runtime_, *workflow.graph(), inputs.frame(), on_end,
                        key != nullptr ? std::optional<std::string_view>{key->text()} : std::nullopt, may_wait);
}

LOOMWORK_INLINE std::optional<Instance> Engine::find(std::string_view workflow, const Key& key) const {
  detail::ActorRef actor = runtime_->keys.find(workflow, key.text());
  if (!actor) return std::nullopt;
  return Instance{runtime_, actor.release(), false};
}

LOOMWORK_INLINE std::vector<Instance> Engine::list(const Filter& filter) const {
  const auto wanted = [&](const detail::Actor& actor) {
    return (!filter.after || runtime_->id_of(actor) > *filter.after) &&
           (!filter.status || actor.published.load() == *filter.status) &&
           (filter.workflow.empty() || actor.graph->name == filter.workflow);
  };
  std::vector<detail::ActorRef> actors = runtime_->roster.select(wanted);
  std::ranges::move(runtime_->keys.select_ended(wanted), std::back_inserter(actors));
  std::ranges::sort(actors, {}, &detail::Actor::number);
  actors.erase(std::ranges::unique(actors).begin(), actors.end());  // One that ended meanwhile is in both.
  std::vector<Instance> page;
  for (detail::ActorRef& actor : std::span{actors}.first(std::min(actors.size(), filter.limit)))
    page.push_back({runtime_, actor.release(), false});
  return page;
}

LOOMWORK_INLINE void Engine::refuse_from_inside(std::string_view call) const {
  detail::refuse_blocking(*runtime_, call);
  if (detail::Visit::find(*runtime_) != nullptr) {
    throw UsageError{
        detail::concat({call, "() waits for all activities and callbacks, so it cannot be called from one"})};
  }
}

LOOMWORK_INLINE void Engine::wait_idle() {
  refuse_from_inside("wait_idle");
  const std::shared_ptr<detail::Runtime> runtime = runtime_;  // The engine may be destroyed while this waits.
  detail::await_idle(*runtime, detail::Deadline::max(), detail::Deferreds::count);
}

LOOMWORK_INLINE void Engine::stop(detail::AnyDuration grace) {
  refuse_from_inside("stop");
  detail::shut_down(*runtime_, grace.value);
}

LOOMWORK_INLINE void Engine::stop() { stop(runtime_->options.grace); }

LOOMWORK_INLINE Stats Engine::stats() const {
  detail::Runtime& runtime = *runtime_;
  std::size_t threads = runtime.scheduler.thread_count() + runtime.keeper.size() + runtime.errands.size();
  for (detail::ThreadPool& lane : runtime.lanes) threads += lane.size();
  return {threads, runtime.intake.active(), runtime.callback_errors.load()};
}

}  // namespace loomwork
