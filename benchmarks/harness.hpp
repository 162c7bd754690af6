// What all benchmarks share. Each reports one figure, as the counter "figure", under the name "workload/contender".
#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace bench {

inline constexpr int fan_out_width = 64;
inline constexpr int wavefront_side = 256;
inline constexpr int chain_length = 100'000;
inline constexpr int instances = 1'000'000;
inline constexpr int fan_out_instances = 100'000;

inline unsigned cores() { return std::max(1U, std::thread::hardware_concurrency()); }

/// Registers a benchmark that calls `measure` once a repetition. It throws if a result is wrong.
inline void add(const std::string& name, std::function<double()> measure, int repetitions = 9) {
  benchmark::RegisterBenchmark(name.c_str(),
                               [measure = std::move(measure)](benchmark::State& state) {
                                 for ([[maybe_unused]] auto once : state) state.counters["figure"] = measure();
                               })
      ->Iterations(1)
      ->Repetitions(repetitions)
      ->DisplayAggregatesOnly();
}

template <class F>
double seconds_of(const F& work) {
  const auto began = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>{std::chrono::steady_clock::now() - began}.count();
}

template <class F>
double median_seconds_of(std::size_t samples, const F& work) {
  std::vector<double> times(samples);
  for (double& time : times) time = seconds_of(work);
  std::ranges::sort(times);
  return times[samples / 2];
}

/// Millions of instances a second. `run(count)` is called once to warm up, and once on the clock.
template <class F>
double millions_a_second(int count, const F& run) {
  run(count / 10);
  return count / seconds_of([&] { run(count); }) / 1e6;
}

inline void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error{std::string{"wrong result: "} + what};
}

/// One byte an instance, set when it has ended with the right result: no contender pays for a shared counter.
class Checklist {
 public:
  explicit Checklist(int count) : right_(static_cast<std::size_t>(count)) {}
  void mark(int instance, bool is_right) {
    right_[static_cast<std::size_t>(instance)] = static_cast<std::uint8_t>(is_right);
  }
  void require_all() const {
    require(std::ranges::find(right_, 0) == right_.end(), "an instance did not end as it should");
  }

 private:
  std::vector<std::uint8_t> right_;
};

void add_loomwork();
void add_features();
void add_footprint();
void add_compile_time();
void add_stored_rates();
void add_stored_sizes();
void run_stored_child();
void add_bare_sqlite();
void add_encoding();
void add_taskflow();
void add_tbb();

}  // namespace bench
