#pragma once

#include <algorithm>
#include <limits>
#include <loomwork/runtime/intake.hpp>

namespace loomwork::detail {

LOOMWORK_INLINE Intake::Intake(const Workers& workers, std::size_t limit)
    : workers_(workers),
      limit_(static_cast<std::int64_t>(std::min<std::size_t>(limit, std::numeric_limits<std::int32_t>::max()))) {}

LOOMWORK_INLINE Intake::Outcome Intake::add(const Graph& graph, FrameRef& inputs, OnEnd& on_end, WhenFull when_full) {
  std::unique_lock lock{mutex_};
  if (room_ <= 0 && !find_room(lock, when_full)) [[unlikely]]
    return Outcome::refused;
  const bool was_empty = newest_ == nullptr;
  if (was_empty || newest_->requests.size() == batch_size) add_batch();
  Batch& batch = *newest_;
  if (batch.requests.empty() || batch.requests.back().graph != &graph) graph.retain();
  const auto entries = inputs.edit_all();
  for (Entry& entry : entries) batch.inputs.emplace_back(std::move(entry.name), std::move(entry.value));
  batch.requests.emplace_back(&graph, std::move(on_end), entries.size());
  --room_;
  ++queued_;
  if (!was_empty) return Outcome::added;
  has_requests_ = true;
  return Outcome::added_first;
}

LOOMWORK_INLINE bool Intake::admit(WhenFull when_full) {
  std::unique_lock lock{mutex_};
  if (room_ <= 0 && !find_room(lock, when_full)) return false;
  --room_;
  return true;
}

/// Workers do not report each instance that ends, which would cost them a shared write; so this also looks by itself.
LOOMWORK_INLINE bool Intake::find_room(std::unique_lock<std::mutex>& lock, WhenFull when_full) {
  constexpr std::chrono::milliseconds longest_pause{32};
  for (std::chrono::milliseconds pause{1};; pause = std::min(2 * pause, longest_pause)) {
    if (closed_) throw EngineStopped{"the engine is stopping, and starts no more instances"};
    const std::int64_t behind = arrears ? queued_ + arrears() - least_arrears : 0;
    room_ = std::min(limit_ - std::max(count_active(), behind),
                     1 + (limit_ / 64));  // Counted again soon: others start instances too.
    if (room_ > 0) return true;
    if (when_full == WhenFull::refuse) return false;
    ++held_back_;
    changed_.wait_for(lock, pause);
    if (--held_back_ == 0 && closed_) changed_.notify_all();
  }
}

LOOMWORK_INLINE std::int64_t Intake::count_active() const noexcept {
  std::int64_t count = queued_;
  for (const Worker& worker : workers_) count += worker.active.load(std::memory_order_relaxed);
  return count;
}

LOOMWORK_INLINE std::size_t Intake::active() {
  const std::lock_guard lock{mutex_};
  return static_cast<std::size_t>(std::max<std::int64_t>(count_active(), 0));
}

LOOMWORK_INLINE void Intake::add_batch() {
  if (spare_ == nullptr) {
    spare_ = batches_.emplace_back(std::make_unique<Batch>()).get();
    spare_->requests.reserve(batch_size);
    spare_->inputs.reserve(batch_size);
  }
  Batch* const batch = spare_;
  spare_ = std::exchange(batch->next, nullptr);
  (newest_ != nullptr ? newest_->next : oldest_) = batch;
  if (newest_ != nullptr) prefetch(*batch, batch_size);  // They come in bulk.
  newest_ = batch;
}

LOOMWORK_INLINE void Intake::prefetch(const Batch& batch, std::size_t requests) noexcept {
  prefetch_for_writing(batch.requests.data(), requests * sizeof(Request));
  prefetch_for_writing(batch.inputs.data(), requests * sizeof(Binding));
}

LOOMWORK_INLINE Intake::Batch* Intake::take(Worker& worker) {
  if (!has_requests()) return nullptr;
  std::unique_lock lock{mutex_};
  Batch* const batch = oldest_;
  if (batch == nullptr) return nullptr;
  oldest_ = batch->next;
  if (oldest_ == nullptr) {
    newest_ = nullptr;
    has_requests_ = false;
  }
  const std::int64_t count = std::ssize(batch->requests);
  worker.count_active(count);
  const bool runs_low = queued_ >= limit_ / 4 && queued_ - count < limit_ / 4;
  queued_ -= count;
  lock.unlock();
  prefetch(*batch, batch->requests.size());
  if (runs_low) offer_room();
  return batch;
}

LOOMWORK_INLINE void Intake::recycle(Batch& batch) {
  const Graph* previous = nullptr;
  for (const Request& request : batch.requests) {
    if (std::exchange(previous, request.graph) != request.graph) request.graph->release();
  }
  batch.requests.clear();
  batch.inputs.clear();
  const std::lock_guard lock{mutex_};
  batch.next = std::exchange(spare_, &batch);
}

LOOMWORK_INLINE void Intake::offer_room() {
  if (held_back_.load(std::memory_order_relaxed) > 0) changed_.notify_all();
}

LOOMWORK_INLINE void Intake::close() {
  std::unique_lock lock{mutex_};
  closed_ = true;
  room_ = 0;
  changed_.notify_all();
  changed_.wait(lock, [&] { return held_back_ == 0; });
}

}  // namespace loomwork::detail
