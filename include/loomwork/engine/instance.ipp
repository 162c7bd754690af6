#pragma once

#include <loomwork/engine/async.hpp>
#include <loomwork/engine/instance.hpp>
#include <loomwork/runtime/waiting.hpp>

namespace loomwork {
namespace detail {

inline std::string describe(InstanceId id, std::string_view workflow) {
  return concat({"instance ", to_string(id), " of ", in_quotes(workflow)});
}
inline std::string describe(const Instance& instance) { return describe(instance.id(), instance.workflow()); }
inline std::string describe(Turn turn) {
  return describe(turn.runtime().id_of(turn.actor()), turn.actor().graph->name);
}

/// `given` is the name of the payload's type.
[[noreturn]] inline void refuse_signal(Turn turn, const Name& name, std::string_view given, SignalOutcome outcome) {
  const Actor& actor = turn.actor();
  const std::string start = concat({"cannot send signal ", in_quotes(name.view()), " to ", describe(turn), ": "});
  if (outcome == SignalOutcome::ended)
    throw InstanceEnded{concat({start, "it has ended as ", to_string(actor.status)})};
  if (outcome == SignalOutcome::too_many)
    throw UsageError{start + "it already keeps 1,000,000 signals that no wait has taken"};
  const Type* const wanted = std::ranges::find(actor.graph->signals, name, &SignalInfo::name)->payload;
  throw UsageError{concat(
      {start, "it carries ", given, ", but the workflow expects ", wanted != nullptr ? wanted->name : "nothing"})};
}

inline std::shared_ptr<Actor> own_handle(const std::shared_ptr<Runtime>& runtime, Actor* actor) {
  if (!runtime->durability) return {actor, ReleaseActor{}};
  return {actor, [runtime](Actor* last) {
            runtime->durability->unpin(*last);
            last->release();
          }};
}

inline std::string describe_failure(const Instance& instance, const Result& result) {
  std::string text = describe(instance);
  if (!result.error()) return concat({text, " was ", to_string(result.status())});
  return concat({text, result.status() == Status::failed ? " failed" : " has an incident", " at step ",
                 in_quotes(result.error().step), ": ", result.error().message});
}

}  // namespace detail

LOOMWORK_INLINE Instance::Instance(std::shared_ptr<detail::Runtime> runtime, detail::Actor* actor, bool was_new)
    : runtime_(std::move(runtime)), actor_(detail::own_handle(runtime_, actor)), was_new_(was_new) {}

LOOMWORK_INLINE detail::Actor& Instance::actor() const {
  if (!actor_) throw UsageError{"this Instance names nothing: it was moved from, or never came from an engine"};
  return *actor_;
}

LOOMWORK_INLINE InstanceId Instance::id() const {
  const detail::Actor& mine = actor();
  return runtime_->id_of(mine);
}

LOOMWORK_INLINE const std::string& Instance::workflow() const {
  const detail::Actor& mine = actor();
  return runtime_->durability ? mine.ledger().workflow : mine.graph->name;
}

LOOMWORK_INLINE Status Instance::status() const {
  const detail::Actor& mine = actor();
  return (runtime_->durability ? mine.ledger().shown : mine.published).load(std::memory_order_acquire);
}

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

LOOMWORK_INLINE void Instance::confirm() const {
  if (!runtime_->durability) return;
  if (Instance* later = detail::Async::unconfirmed()) {
    *later = *this;
  } else {
    runtime_->durability->confirm(*actor_);
  }
}

LOOMWORK_INLINE Instance Instance::confirmed() && {
  confirm();
  return std::move(*this);
}

template <class Command>
void Instance::give(Command command) const {
  detail::Actor& mine = actor();
  const auto error = detail::ask(*runtime_, mine, [command = std::move(command)](detail::Turn turn) mutable {
    return detail::outcome_of([&] {
      if (turn.worker().is_stored) turn.actor().ledger().require_live();
      command(turn);
    });
  });
  confirm();  // A refusal, too, may tell of something that is not stored yet.
  if (error && *error) std::rethrow_exception(*error);
}

LOOMWORK_INLINE void Instance::send_signal(const detail::Name& name, detail::Value payload,
                                           const std::optional<Key>& id) const {
  using detail::SignalOutcome;
  if (id && id->text().empty()) throw UsageError{"a Key must not be empty"};
  give([name, payload = std::move(payload), id = id ? id->text() : ""](detail::Turn turn) mutable {
    const std::string_view given = payload.empty() ? "nothing" : payload.type().name;
    const SignalOutcome outcome = turn.machine().signal(name, std::move(payload), std::move(id));
    if (outcome != SignalOutcome::accepted && outcome != SignalOutcome::repeated)
      detail::refuse_signal(turn, name, given, outcome);
  });
}

LOOMWORK_INLINE void Instance::cancel() const {
  give([](detail::Turn turn) { turn.machine().cancel(); });
}

LOOMWORK_INLINE void Instance::terminate() const {
  give([](detail::Turn turn) { turn.machine().terminate(); });
}

LOOMWORK_INLINE void Instance::retry() const {
  give([](detail::Turn turn) {
    if (turn.machine().retry()) return;
    throw UsageError{detail::concat(
        {"cannot retry ", detail::describe(turn), ": it has no incident, and is ", to_string(turn.actor().status)})};
  });
}

LOOMWORK_INLINE std::vector<Fact> Instance::history() const {
  detail::Actor& mine = actor();
  if (runtime_->durability) return runtime_->durability->history(mine);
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
