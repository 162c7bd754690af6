// A Chase-Lev deque: its owner pushes and pops at the bottom, and any thread steals from the top.
#pragma once

#include <atomic>
#include <cstdint>
#include <loomwork/support/config.hpp>
#include <memory>
#include <vector>

namespace loomwork::detail {

/// `T` is a word that converts to false when default-constructed, which is how "nothing" is returned.
template <class T>
class StealDeque : Pinned {
 public:
  StealDeque() { add_ring(std::make_unique<Ring>(first_capacity)); }

  /// A hint, unless nobody is pushing.
  [[nodiscard]] LOOMWORK_HOT std::int64_t size() const noexcept { return bottom_.load() - top_.load(); }
  [[nodiscard]] LOOMWORK_HOT bool empty() const noexcept { return size() <= 0; }

  /// Owner only.
  LOOMWORK_HOT void push(T item) {
    const std::int64_t bottom = bottom_.load(std::memory_order_relaxed);
    // Acquire: pairs with a thief's exchange of top_, after which its slot may be written again.
    if (bottom - top_.load(std::memory_order_acquire) > mask_) [[unlikely]]
      grow();
    slots_[bottom & mask_].store(item, std::memory_order_relaxed);
    bottom_.store(bottom + 1,
                  std::memory_order_release);  // Pairs with steal(): publishes the item and what it points to.
  }

  /// Owner only.
  [[nodiscard]] LOOMWORK_HOT T pop() noexcept {
    const std::int64_t last = bottom_.load(std::memory_order_relaxed) - 1;
    if (last < top_.load(std::memory_order_relaxed)) return {};
    const T item = slots_[last & mask_].load(std::memory_order_relaxed);
    // Sequentially consistent, as in steal(): of two who go for one item, at least one sees the other.
    bottom_.store(last);
    std::int64_t top = top_.load();
    if (top < last) [[likely]]
      return item;
    const bool won = top == last && top_.compare_exchange_strong(top, top + 1);
    bottom_.store(last + 1, std::memory_order_release);
    return won ? item : T{};
  }

  /// Returns nothing only if the deque was empty at some moment.
  [[nodiscard]] T steal() noexcept {
    for (std::int64_t top = top_.load(); top < bottom_.load();) {
      const T item = ring_.load(std::memory_order_acquire)->at(top).load(std::memory_order_relaxed);
      if (top_.compare_exchange_strong(top, top + 1)) return item;
    }
    return {};
  }

 private:
  static constexpr std::size_t first_capacity = 128;

  struct Ring {
    explicit Ring(std::size_t capacity) : slots(capacity) {}
    std::atomic<T>& at(std::int64_t index) noexcept {
      return slots[static_cast<std::size_t>(index) & (slots.size() - 1)];
    }
    std::vector<std::atomic<T>> slots;
  };

  void add_ring(std::unique_ptr<Ring> ring) {
    slots_ = ring->slots.data();
    mask_ = static_cast<std::int64_t>(ring->slots.size()) - 1;
    ring_.store(ring.get(), std::memory_order_release);
    rings_.push_back(std::move(ring));
  }

  LOOMWORK_COLD void grow() {
    Ring& old = *rings_.back();
    auto larger = std::make_unique<Ring>(2 * old.slots.size());
    for (std::int64_t i = top_.load(), end = bottom_.load(); i < end; ++i) {
      larger->at(i).store(old.at(i).load(std::memory_order_relaxed), std::memory_order_relaxed);
    }
    add_ring(std::move(larger));
  }

  alignas(cache_line) std::atomic<std::int64_t> top_{0};
  alignas(cache_line) std::atomic<std::int64_t> bottom_{0};
  std::atomic<T>* slots_ = nullptr;  // The owner's short cut to the newest ring.
  std::int64_t mask_ = 0;
  std::atomic<Ring*> ring_{nullptr};
  std::vector<std::unique_ptr<Ring>> rings_;  // A thief may still be reading an old one.
};

}  // namespace loomwork::detail
