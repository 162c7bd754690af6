#pragma once

#include <array>
#include <condition_variable>
#include <loomwork/runtime/dispatch.hpp>
#include <loomwork/runtime/waiting.hpp>
#include <thread>

namespace loomwork::detail {

LOOMWORK_INLINE void refuse_blocking(Runtime& runtime, std::string_view call) {
  const Worker* const worker = Visit::find(runtime);
  if (worker != nullptr && worker->turns > 0) {
    throw UsageError{concat(
        {call,
         "() waits, so it cannot be called from a condition, an update function, a stop callback or an observer"})};
  }
  if (runtime.host_runs_here() || (worker == nullptr && runtime.lane(Lane::io).running_here())) {
    throw UsageError{concat({call, "() would block the executor that the engine needs: use async_", call, "()"})};
  }
}

LOOMWORK_INLINE void watch(Runtime& runtime, Actor& actor, std::shared_ptr<Waiter> waiter) {
  const Visit visit{runtime};
  Turn::send(visit.worker(), actor, [waiter = std::move(waiter)](Turn turn) mutable {
    turn.actor().note().waiters.push_back(std::move(waiter));
  });
}

LOOMWORK_INLINE bool unwatch(Runtime& runtime, Actor& actor, Waiter& waiter) {
  if (waiter.served.exchange(true)) return false;
  const Visit visit{runtime};
  Turn::send(visit.worker(), actor, [](Turn turn) {
    std::erase_if(turn.actor().note().waiters, [](const std::shared_ptr<Waiter>& each) { return each->served.load(); });
  });
  return true;
}

LOOMWORK_HOT bool belongs_to(const Actor* family, Job job) {
  const Actor* const actor = job.actor();
  return job.kind() != Job::Kind::on_end && (actor == family || (actor != nullptr && actor->head() == family));
}

/// The newest job below `first` that belongs to `family`, looking only a little way down.
LOOMWORK_COLD inline Job dig_for_job(Worker& worker, const Actor* family, Job first) {
  std::array<Job, 16> passed_over;
  std::size_t count = 0;
  Job job = first;
  while (job && !belongs_to(family, job)) {
    passed_over[count++] = job;
    job = count < passed_over.size() ? worker.take() : Job{};
  }
  while (count > 0) worker.deque.push(passed_over[--count]);
  worker.runtime.scheduler.announce();
  return job;
}

LOOMWORK_INLINE void help(Worker& worker, const Actor& actor) {
  if (worker.helping >= deepest_nesting) return;
  Runtime& runtime = worker.runtime;
  const Actor* const family = actor.head();
  const Actor* const serving = worker.serving;
  const bool is_in_user_code = worker.is_in_user_code();
  if (worker.blocked_at.load(std::memory_order_relaxed) != 0) runtime.scheduler.unblock(worker);
  ++worker.helping;
  while (actor.published.load(std::memory_order_relaxed) <= Status::waiting) {
    Job job = worker.take();
    if (job && !belongs_to(family, job)) [[unlikely]]
      job = dig_for_job(worker, family, job);
    if (!job) break;
    if (worker.should_yield.load(std::memory_order_relaxed)) [[unlikely]]
      job = runtime.scheduler.yield(worker, job);
    execute(worker, job);
  }
  --worker.helping;
  worker.serving = serving;
  if (is_in_user_code) worker.enter_user_code();
}

LOOMWORK_INLINE std::optional<Result> await_result(Runtime& runtime, Actor& actor, std::string_view call,
                                                   Deadline deadline) {
  refuse_blocking(runtime, call);
  if (runtime.durability) actor.ledger().require_awaitable();
  Worker* const worker = Visit::find(runtime);
  if (runtime.durability && worker != nullptr) actor.ledger().is_awaited = true;
  if (worker != nullptr && deadline == Deadline::max()) {
    if (worker->caller() == &actor) throw UsageError{"an activity cannot wait for its own instance"};
    if (!actor.is_child) help(*worker, actor);
  }

  std::promise<Result> promise;
  std::future<Result> result = promise.get_future();
  const auto waiter = std::make_shared<Waiter>();
  waiter->receive = [promise = std::move(promise)](Result given, bool stopped) mutable {
    if (stopped) {
      promise.set_exception(stopped_while_waiting());
    } else {
      promise.set_value(std::move(given));
    }
  };
  watch(runtime, actor, waiter);
  if (waiter->served) return result.get();

  const Absence absence{runtime, worker};
  const bool is_late = deadline != Deadline::max() && result.wait_until(deadline) == std::future_status::timeout;
  const bool has_result = has_ended(actor.published.load());  // Then the answer is on its way.
  if (is_late && !has_result && unwatch(runtime, actor, *waiter)) return std::nullopt;
  return result.get();
}

LOOMWORK_INLINE bool await_idle(Runtime& runtime, Deadline deadline, Deferreds deferreds) {
  const bool counts_deferred = deferreds == Deferreds::count;
  while (runtime.away.await_zero(deadline) && (!counts_deferred || runtime.deferred.await_zero(deadline)) &&
         runtime.workers.outwait_claims(deadline)) {
    if (runtime.phase.load() == Phase::stopped) return true;
    const auto reading = runtime.workers.quiet_reading();
    const bool has_work = runtime.away.count() > 0 || (counts_deferred && runtime.deferred.count() > 0) ||
                          runtime.scheduler.has_ready_work() ||
                          (runtime.phase.load() < Phase::terminating &&
                           runtime.timers.time_to_next().value_or(Duration::max()) <= Duration::zero());
    if (reading && !has_work && runtime.workers.quiet_reading() == reading) return true;
    if (std::chrono::steady_clock::now() >= deadline) break;
    if (reading) std::this_thread::sleep_for(std::chrono::microseconds{20});  // A thread is on its way to that work.
  }
  return false;
}

LOOMWORK_INLINE void await_rest(Runtime& runtime, std::atomic<std::uint64_t>& stalled_at) {
  using namespace std::chrono_literals;
  constexpr Duration look = 10ms;
  const auto progress = [&] {
    std::uint64_t sum = runtime.workers.progress();
    for (const Worker& worker : runtime.workers) sum += worker.claim.load() / 4;
    return sum;
  };
  const auto any_is_runnable = [&] {
    bool found = runtime.scheduler.has_ready_work();
    for (const Worker& worker : runtime.workers)
      found = found || (Workers::is_claimed(worker) && is_runnable(worker.thread.load()));
    return found;
  };
  // A step that stands still may be slow, or may be waiting for the test: which is likelier if it has a timeout.
  const auto patience = [&] { return (runtime.timers.has_deadlines() ? 250ms : 2000ms) * (any_is_runnable() ? 4 : 1); };
  Duration still{};
  for (std::uint64_t last = progress(); !await_idle(runtime, deadline_in(look), Deferreds::ignore);) {
    const std::uint64_t before = std::exchange(last, progress());
    const bool is_due = runtime.timers.time_to_next().value_or(Duration::max()) <= Duration::zero();
    still = last == before && !is_due ? still + look : Duration{};
    if (still >= patience() || (still > Duration{} && last == stalled_at && !runtime.scheduler.has_ready_work())) {
      stalled_at = last;
      return;
    }
  }
}

}  // namespace loomwork::detail
