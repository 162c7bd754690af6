// Decides which threads run jobs. Asio's threads sleep in their io_context until one is recruited to search for work.
//
// Whoever makes a job visible calls `announce`. That recruits a searcher unless there is one, or as many workers are
// active as is allowed, in which case the monitor is awake. A searcher that finds work announces what is left, and
// one that gives up looks once more after saying so. So no job waits with nobody watching.
#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <loomwork/runtime/intake.hpp>
#include <loomwork/runtime/monitor.hpp>
#include <loomwork/runtime/thread_pool.hpp>
#include <loomwork/runtime/workers.hpp>
#include <mutex>

namespace loomwork::detail {

class Scheduler : Pinned {  // NOLINT(*.Padding): grouped by who writes
 public:
  Scheduler(Runtime& runtime, std::size_t threads, std::size_t most_threads);
  void start() { pool_.start(); }
  void stop();

  /// For jobs in a worker's own deque.
  LOOMWORK_HOT void announce() {
    std::atomic_thread_fence(std::memory_order_seq_cst);  // The job is visible before the counts are read.
    if (searching_.load() == 0) recruit();
  }
  /// For jobs that have no thread yet, so a searcher should not finish its nap first.
  void announce_shared();
  /// Gives a job to whichever worker comes first. The caller announces it.
  void share(Job job);
  /// Shares and announces all that the worker holds.
  void share_all(Worker& worker);

  /// The next job from outside the worker's own deque, or nothing.
  [[nodiscard]] Job take_shared(Worker& worker);
  /// Answers `should_yield`: lets older or shared jobs go first, and gives other instances' to idle threads.
  [[nodiscard]] Job yield(Worker& worker, Job job);
  [[nodiscard]] LOOMWORK_HOT bool has_too_many() const noexcept {
    const int active = active_.load(std::memory_order_relaxed);
    return active > threads_ && active > allowance();
  }
  /// Every thread that it may have is held in user code.
  [[nodiscard]] bool is_saturated() const noexcept { return blocked_.load() >= most_threads_; }
  [[nodiscard]] bool has_shared_work() const noexcept;
  [[nodiscard]] bool has_ready_work() const noexcept;

  /// Counts a pool thread as blocked until `unblock`, which says whether it was.
  void block(Worker& worker, std::uint64_t at_ticks);
  std::uint64_t unblock(Worker& worker) noexcept;
  /// Counts the pool threads that wait for an instance.
  void count_waiting(int change) noexcept { waiting_ += change; }
  [[nodiscard]] bool trusts_hints() const noexcept { return trusts_hints_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::size_t thread_count() { return pool_.size(); }

 private:
  friend Monitor;

  [[nodiscard]] int allowance() const noexcept {
    return std::min(threads_ + blocked_.load() + extra_.load(), most_threads_);
  }
  void recruit();
  void rescue();
  void work();
  Worker* search(Job& job);
  Worker* steal(Job& job, bool ask_to_yield);
  bool nap();
  void serve(Worker& worker, Job job);
  void leave();

  Runtime& runtime_;
  const int threads_;
  const int most_threads_;
  const bool spins_;

  std::atomic<int> active_{0};  // Pool threads that search or work.
  std::atomic<int> blocked_{0};
  std::atomic<int> extra_{0};  // Allowed by the monitor, until it next looks.
  std::atomic<int> waiting_{0};
  std::atomic<bool> trusts_hints_{true};
  alignas(cache_line) std::atomic<int> searching_{0};
  std::atomic<bool> napping_{false};

  // Jobs of instances that an activity may be waiting for go first. Each deque is used as a queue.
  std::mutex share_mutex_;  // Makes the pushers one owner.
  StealDeque<Job> nested_jobs_;
  StealDeque<Job> other_jobs_;

  std::mutex nap_mutex_;
  std::condition_variable nap_ended_;
  Monitor monitor_;
  ThreadPool pool_;
};

}  // namespace loomwork::detail
