// A clock that moves only when a test moves it.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <loomwork/activity/errors.hpp>
#include <loomwork/runtime/clock.hpp>
#include <memory>
#include <mutex>
#include <vector>

namespace loomwork {

/// Several engines may share one. Threads: call from any.
class ManualClock final : public Clock {
 public:
  explicit ManualClock(TimePoint start = std::chrono::sys_days{std::chrono::year{2000} / 1 / 1})
      : offset_(start.time_since_epoch()) {}

  [[nodiscard]] TimePoint now() const override {
    return detail::saturating_add(TimePoint{offset_.load()}, elapsed_.load());
  }
  [[nodiscard]] Duration monotonic() const override { return elapsed_; }

  /// Lets the engines settle, then moves from timer to timer, letting them settle at each.
  /// A deferred step counts as settled. So does one that stands still for two real seconds, or for a quarter of one
  /// while some attempt has a timeout, since it may be waiting for the test; a busy one has four times as long.
  void advance(detail::AnyDuration by) {
    if (by.value < Duration::zero()) throw UsageError{"a clock cannot advance by a negative time: use jump()"};
    const std::lock_guard lock{moving_};
    settle();
    for (Duration left = by.value; left > Duration::zero();) {
      Duration step = left;
      for (const auto& follower : followers())
        step = std::clamp(follower->time_to_next_timer().value_or(step), Duration::zero(), step);
      elapsed_ = detail::saturating_add(TimePoint{elapsed_.load()}, step).time_since_epoch();
      left -= step;
      settle();
    }
  }

  /// Moves UTC alone, forward or back, as setting a computer's clock does.
  void jump(detail::AnyDuration by) {
    const std::lock_guard lock{moving_};
    settle();
    offset_ = detail::saturating_add(TimePoint{offset_.load()}, by.value).time_since_epoch();
    settle();
  }

  bool lead(const std::weak_ptr<detail::ClockFollower>& follower) override {
    const std::lock_guard lock{mutex_};
    std::erase_if(followers_, [](const auto& each) { return each.expired(); });
    followers_.push_back(follower);
    return true;
  }

 private:
  std::vector<std::shared_ptr<detail::ClockFollower>> followers() {
    std::vector<std::shared_ptr<detail::ClockFollower>> alive;
    const std::lock_guard lock{mutex_};
    for (const auto& each : followers_) {
      if (auto follower = each.lock()) alive.push_back(std::move(follower));
    }
    return alive;
  }

  void settle() {
    for (const auto& follower : followers()) follower->catch_up();
  }

  std::atomic<Duration> offset_;
  std::atomic<Duration> elapsed_{};
  std::mutex moving_;  // Held for the whole of a move.
  std::mutex mutex_;   // Guards followers_.
  std::vector<std::weak_ptr<detail::ClockFollower>> followers_;
};

}  // namespace loomwork
