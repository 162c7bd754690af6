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

namespace detail {

inline std::optional<std::string_view> text_of(const Key* key) {
  return key != nullptr ? std::optional<std::string_view>{key->text()} : std::nullopt;
}

inline Result completed_result_of(const Instance& instance) {
  Result result = instance.wait();
  if (result.status() != Status::completed) throw InstanceFailed{instance, std::move(result)};
  return result;
}

}  // namespace detail

LOOMWORK_INLINE Result Engine::run(const Workflow& workflow, Inputs inputs) {
  if (runtime_->durability) [[unlikely]]
    return detail::completed_result_of(start_stored_run(workflow, inputs));
  auto outcome = detail::run_here(*runtime_, *workflow.graph(), std::move(inputs.frame()));
  if (Result* result = std::get_if<Result>(&outcome)) [[likely]]
    return std::move(*result);
  auto& [runtime, actor] = std::get<detail::Unfinished>(outcome);
  return detail::completed_result_of({std::move(runtime), actor.release(), true});
}

LOOMWORK_INLINE Instance Engine::start_stored_run(const Workflow& workflow, Inputs& inputs) {
  detail::refuse_blocking(*runtime_, "run");
  return start_unconfirmed(workflow, inputs, nullptr, true).confirmed();
}

LOOMWORK_INLINE Instance Engine::start_unconfirmed(const Workflow& workflow, Inputs& inputs, const Key* key,
                                                   bool nests) {
  OnEnd no_callback;
  auto [actor, is_new] =
      detail::start(*runtime_, *workflow.graph(), std::move(inputs.frame()), detail::text_of(key), no_callback, nests);
  return {runtime_, actor.release(), is_new};
}

LOOMWORK_INLINE Instance Engine::start(const Workflow& workflow, Inputs inputs) {
  return start_unconfirmed(workflow, inputs, nullptr).confirmed();
}

LOOMWORK_INLINE Instance Engine::start(const Workflow& workflow, Inputs inputs, const Key& key) {
  return start_unconfirmed(workflow, inputs, &key).confirmed();
}

LOOMWORK_INLINE bool Engine::offer(const Workflow& workflow, Inputs& inputs, OnEnd& on_end, const Key* key,
                                   bool may_wait) {
  return detail::submit(*runtime_, *workflow.graph(), inputs.frame(), on_end, detail::text_of(key), may_wait);
}

LOOMWORK_INLINE std::optional<Instance> Engine::handle_on(detail::Actor* actor) const {
  return actor != nullptr ? std::optional{Instance{runtime_, actor, false}} : std::nullopt;
}

LOOMWORK_INLINE std::optional<Instance> Engine::find(std::string_view workflow, const Key& key) const {
  detail::Durability* const stored = runtime_->durability.get();
  return handle_on(
      (stored != nullptr ? stored->find(workflow, key.text()) : runtime_->keys.find(workflow, key.text())).release());
}

LOOMWORK_INLINE std::optional<Instance> Engine::find(InstanceId id) const {
  if (runtime_->durability) return handle_on(runtime_->durability->find(id).release());
  const std::vector<Instance> next = list({.after = InstanceId{id.origin, id.serial - 1}, .limit = 1});
  return !next.empty() && next.front().id() == id ? std::optional{next.front()} : std::nullopt;
}

LOOMWORK_INLINE std::vector<Instance> Engine::list(const Filter& filter) const {
  std::vector<Instance> page;
  if (runtime_->durability || filter.started_from || filter.started_before) {
    durability("list() by time").list(filter, [&](detail::ActorRef actor) {
      page.push_back({runtime_, actor.release(), false});
    });
    return page;
  }
  const auto wanted = [&](const detail::Actor& actor) {
    return (!filter.after || runtime_->id_of(actor) > *filter.after) &&
           (!filter.status || actor.published.load() == *filter.status) &&
           (filter.workflow.empty() || actor.graph->name == filter.workflow);
  };
  std::vector<detail::ActorRef> actors = runtime_->roster.select(wanted);
  std::ranges::move(runtime_->keys.select_ended(wanted), std::back_inserter(actors));
  std::ranges::sort(actors, {}, &detail::Actor::number);
  actors.erase(std::ranges::unique(actors).begin(), actors.end());  // One that ended meanwhile is in both.
  for (detail::ActorRef& actor : std::span{actors}.first(std::min(actors.size(), filter.limit)))
    page.push_back({runtime_, actor.release(), false});
  return page;
}

LOOMWORK_INLINE detail::Durability& Engine::durability(std::string_view call) const {
  if (!runtime_->durability) throw UsageError{detail::concat({call, " needs an engine with a .store"})};
  return *runtime_->durability;
}

LOOMWORK_INLINE std::size_t Engine::purge(const Purge& which) { return durability("purge()").purge(which); }

LOOMWORK_INLINE bool Engine::purge(InstanceId id) { return durability("purge()").purge(id); }

LOOMWORK_INLINE MigrationReport Engine::migrate(const Workflow& from, const Workflow& to, const Migration& how) {
  return durability("migrate()").migrate(*from.graph(), *to.graph(), how);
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
  Stats stats{threads, runtime.intake.active(), runtime.callback_errors.load()};
  if (runtime.durability) runtime.durability->describe(stats);
  return stats;
}

}  // namespace loomwork
