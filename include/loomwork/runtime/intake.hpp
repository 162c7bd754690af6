// Where `submit` leaves its requests, and where it is held back.
// Requests cross to the workers in batches, and a worker makes each instance from its own pool: one cache line or two
// changes core for each instance, and no memory does.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <loomwork/data/var.hpp>
#include <loomwork/runtime/result.hpp>
#include <loomwork/runtime/workers.hpp>
#include <memory>
#include <mutex>
#include <vector>

namespace loomwork::detail {

enum class WhenFull : std::uint8_t { wait, refuse };

class Intake : Pinned {
 public:
  struct Request {
    const Graph* graph;  // The first of each run of requests for one graph holds a reference.
    OnEnd on_end;
    std::size_t inputs;
  };
  struct alignas(cache_line) Batch {
    std::vector<Request> requests;
    std::vector<Binding> inputs;
    Batch* next = nullptr;
  };
  enum class Outcome : std::uint8_t { refused, added, added_first };

  Intake(const Workers& workers, std::size_t limit);

  /// Moves from `inputs` and `on_end` unless it refuses. Both of these throw EngineStopped once closed.
  Outcome add(const Graph& graph, FrameRef& inputs, OnEnd& on_end, WhenFull when_full);
  /// For a start that does not queue here.
  bool admit(WhenFull when_full);

  [[nodiscard]] bool has_requests() const noexcept { return has_requests_.load(); }
  /// The oldest batch, which now counts as running on `worker`; or null.
  [[nodiscard]] Batch* take(Worker& worker);
  void recycle(Batch& batch);

  /// With a store: how many instances it is behind with. Past the same limit callers are held back too, or instances
  /// that wait could pile up in memory faster than they leave it. Set before any call.
  Callback<std::int64_t()> arrears;

  /// Tells those who are held back to look again.
  void offer_room();
  /// Returns when nobody is held back any more.
  void close();
  [[nodiscard]] std::size_t active();

 private:
  static constexpr std::size_t batch_size = 32;
  static constexpr std::int64_t least_arrears = 4096;  // So many gather before any are written.

  bool find_room(std::unique_lock<std::mutex>& lock, WhenFull when_full);
  [[nodiscard]] std::int64_t count_active() const noexcept;
  void add_batch();
  static void prefetch(const Batch& batch, std::size_t requests) noexcept;

  const Workers& workers_;
  const std::int64_t limit_;
  std::atomic<bool> has_requests_{false};
  std::atomic<int> held_back_{0};

  alignas(cache_line) std::mutex mutex_;  // Guards what follows.
  Batch* newest_ = nullptr;
  std::int64_t queued_ = 0;
  std::int64_t room_ = 0;  // As last counted, less what has come since.
  bool closed_ = false;
  Batch* oldest_ = nullptr;
  Batch* spare_ = nullptr;
  std::vector<std::unique_ptr<Batch>> batches_;
  std::condition_variable changed_;
};

}  // namespace loomwork::detail
