#pragma once

#include <loomwork/runtime/workers.hpp>

namespace loomwork::detail {

LOOMWORK_INLINE bool Workers::try_claim(Worker& worker) noexcept {
  std::uint64_t word = worker.claim.load(std::memory_order_relaxed);
  return (word & claimed) == 0 && worker.claim.compare_exchange_strong(word, word | claimed);
}

LOOMWORK_INLINE Worker& Workers::claim() {
  // The one that this thread had last is in its cache.
  static constinit thread_local struct {
    std::uint64_t seed;
    Worker* worker;
  } last{};
  if (last.seed == seed_ && last.worker != nullptr && try_claim(*last.worker)) [[likely]]
    return *last.worker;
  last = {seed_, nullptr};
  for (Worker& worker : *this) {
    if (try_claim(worker)) return *(last.worker = &worker);
  }
  const std::lock_guard lock{mutex_};
  const auto seed = static_cast<std::uint32_t>((seed_ * (2 * all_.size() + 1)) >> 32U);
  last.worker =
      all_.emplace_back(std::make_unique<Worker>(runtime_, listeners_, all_.size(), newest_.load(), seed)).get();
  last.worker->claim = claimed;
  newest_ = last.worker;
  return *last.worker;
}

LOOMWORK_INLINE void Workers::release(Worker& worker) noexcept {
  std::uint64_t word = worker.claim.load(std::memory_order_relaxed) & ~watched;
  const std::uint64_t released = word - claimed + one_use;
  if (worker.claim.compare_exchange_strong(word, released)) [[likely]]
    return;
  const std::lock_guard lock{mutex_};
  worker.claim = released;
  released_.notify_all();
}

LOOMWORK_INLINE bool Workers::outwait_claims(Deadline deadline) {
  std::unique_lock lock{mutex_};
  for (Worker& worker : *this) {
    std::uint64_t word = worker.claim.load();
    while ((word & claimed) != 0 && !worker.claim.compare_exchange_weak(word, word | watched)) {
    }
    if ((word & claimed) == 0) continue;
    if (!released_.wait_until(lock, deadline, [&] { return worker.claim.load() != (word | watched); })) return false;
  }
  return true;
}

LOOMWORK_INLINE std::optional<std::uint64_t> Workers::quiet_reading() const noexcept {
  std::uint64_t sum = 0;
  for (const Worker& worker : *this) {
    const std::uint64_t word = worker.claim.load();
    if ((word & claimed) != 0) return std::nullopt;
    sum += word;
  }
  return sum;
}

LOOMWORK_INLINE std::uint64_t Workers::progress() const noexcept {
  std::uint64_t sum = 0;
  for (const Worker& worker : *this) sum += worker.ticks.load(std::memory_order_relaxed);
  return sum;
}

}  // namespace loomwork::detail
