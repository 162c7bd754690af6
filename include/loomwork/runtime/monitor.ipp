#pragma once

#include <algorithm>
#include <loomwork/runtime/monitor.hpp>
#include <loomwork/runtime/scheduler.hpp>

namespace loomwork::detail {

LOOMWORK_INLINE void Monitor::look_later(Duration pause) {
  timer_.expires_after(pause);
  timer_.async_wait([this](const boost::system::error_code& error) {
    if (!error) look();
  });
}

LOOMWORK_INLINE void Monitor::look() {
  constexpr std::chrono::milliseconds time_slice{10};
  const Time now = std::chrono::steady_clock::now();
  if (!scheduler_.has_ready_work()) {
    scheduler_.extra_ = 0;
    scheduler_.trusts_hints_ = true;
    progress_seen_at_ = {};
    asleep_ = true;
    if (scheduler_.has_ready_work()) rouse();
    return;
  }
  ++looks_;
  const bool slice_is_over = now - yield_asked_at_ >= time_slice;
  if (slice_is_over) yield_asked_at_ = now;
  Census census;
  for (Worker& worker : workers_) {
    if (!Workers::is_claimed(worker)) continue;
    if (slice_is_over) worker.should_yield.store(true, std::memory_order_relaxed);
    if (worker.is_pooled.load(std::memory_order_relaxed)) examine(worker, census);
  }
  // A step that blocks only now and then must not bring on a thread each time that it runs.
  scheduler_.trusts_hints_ = census.runnable <= 2 * scheduler_.threads_;
  scheduler_.extra_ = extra_workers(census, now);
  scheduler_.announce();
  scheduler_.rescue();
  look_later(census.any_is_slow ? shortest_pause : 4 * shortest_pause);
}

LOOMWORK_INLINE void Monitor::examine(Worker& worker, Census& census) {
  // Asking the system costs microseconds, so it is not asked about the quick, nor each time about the known.
  constexpr std::uint64_t quick_ticks = 2000;
  constexpr std::uint64_t looks_between_checks = 32;
  const std::uint64_t ticks = worker.ticks.load(std::memory_order_relaxed);
  const std::uint64_t moved = ticks - std::exchange(worker.ticks_seen_by_monitor, ticks);
  const bool is_counted = worker.blocked_at.load() != 0;
  census.any_is_slow = census.any_is_slow || moved < quick_ticks;
  if (is_counted && moved == 0 && (looks_ + worker.index) % looks_between_checks != 0) return;
  if (moved >= quick_ticks || ticks % 2 == 0 || is_runnable(worker.thread.load(std::memory_order_relaxed))) {
    ++census.runnable;
    if (is_counted && worker.ticks.load() == ticks) scheduler_.unblock(worker);
  } else if (!is_counted) {
    scheduler_.block(worker, ticks);
    if (worker.ticks.load() != ticks) scheduler_.unblock(worker);
  }
}

LOOMWORK_INLINE int Monitor::extra_workers(const Census& census, Time now) {
  // With all of them blocked, the steps that wait will likely block too: double, rather than add a few each look.
  if (census.runnable == 0) return scheduler_.blocked_.load();

  // Busy steps get no more threads than cores, unless none ends for long: one may be spinning for a step that waits.
  constexpr std::chrono::milliseconds patience{500};
  const std::uint64_t before = std::exchange(progress_, workers_.progress());
  if (progress_ != before || progress_seen_at_ == Time{}) progress_seen_at_ = now;
  const int beyond = std::clamp(census.runnable - scheduler_.threads_, 0, 16);
  return now - progress_seen_at_ > patience * (1 << beyond) ? beyond + 1 : 0;
}

}  // namespace loomwork::detail
