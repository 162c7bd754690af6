#pragma once

#include <loomwork/engine/instance.hpp>
#include <loomwork/runtime/waiting.hpp>

namespace loomwork {
namespace detail {

inline std::string describe(const Instance& instance) {
  return concat({"instance ", to_string(instance.id()), " of ", in_quotes(instance.workflow())});
}

inline std::string describe_failure(const Instance& instance, const Result& result) {
  std::string text = describe(instance);
  if (!result.error()) return concat({text, " was ", to_string(result.status())});
  return concat({text, result.status() == Status::failed ? " failed" : " has an incident", " at step ",
                 in_quotes(result.error().step), ": ", result.error().message});
}

}  // namespace detail

LOOMWORK_INLINE Instance::Instance(std::shared_ptr<detail::Runtime> runtime, detail::Actor* actor, bool was_new)
    : runtime_(std::move(runtime)), actor_(actor, detail::ReleaseActor{}), was_new_(was_new) {}

LOOMWORK_INLINE detail::Actor& Instance::actor() const {
  if (!actor_) throw UsageError{"this Instance names nothing: it was moved from, or never came from an engine"};
  return *actor_;
}

LOOMWORK_INLINE InstanceId Instance::id() const {
  const detail::Actor& mine = actor();
  return runtime_->id_of(mine);
}

LOOMWORK_INLINE const std::string& Instance::workflow() const { return actor().graph->name; }

LOOMWORK_INLINE Status Instance::status() const { return actor().published.load(std::memory_order_acquire); }

LOOMWORK_INLINE Result Instance::wait() const {
  detail::Actor& mine = actor();
  std::optional<Result> result = detail::await_result(*runtime_, mine, "wait", detail::Deadline::max());
  // NOLINTNEXTLINE(*-unchecked-optional-access): there is no deadline
  return std::move(*result);
}

LOOMWORK_INLINE std::optional<Result> Instance::wait_for(detail::AnyDuration patience) const {
  detail::Actor& mine = actor();
  return detail::await_result(*runtime_, mine, "wait_for", detail::deadline_in(patience.value));
}

LOOMWORK_INLINE void Instance::send_signal(const detail::Name& name, detail::Value payload,
                                           const std::optional<Key>& id) const {
  using detail::SignalOutcome;
  if (id && id->text().empty()) throw UsageError{"a Key must not be empty"};
  detail::Actor& mine = actor();
  const std::string_view given = payload.empty() ? "nothing" : payload.type().name;
  const auto outcome = detail::ask(
      *runtime_, mine, [name, payload = std::move(payload), id = id ? id->text() : ""](detail::Turn turn) mutable {
        return turn.machine().signal(name, std::move(payload), std::move(id));
      });
  if (!outcome || outcome == SignalOutcome::accepted || outcome == SignalOutcome::repeated) return;
  const std::string start =
      detail::concat({"cannot send signal ", detail::in_quotes(name.view()), " to ", detail::describe(*this), ": "});
  if (outcome == SignalOutcome::ended)
    throw InstanceEnded{detail::concat({start, "it has ended as ", to_string(status())})};
  if (outcome == SignalOutcome::too_many)
    throw UsageError{start + "it already keeps 1,000,000 signals that no wait has taken"};
  const detail::Type* const wanted = std::ranges::find(mine.graph->signals, name, &detail::SignalInfo::name)->payload;
  throw UsageError{detail::concat(
      {start, "it carries ", given, ", but the workflow expects ", wanted != nullptr ? wanted->name : "nothing"})};
}

LOOMWORK_INLINE void Instance::cancel() const {
  detail::Actor& mine = actor();
  detail::ask(*runtime_, mine, [](detail::Turn turn) {
    turn.machine().cancel();
    return true;
  });
}

LOOMWORK_INLINE void Instance::terminate() const {
  detail::Actor& mine = actor();
  detail::ask(*runtime_, mine, [](detail::Turn turn) {
    turn.machine().terminate();
    return true;
  });
}

LOOMWORK_INLINE void Instance::retry() const {
  detail::Actor& mine = actor();
  if (!detail::ask(*runtime_, mine, [](detail::Turn turn) { return turn.machine().retry(); }).value_or(true)) {
    throw UsageError{detail::concat(
        {"cannot retry ", detail::describe(*this), ": it has no incident, and is ", to_string(status())})};
  }
}

LOOMWORK_INLINE std::vector<Fact> Instance::history() const {
  detail::Actor& mine = actor();
  if (!runtime_->options.history) throw UsageError{"this engine keeps no history: set .history = true in its options"};
  auto facts = detail::ask(*runtime_, mine, [](detail::Turn turn) { return turn.actor().note().history; });
  if (!facts) throw UsageError{"history() cannot be read from a condition, an update function or an observer"};
  return std::move(*facts);
}

LOOMWORK_INLINE InstanceFailed::InstanceFailed(Instance instance, Result result)
    : std::runtime_error(detail::describe_failure(instance, result)),
      instance_(std::move(instance)),
      result_(std::make_shared<const Result>(std::move(result))) {}

}  // namespace loomwork
