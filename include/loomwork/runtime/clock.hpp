// Where an engine's time comes from.
#pragma once

#include <chrono>
#include <cstdint>
#include <loomwork/support/config.hpp>
#include <loomwork/support/time.hpp>
#include <memory>
#include <optional>

namespace loomwork {

namespace detail {

/// What a clock that is moved by hand needs of an engine.
class ClockFollower : Pinned {
 public:
  /// Empty if no timer is set.
  [[nodiscard]] virtual std::optional<Duration> time_to_next_timer() = 0;
  /// Fires what is due, and returns when the engine has come to rest.
  virtual void catch_up() = 0;

 protected:
  ~ClockFollower() = default;
};

}  // namespace detail

/// The system's clocks; derive from it to give an engine others. Threads: called from any.
class Clock : detail::Pinned {
 public:
  Clock() = default;
  virtual ~Clock() = default;

  /// UTC, for sleeps, backoffs and the deadlines of blocks. It may jump.
  [[nodiscard]] virtual TimePoint now() const { return std::chrono::system_clock::now(); }
  /// For the timeouts of attempts. It never goes back.
  [[nodiscard]] virtual Duration monotonic() const { return std::chrono::steady_clock::now().time_since_epoch(); }

  /// True if this clock tells the follower when it moves; otherwise the engine sleeps in real time.
  virtual bool lead(const std::weak_ptr<detail::ClockFollower>& /*follower*/) { return false; }
};

}  // namespace loomwork
