// The engine's units of time, with arithmetic that saturates: "forever" must not wrap into the past.
#pragma once

#include <array>
#include <chrono>
#include <string>
#include <utility>

namespace loomwork {

using Duration = std::chrono::nanoseconds;
using TimePoint = std::chrono::time_point<std::chrono::system_clock, Duration>;

namespace detail {

/// A parameter that takes any std::chrono duration and clamps it to the range of Duration.
struct AnyDuration {
  Duration value;

  template <class Rep, class Period>
  constexpr AnyDuration(std::chrono::duration<Rep, Period> given) : value(Duration::min()) {
    using Wide = std::chrono::duration<long double, std::nano>;
    if (Wide{given} >= Wide{Duration::max()}) {
      value = Duration::max();
    } else if (Wide{given} > Wide{Duration::min()}) {
      value = std::chrono::duration_cast<Duration>(given);
    }
  }
};

template <class Clock>
constexpr auto saturating_add(std::chrono::time_point<Clock, Duration> time, Duration delay) {
  Duration::rep sum = 0;
  if (__builtin_add_overflow(time.time_since_epoch().count(), delay.count(), &sum)) {
    return delay > Duration::zero() ? decltype(time)::max() : decltype(time)::min();
  }
  return decltype(time){Duration{sum}};
}

/// In the largest unit that is exact: "90 s", "250 ms".
inline std::string describe(Duration duration) {
  using namespace std::chrono_literals;
  constexpr std::array<std::pair<Duration, const char*>, 5> units{
      {{1h, " h"}, {1min, " min"}, {1s, " s"}, {1ms, " ms"}, {1us, " us"}}};
  for (const auto& [unit, suffix] : units) {
    if (duration >= unit && duration % unit == 0ns) return std::to_string(duration / unit) + suffix;
  }
  return std::to_string(duration.count()) + " ns";
}

}  // namespace detail
}  // namespace loomwork
