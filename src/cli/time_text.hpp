// Spells times and lengths of time.
#pragma once

#include <fmt/core.h>

#include <chrono>
#include <cstddef>
#include <loomwork/support/time.hpp>
#include <string>

namespace loomwork::cli {

/// ISO 8601 in UTC, with `decimals` digits of the second: nine at most.
inline std::string iso_time(TimePoint time, std::size_t decimals = 6) {
  using namespace std::chrono;
  const auto second = floor<seconds>(time);
  const auto day = floor<days>(second);
  const year_month_day date{day};
  const hh_mm_ss clock{second - day};
  const Duration rest = ((time.time_since_epoch() % 1s) + 1s) % 1s;
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}{}Z", int{date.year()}, unsigned{date.month()},
                     unsigned{date.day()}, clock.hours().count(), clock.minutes().count(), clock.seconds().count(),
                     decimals == 0 ? "" : fmt::format(".{:09}", rest.count()).substr(0, decimals + 1));
}

/// Never negative, though a clock may have been set back. A double, since two times can lie more than a Duration apart.
inline double seconds_between(TimePoint from, TimePoint to) {
  using namespace std::chrono;
  return to <= from ? 0 : duration<double>{floor<microseconds>(to) - floor<microseconds>(from)}.count();
}

/// To about three digits, and no finer than a history is.
inline std::string length_of_time(double seconds) {
  const auto whole = static_cast<long long>(seconds);
  if (whole >= 86'400) return fmt::format("{} d {} h", whole / 86'400, whole / 3600 % 24);
  if (whole >= 3600) return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
  if (whole >= 60) return fmt::format("{} min {} s", whole / 60, whole % 60);
  if (whole >= 1) return fmt::format("{:.2f} s", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.0f} ms", seconds * 1e3) : "<1 ms";
}

}  // namespace loomwork::cli
