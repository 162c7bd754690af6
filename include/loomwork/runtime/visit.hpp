// Gives the calling thread a Worker for as long as it is inside an engine.
#pragma once

#include <loomwork/runtime/runtime.hpp>

namespace loomwork::detail {

/// Visits nest: an activity that calls its engine goes on with the Worker that runs it. When the outermost ends, the
/// jobs that it leaves go to the pool.
class Visit : Pinned {
 public:
  explicit Visit(Runtime& runtime) : runtime_(runtime), worker_(find(runtime)), is_nested_(worker_ != nullptr) {
    if (!is_nested_) enter(runtime.workers.claim(), false);
  }
  /// For a pool thread, which has made its claim.
  explicit Visit(Worker& claimed) : runtime_(claimed.runtime), is_nested_(false) { enter(claimed, true); }

  ~Visit() {
    if (!is_nested_) {
      leave();
    } else if (worker_->turns == 0) {
      expose_next(*worker_);
    }
  }

  [[nodiscard]] Worker& worker() const noexcept { return *worker_; }
  /// True inside an activity or a callback of the same engine.
  [[nodiscard]] bool is_nested() const noexcept { return is_nested_; }

  /// The calling thread's Worker in this engine, if it has one.
  [[nodiscard]] static Worker* find(const Runtime& runtime) noexcept {
    for (const Visit* visit = innermost(); visit != nullptr; visit = visit->outer_) {
      if (&visit->runtime_ == &runtime) return visit->worker_;
    }
    return nullptr;
  }

  /// In any engine.
  [[nodiscard]] static bool is_in_a_turn() noexcept {
    const Visit* visit = innermost();
    while (visit != nullptr && visit->worker_->turns == 0) visit = visit->outer_;
    return visit != nullptr;
  }

  /// Before user code runs, which may take any time, the job that was to be next becomes one that others can steal.
  static void expose_next(Worker& worker) {
    if (!worker.next) return;
    worker.deque.push(std::exchange(worker.next, {}));
    worker.runtime.scheduler.announce();
  }

 private:
  static const Visit*& innermost() noexcept {
    static constinit thread_local const Visit* innermost = nullptr;
    return innermost;
  }

  void enter(Worker& worker, bool is_pooled) noexcept {
    worker_ = &worker;
    worker.thread.store(this_thread_id(), std::memory_order_relaxed);
    worker.is_pooled.store(is_pooled, std::memory_order_relaxed);
    outer_ = std::exchange(innermost(), this);
  }

  void leave() noexcept {
    Worker& worker = *worker_;
    worker.credit.settle();
    runtime_.scheduler.share_all(worker);
    worker.is_pooled.store(false, std::memory_order_relaxed);
    if (worker.blocked_at.load() != 0) runtime_.scheduler.unblock(worker);
    worker.lane = nullptr;
    innermost() = outer_;
    runtime_.workers.release(worker);
  }

  Runtime& runtime_;
  Worker* worker_ = nullptr;
  const Visit* outer_ = nullptr;
  bool is_nested_;
};

}  // namespace loomwork::detail
