// The set of Workers: claiming one, and waiting until none is claimed.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <loomwork/runtime/worker.hpp>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace loomwork::detail {

using Deadline = std::chrono::time_point<std::chrono::steady_clock, Duration>;

/// Work changes hands only between threads that hold a claim, so an engine with no claim and empty queues is idle.
class Workers : Pinned {
 public:
  /// `seed` is random, and also tells this set from one that had the same address.
  Workers(Runtime& runtime, Listeners listeners, std::uint64_t seed)
      : runtime_(runtime), listeners_(listeners), seed_(seed) {}

  [[nodiscard]] Worker& claim();
  /// The caller's last touch of the engine, which may be destroyed as soon as this returns.
  void release(Worker& worker) noexcept;

  [[nodiscard]] static bool is_claimed(const Worker& worker) noexcept { return (worker.claim.load() & claimed) != 0; }
  /// Waits for each claim that it sees to end. False at the deadline.
  [[nodiscard]] bool outwait_claims(Deadline deadline);
  /// Empty if any is claimed. Two equal readings mean that none was claimed in between.
  [[nodiscard]] std::optional<std::uint64_t> quiet_reading() const noexcept;
  /// Changes whenever any of them starts or ends a job.
  [[nodiscard]] std::uint64_t progress() const noexcept;

  class Iterator {
   public:
    explicit Iterator(Worker* worker) noexcept : worker_(worker) {}
    Worker& operator*() const noexcept { return *worker_; }
    void operator++() noexcept { worker_ = worker_->older; }
    bool operator==(const Iterator&) const = default;

   private:
    Worker* worker_;
  };
  [[nodiscard]] Iterator begin() const noexcept { return Iterator{newest_.load()}; }
  [[nodiscard]] static Iterator end() noexcept { return Iterator{nullptr}; }

 private:
  // A claim word: these two bits, below a count of the claims that have ended.
  static constexpr std::uint64_t claimed = 1;
  static constexpr std::uint64_t watched = 2;
  static constexpr std::uint64_t one_use = 4;

  static bool try_claim(Worker& worker) noexcept;

  Runtime& runtime_;
  Listeners listeners_;
  std::uint64_t seed_;
  std::atomic<Worker*> newest_{nullptr};
  std::mutex mutex_;  // Guards `all_`, and the release of a watched claim.
  std::condition_variable released_;
  std::vector<std::unique_ptr<Worker>> all_;
};

}  // namespace loomwork::detail
