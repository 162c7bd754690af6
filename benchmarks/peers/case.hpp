// An instance as the peers get it: plain fields, with no names, snapshots or commits to pay for.
#pragma once

#include <benchmark/benchmark.h>

#include "../harness.hpp"

namespace bench {

struct Case {
  int number = 0;
  int value = 0;
  int left = 0;
  int right = 0;

  void increment() noexcept { ++value; }
  /// The condition is inside the step, which spares the peer a task.
  void increment_if_positive() noexcept { value += value > 0 ? 1 : 0; }
  void set_left() noexcept { left = value + 1; }
  void set_right() noexcept { right = value + 2; }
  void read() const noexcept { benchmark::DoNotOptimize(value); }

  [[nodiscard]] bool approval_is_right() const noexcept { return value == number + 5; }
  [[nodiscard]] bool parallel_is_right() const noexcept {
    return value == number + 4 && left == number + 4 && right == number + 5;
  }
  [[nodiscard]] bool fan_out_is_right() const noexcept { return value == number + 2; }
};

}  // namespace bench
