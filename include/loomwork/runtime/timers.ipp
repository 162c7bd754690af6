#pragma once

#include <algorithm>
#include <loomwork/runtime/timers.hpp>

namespace loomwork::detail {

LOOMWORK_INLINE void Timers::check() {
  keeper_.post([this] { set_alarm(); });
}

LOOMWORK_INLINE std::vector<Ticket> Timers::take_due() {
  constexpr std::size_t most_from_each = 128;
  const Times times = now();
  std::vector<Ticket> due;
  for (TimerQueue& queue : queues_) queue.take_due(times, most_from_each, due);
  return due;
}

LOOMWORK_INLINE bool Timers::has_deadlines() {
  return std::ranges::any_of(queues_, [](TimerQueue& queue) {
    return queue.soonest()[static_cast<std::size_t>(TimeBase::monotonic)].has_value();
  });
}

LOOMWORK_INLINE std::optional<Duration> Timers::shortest_wait(TimerQueue::Soonest (TimerQueue::*read)()) {
  const Times times = now();
  std::optional<Duration> shortest;
  if (const TimePoint outside = outside_.load(); outside != TimePoint::max())
    shortest = saturating_add(outside, -times[static_cast<std::size_t>(TimeBase::wall)]).time_since_epoch();
  for (TimerQueue& queue : queues_) {
    for (std::size_t base = 0; const std::optional<Duration>& due : (queue.*read)()) {
      const Duration time = times[base++];
      if (!due) continue;
      const Duration wait = saturating_add(TimePoint{*due}, -time).time_since_epoch();
      shortest = std::min(wait, shortest.value_or(wait));
    }
  }
  return shortest;
}

LOOMWORK_INLINE void Timers::set_alarm() {
  constexpr Duration longest_sleep = std::chrono::minutes{1};  // So that a jump of the wall clock is noticed.
  const std::optional<Duration> wait = shortest_wait(&TimerQueue::cover);
  if (!wait || (by_hand_ && *wait > Duration::zero())) return;
  alarm_.expires_after(std::clamp(*wait, Duration::zero(), longest_sleep));
  alarm_.async_wait([this](const boost::system::error_code& error) {
    if (error) return;
    on_due_();
    set_alarm();
  });
}

}  // namespace loomwork::detail
