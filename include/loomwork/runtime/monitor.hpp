// Keeps activities that block from starving the rest. It is awake only while work is ready and no worker is free.
#pragma once

#include <atomic>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <cstdint>
#include <loomwork/runtime/thread_pool.hpp>
#include <loomwork/runtime/workers.hpp>

namespace loomwork::detail {

class Scheduler;

class Monitor : Pinned {
 public:
  Monitor(Scheduler& scheduler, const Workers& workers, ThreadPool& keeper)
      : scheduler_(scheduler), workers_(workers), keeper_(keeper), timer_(keeper.context()) {}

  /// Threads: call from any.
  void rouse() {
    if (asleep_.load() && asleep_.exchange(false)) keeper_.post([this] { look_later(shortest_pause); });
  }

 private:
  using Time = std::chrono::steady_clock::time_point;
  static constexpr std::chrono::milliseconds shortest_pause{1};

  struct Census {
    int runnable = 0;
    bool any_is_slow = false;
  };

  void look_later(Duration pause);
  void look();
  void examine(Worker& worker, Census& census);
  [[nodiscard]] int extra_workers(const Census& census, Time now);

  Scheduler& scheduler_;
  const Workers& workers_;
  ThreadPool& keeper_;
  std::atomic<bool> asleep_{true};

  // The keeper thread's alone.
  boost::asio::steady_timer timer_;
  std::uint64_t looks_ = 0;
  std::uint64_t progress_ = 0;
  Time progress_seen_at_;
  Time yield_asked_at_;
};

}  // namespace loomwork::detail
