#pragma once

#include <algorithm>
#include <loomwork/runtime/shutdown.hpp>
#include <loomwork/runtime/waiting.hpp>

namespace loomwork::detail {

/// Children are stopped by their parents. False if there was no instance.
inline bool halt_all(Runtime& runtime, Halt halt) {
  const Visit visit{runtime};
  const std::vector<ActorRef> actors = runtime.roster.select([](const Actor& actor) { return !actor.is_child; });
  for (const ActorRef& actor : actors) Turn::send(visit.worker(), *actor, [halt](Turn turn) { turn.shut_down(halt); });
  return !actors.empty();
}

/// Cancelling spares compensations and finalizers, so one that runs until it is asked to stop must be asked apart.
inline void interrupt_activities(Runtime& runtime) {
  const Visit visit{runtime};
  for (const ActorRef& actor : runtime.roster.select([](const Actor&) { return true; })) {
    Turn::send(visit.worker(), *actor, [](Turn turn) {
      for (Token* token : turn.actor().all_tokens()) {
        if (!token->is_out() || token->at->kind != NodeKind::activity) continue;
        turn.worker().is_stored ? StopRequest{*token}.make() : StopRequest{*token}.make_if_watched();
      }
    });
  }
}

/// An activity that returns late has taken effect, and its thread must be joined anyway: so the time for undoing
/// begins only when those that are running now have returned. One that waits for an instance may need the next phase.
inline void outwait_activities(Runtime& runtime, Duration patience) {
  Deadline deadline = deadline_in(patience);
  std::vector<std::pair<const Worker*, std::uint64_t>> running;
  for (const Worker& worker : runtime.workers) {
    const std::uint64_t ticks = worker.ticks.load();
    if (ticks % 2 == 1) running.emplace_back(&worker, ticks);
  }
  for (const auto& [worker, ticks] : running) {
    while (worker->ticks.load() == ticks && !worker->awaits_instance.load()) {
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
      if (std::chrono::steady_clock::now() < deadline) continue;
      interrupt_activities(runtime);
      deadline = Deadline::max();
    }
  }
}

/// Waits through the backoffs and sleeps of compensations too, where they end in time.
inline void outwait_undoing(Runtime& runtime, Deadline deadline) {
  while (await_idle(runtime, deadline, Deferreds::count) && !runtime.timers.follows_by_hand()) {
    const std::optional<Duration> pause = runtime.timers.time_to_next();
    if (!pause || deadline_in(*pause) > deadline) {
      if (await_idle(runtime, deadline, Deferreds::count) &&
          runtime.timers.time_to_next().has_value() == pause.has_value())
        return;
    } else {
      std::this_thread::sleep_for(*pause);
    }
  }
}

inline void outwait_jobs(Runtime& runtime) {
  const auto has_jobs = [&] {
    return runtime.scheduler.has_ready_work() || runtime.keeper.has_demand() ||
           std::ranges::any_of(runtime.lanes, &ThreadPool::has_demand);
  };
  while (runtime.workers.outwait_claims(Deadline::max())) {
    const auto reading = runtime.workers.quiet_reading();
    if (reading && !has_jobs() && runtime.workers.quiet_reading() == reading) return;
    std::this_thread::yield();
  }
}

LOOMWORK_INLINE void shut_down(Runtime& runtime, Duration grace) noexcept {
  constexpr Duration least_time_to_compensate = std::chrono::seconds{1};
  const std::lock_guard lock{runtime.stop_mutex};
  if (runtime.phase == Phase::stopped) return;

  runtime.phase = Phase::draining;
  runtime.intake.close();
  const bool drained =
      await_idle(runtime, deadline_in(grace), runtime.durability ? Deferreds::count : Deferreds::ignore);

  runtime.phase = Phase::cancelling;
  if (runtime.durability) {
    if (!drained) outwait_activities(runtime, Duration{});
    runtime.durability->hurry();
  } else if (halt_all(runtime, Halt::cancel) || !drained) {
    const Duration patience = std::max(grace, least_time_to_compensate);
    outwait_activities(runtime, patience);
    outwait_undoing(runtime, deadline_in(patience));
  }

  runtime.phase = Phase::terminating;
  // The second terminate gives up on attempts that have not returned.
  while (halt_all(runtime, Halt::terminate)) std::this_thread::sleep_for(std::chrono::milliseconds{1});
  outwait_jobs(runtime);
  runtime.phase = Phase::stopped;
  outwait_jobs(runtime);
  if (runtime.durability) runtime.durability->close();
  runtime.scheduler.stop();
  runtime.keeper.stop();
  for (ThreadPool& lane : runtime.lanes) lane.stop();
  runtime.away.close();
  runtime.deferred.close();
}

}  // namespace loomwork::detail
