#pragma once

#include <limits>
#include <loomwork/runtime/dispatch.hpp>
#include <loomwork/runtime/scheduler.hpp>

namespace loomwork::detail {

LOOMWORK_INLINE Scheduler::Scheduler(Runtime& runtime, std::size_t threads, std::size_t most_threads)
    : runtime_(runtime),
      threads_(static_cast<int>(threads)),
      most_threads_(static_cast<int>(std::min<std::size_t>(most_threads, std::numeric_limits<int>::max()))),
      spins_(usable_cores() > 1),
      monitor_(*this, runtime.workers, runtime.keeper),
      pool_("loomwork-worker", threads, std::numeric_limits<std::size_t>::max(), runtime.error_reporter("a worker")) {}

LOOMWORK_INLINE void Scheduler::stop() { pool_.stop(); }

LOOMWORK_INLINE void Scheduler::announce_shared() {
  announce();
  if (!napping_.load()) return;
  {
    const std::lock_guard lock{nap_mutex_};
  }
  nap_ended_.notify_one();
}

LOOMWORK_INLINE void Scheduler::share(Job job) {
  const Actor* const actor = job.actor();
  const bool may_be_awaited =
      actor != nullptr ? actor->depth > 0 : job.kind() == Job::Kind::task && job.as<Task>().may_be_awaited;
  const std::lock_guard lock{share_mutex_};
  (may_be_awaited ? nested_jobs_ : other_jobs_).push(job);
}

LOOMWORK_INLINE void Scheduler::share_all(Worker& worker) {
  if (!worker.next && worker.deque.empty()) return;
  while (const Job job = worker.take()) share(job);
  announce_shared();
}

LOOMWORK_INLINE bool Scheduler::has_shared_work() const noexcept {
  return runtime_.intake.has_requests() || !other_jobs_.empty() || !nested_jobs_.empty();
}

LOOMWORK_INLINE bool Scheduler::has_ready_work() const noexcept {
  if (has_shared_work()) return true;
  for (const Worker& worker : runtime_.workers) {  // NOLINT(readability-use-anyofallof): not a standard range
    if (!worker.deque.empty()) return true;
  }
  return false;
}

/// Work that has begun goes before new instances, but not every time, or either could starve the other.
LOOMWORK_INLINE Job Scheduler::take_shared(Worker& worker) {
  const std::uint32_t take = ++worker.takes % 32;
  Job job;
  if (take == 0) job = take_submissions(worker);
  if (!job && take == 16) job = other_jobs_.steal();
  if (!job) job = nested_jobs_.steal();
  if (!job) job = other_jobs_.steal();
  return job ? job : take_submissions(worker);
}

LOOMWORK_INLINE Job Scheduler::yield(Worker& worker, Job job) {
  worker.should_yield.store(false, std::memory_order_relaxed);
  const bool someone_is_idle = searching_.load() > 0;
  const bool looks_outside =
      !someone_is_idle && worker.helping == 0 && (worker.deque.empty() || ++worker.takes % 8 == 0);
  if (const Job shared = looks_outside ? take_shared(worker) : Job{}) {
    share(job);
    announce_shared();
    return shared;
  }
  // Short steps of one instance stay on one thread: its turn would cost more to pass between cores than they do.
  for (std::int64_t spare = (worker.deque.size() + 1) / 2; spare > 0; --spare) {
    const Job oldest = worker.deque.steal();
    if (!oldest) break;
    if (oldest.actor() == job.actor() || (!someone_is_idle && worker.helping == 0)) {
      worker.deque.push(std::exchange(job, oldest));
      break;
    }
    share(oldest);
  }
  announce_shared();
  return job;
}

LOOMWORK_INLINE void Scheduler::block(Worker& worker, std::uint64_t at_ticks) {
  if (worker.blocked_at.exchange(at_ticks) == 0) ++blocked_;
}

LOOMWORK_INLINE std::uint64_t Scheduler::unblock(Worker& worker) noexcept {
  const std::uint64_t at_ticks = worker.blocked_at.exchange(0);
  if (at_ticks == 0) return 0;
  --blocked_;
  if (has_too_many()) worker.should_yield.store(true, std::memory_order_relaxed);  // Its replacement is still at work.
  return at_ticks;
}

LOOMWORK_INLINE void Scheduler::recruit() {
  if (active_.load() < allowance()) {
    int nobody = 0;
    if (!searching_.compare_exchange_strong(nobody, 1)) return;
    // Only the winner of that exchange adds to the count, so the limit holds.
    if (active_.load() < allowance()) {
      ++active_;
      pool_.add_demand();
      pool_.post([this] { work(); });
      return;
    }
    --searching_;
  }
  monitor_.rouse();
}

/// At the limit, with every thread waiting for an instance, those instances' jobs get a thread past it.
LOOMWORK_INLINE void Scheduler::rescue() {
  if (active_.load() < most_threads_ || waiting_.load() < active_.load() || nested_jobs_.empty()) return;
  ++active_;
  pool_.add_demand();
  pool_.post([this] {
    while (true) {
      Worker& worker = runtime_.workers.claim();
      const Job job = nested_jobs_.steal();
      if (!job) {
        runtime_.workers.release(worker);
        break;
      }
      serve(worker, job);
    }
    leave();
  });
}

LOOMWORK_INLINE void Scheduler::work() {
  while (true) {
    Job job;
    Worker* const worker = search(job);
    --searching_;
    if (worker == nullptr) break;
    serve(*worker, job);
    if (has_too_many()) break;
    ++searching_;
  }
  leave();
}

LOOMWORK_INLINE void Scheduler::serve(Worker& worker, Job job) {
  const Visit visit{worker};
  if (!job) job = take_shared(worker);
  if (has_ready_work()) announce();
  while (job) {
    execute(worker, job);
    job = worker.take();
    if (job && !worker.should_yield.load(std::memory_order_relaxed)) [[likely]]
      continue;
    if (has_too_many()) {
      if (job) worker.add(job);
      break;
    }
    job = job ? yield(worker, job) : take_shared(worker);
  }
  runtime_.intake.offer_room();
}

LOOMWORK_INLINE void Scheduler::leave() {
  pool_.drop_demand();
  --active_;
  if (has_ready_work()) announce();
}

/// Returns a claimed worker, with its first job if that was stolen; or null when it is time to sleep.
LOOMWORK_INLINE Worker* Scheduler::search(Job& job) {
  constexpr std::chrono::microseconds between_looks{1};
  constexpr int first_looks = 24;
  constexpr int later_looks = 3;
  std::uint64_t progress = runtime_.workers.progress();
  for (int looks = spins_ ? first_looks : later_looks;; looks = later_looks) {
    for (int look = 1; look <= looks; ++look) {
      if (has_shared_work()) return &runtime_.workers.claim();
      if (Worker* thief = steal(job, look == later_looks)) return thief;
      for (const auto until = std::chrono::steady_clock::now() + between_looks;
           std::chrono::steady_clock::now() < until;)
        relax();
    }
    // While anything moves, one searcher stays: recruiting it again would cost the busy thread a system call.
    const std::uint64_t before = std::exchange(progress, runtime_.workers.progress());
    if ((progress == before && !has_ready_work()) || has_too_many() || !nap()) return nullptr;
  }
}

/// Takes only from a worker that has not moved since the last look: one that moves will get to its jobs sooner.
LOOMWORK_INLINE Worker* Scheduler::steal(Job& job, bool ask_to_yield) {
  for (Worker& victim : runtime_.workers) {
    if (victim.deque.empty()) continue;
    const std::uint64_t ticks = victim.ticks.load(std::memory_order_relaxed);
    if (victim.ticks_seen_by_thief.load(std::memory_order_relaxed) != ticks) {
      victim.ticks_seen_by_thief.store(ticks, std::memory_order_relaxed);
      if (ask_to_yield) victim.should_yield.store(true, std::memory_order_relaxed);
      continue;
    }
    Worker& thief = runtime_.workers.claim();
    job = victim.deque.steal();
    if (job) return &thief;
    runtime_.workers.release(thief);
  }
  return nullptr;
}

/// False if another searcher is napping, so that this one is not needed.
LOOMWORK_INLINE bool Scheduler::nap() {
  constexpr std::chrono::microseconds length{100};
  if (napping_.exchange(true)) return false;
  std::unique_lock lock{nap_mutex_};
  if (!has_shared_work()) nap_ended_.wait_for(lock, length);
  napping_ = false;
  return true;
}

}  // namespace loomwork::detail
