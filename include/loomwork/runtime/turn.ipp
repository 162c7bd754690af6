#pragma once

#include <loomwork/runtime/attempt.hpp>
#include <loomwork/runtime/turn.hpp>
#include <loomwork/runtime/visit.hpp>

// NOLINTBEGIN(misc-no-recursion): do_chores returns at once inside another turn, and owed turns are taken inside one
namespace loomwork::detail {

inline void Turn::start() const {
  runtime().roster.add(actor_, worker_.index);
  worker_.is_stored ? actor_.ledger().begin(*this) : machine().start();
  // A shutdown sets the phase and then reads the roster, so one of the two sees the other.
  const Phase phase = runtime().phase.load();
  if (phase >= Phase::terminating) [[unlikely]] {
    shut_down(Halt::terminate);
  } else if (phase == Phase::cancelling && !actor_.is_child && !worker_.is_stored) [[unlikely]] {
    shut_down(Halt::cancel);
  }
}

LOOMWORK_INLINE void Turn::shut_down(Halt halt) const {
  if (worker_.is_stored) {
    if (actor_.ledger().dismiss(*this)) machine().terminate();
    return;
  }
  if (has_ended(actor_.status)) return;
  const ScopeState before = actor_.root.state;
  halt == Halt::cancel ? machine().cancel() : machine().terminate();
  if (actor_.root.state != before) actor_.note().stopped_by_shutdown = true;
}

LOOMWORK_INLINE Result Turn::result() const {
  const Error* const error = actor_.error();
  return {runtime().id_of(actor_), actor_.status, FrameRef::copy_of(*actor_.variables),
          error != nullptr ? std::make_shared<const Error>(*error) : nullptr};
}

LOOMWORK_INLINE void Turn::resume_later() const {
  if (std::exchange(actor_.note().resumption_queued, true)) return;
  worker_.add(Job{new Task{{}, share(actor_), [](Worker& worker, Task& task) {
                             send(worker, *task.actor, [](Turn turn) { turn.actor_.notes->resumption_queued = false; });
                           }}});
}

LOOMWORK_INLINE void Turn::publish(Status status, Aftermath& aftermath) const {
  const Status before = actor_.published.load(std::memory_order_relaxed);
  const bool has_just_ended = has_ended(status) && !has_ended(before);
  if (!actor_.is_child)
    worker_.count_active(static_cast<int>(status == Status::running) - static_cast<int>(before == Status::running));
  if (has_just_ended) {
    runtime().roster.remove(actor_);
    aftermath.calls_on_end = static_cast<bool>(actor_.on_end);
    if (!aftermath.calls_on_end)
      ++aftermath.references_to_drop;  // Otherwise the instance's own reference passes to that job.
    if (actor_.has_abandoned()) [[unlikely]] {
      actor_.retain();
      actor_.note().kept_for_abandoned = true;
    }
  }
  actor_.published.store(status, std::memory_order_release);
  if (!actor_.notes) [[likely]]
    return;

  if (has_just_ended && !actor_.notes->key.empty()) runtime().keys.note_ended(actor_);
  if (actor_.notes->kept_for_abandoned && !actor_.has_abandoned()) {
    actor_.notes->kept_for_abandoned = false;
    if (actor_.is_child) report_attempts_back();
    ++aftermath.references_to_drop;
  }
  if (has_ended(status) || status == Status::incident) serve_waiters(status);
  if (actor_.is_child) report_to_parent(has_just_ended);
}

LOOMWORK_INLINE void Turn::serve_waiters(Status status) const {
  std::erase_if(actor_.notes->waiters, [&](const std::shared_ptr<Waiter>& waiter) {
    if (waiter->only_for_end && !has_ended(status)) return false;
    if (!waiter->served.exchange(true)) {
      const bool stopped = actor_.notes->stopped_by_shutdown && has_ended(status);
      const bool may_be_ahead = worker_.is_stored && status == Status::incident;
      runtime().call_reporting("a completion handler", [&] {
        waiter->receive(may_be_ahead ? actor_.ledger().shown_incident() : result(), stopped);
      });
    }
    return true;
  });
}

LOOMWORK_INLINE void Turn::settle(Aftermath& aftermath) const {
  if (worker_.is_stored) [[unlikely]] {
    const Status status = actor_.ledger().settle(*this);
    if (status != Status::running || actor_.is_child || actor_.published.load(std::memory_order_relaxed) != status)
      publish(status, aftermath);
    return;
  }
  if (!machine().settle()) [[unlikely]]
    resume_later();
  if (actor_.status != actor_.published.load(std::memory_order_relaxed) || actor_.notes)
    publish(actor_.status, aftermath);
}

LOOMWORK_INLINE void Turn::settle_and_end() const noexcept {
  Aftermath aftermath;
  settle(aftermath);
  while (!actor_.mailbox.try_end_turn()) {
    for (Letter* next = actor_.mailbox.collect(); next != nullptr;) {
      const std::unique_ptr<Letter> letter{std::exchange(next, next->next)};
      letter->open(*this);
      settle(aftermath);
    }
  }
  for (int i = 0; i < aftermath.references_to_drop; ++i) worker_.release(actor_);
  if (aftermath.calls_on_end) worker_.add(Job{actor_});
}

LOOMWORK_INLINE void Turn::owe_turn(Actor& other, bool is_first) const {
  worker_.owed_turns.push_back({share(other), is_first});
  worker_.has_chores = true;
}

LOOMWORK_INLINE void Turn::take_won_turn(Worker& worker, Actor& actor, bool is_first) noexcept {
  const Turn turn = Turn::begin(worker, actor);
  if (is_first) turn.start();
  turn.end();
}

LOOMWORK_INLINE void Turn::do_chores(Worker& worker) noexcept {
  if (worker.turns > 0) return;
  if (!worker.owed_turns.empty()) take_owed_turns(worker);
  worker.has_chores = false;
  if (!worker.deque.empty()) worker.runtime.scheduler.announce();
}

LOOMWORK_INLINE void Turn::take_owed_turns(Worker& worker) noexcept {
  // A loop of children that have no activity would keep this thread for ever, and it may be a caller's.
  constexpr int most_in_a_row = 1024;
  ++worker.turns;
  for (int taken = 0; taken < most_in_a_row && !worker.owed_turns.empty(); ++taken) {
    auto [actor, is_first] = std::move(worker.owed_turns.back());
    worker.owed_turns.pop_back();
    take_won_turn(worker, *actor, is_first);
    worker.release(*actor.release());
  }
  if (!worker.owed_turns.empty()) {
    // To the keeper, since every worker may be held by a step that one of these turns is to stop.
    Runtime& runtime = worker.runtime;
    runtime.away.add();
    runtime.keeper.run([&runtime, rest = std::exchange(worker.owed_turns, {})]() mutable {
      const Visit visit{runtime};
      runtime.away.drop();
      visit.worker().owed_turns = std::move(rest);
      do_chores(visit.worker());
    });
  }
  --worker.turns;
}

LOOMWORK_INLINE Fact Turn::fact_of(const Notice& notice, TimePoint time) const {
  const auto& [kind, node, attempt, detail] = notice;
  const Graph& graph = *actor_.graph;
  return {
      kind, runtime().id_of(actor_), graph.name, node == none ? "" : graph.step_name(node), static_cast<int>(attempt),
      time, std::string{detail}};
}

LOOMWORK_INLINE void Turn::notice(const Notice& notice) const noexcept {
  if (worker_.is_stored) {
    actor_.ledger().notice(*this, notice);
    return;
  }
  Fact fact = fact_of(notice, now());
  runtime().tell_observers(fact);
  if (runtime().options.history) actor_.note().history.push_back(std::move(fact));
}

LOOMWORK_INLINE void Turn::dispatch(Token& token) const {
  const Lane lane = actor_.graph->policy_of(token.node).lane;
  if (lane == Lane::worker) {
    worker_.add(Job{token});
    return;
  }
  runtime().away.add();
  try {
    runtime().lane(lane).run([&runtime = runtime(), &token, lane] {
      const Visit visit{runtime};
      runtime.away.drop();
      visit.worker().lane = &runtime.lane(lane);
      run_special_attempt(visit.worker(), token);
    });
  } catch (const std::system_error&) {
    runtime().away.drop();
    fail_later(token, std::current_exception());
  }
}

/// An effect may not enter the machine, so the failure comes by mail.
LOOMWORK_INLINE void Turn::fail_later(Token& token, std::exception_ptr error) const {
  write_to(actor_, [&token, error = std::move(error)](Turn turn) { turn.machine().fail(token, error); });
}

}  // namespace loomwork::detail
// NOLINTEND(misc-no-recursion)
