// What a definition says about running a step: retries and lanes.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <loomwork/support/time.hpp>

namespace loomwork {

struct Retry {
  int retries = 3;  ///< Attempts after the first.
  Duration delay = std::chrono::milliseconds{100};
  double factor = 2;
  Duration max_delay = std::chrono::minutes{1};  ///< Caps the growth; it never shortens `delay` itself.
  double jitter = 0;                             ///< Each delay is shortened by a random fraction, up to this one.

  friend bool operator==(const Retry&, const Retry&) = default;
};

/// Threads set apart from the workers.
enum class Lane : std::uint8_t { worker, io, blocking, compute };

namespace detail {

/// The wait after `failed_attempts` failures, given a random number in [0, 1).
inline Duration backoff(const Retry& retry, std::uint32_t failed_attempts, double random) {
  using Seconds = std::chrono::duration<long double>;
  if (retry.delay == Duration::zero()) return retry.delay;
  const Seconds grown = Seconds{retry.delay} * std::pow(static_cast<long double>(retry.factor), failed_attempts - 1);
  const Seconds wait = std::min(grown, Seconds{std::max(retry.delay, retry.max_delay)}) * (1 - (retry.jitter * random));
  return AnyDuration{wait + std::chrono::duration<long double, std::nano>{0.5}}.value;
}

}  // namespace detail
}  // namespace loomwork
