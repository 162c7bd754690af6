#pragma once

#include <loomwork/support/pool.hpp>
#include <utility>

namespace loomwork::detail {

/// Gives a thread its heap, and takes it back when the thread ends.
struct Pool::Lease : Pinned {
  Lease() {
    cache().heap = &SlabHeap::adopt();
    for (std::size_t i = 1; i < SlabHeap::size_classes; ++i)
      cache().shelves[i].room = bytes_per_shelf / (i * SlabHeap::grain);
  }
  ~Lease() {
    for (Shelf& shelf : cache().shelves) give_back_all(std::exchange(shelf.top, nullptr));
    std::exchange(cache().heap, nullptr)->orphan();
    cache().is_closed = true;
  }

  static void give_back_all(FreeBlock* block) noexcept {
    while (block != nullptr) SlabHeap::give_back(std::exchange(block, block->next));
  }
};

LOOMWORK_INLINE void* Pool::restock(std::size_t size_class) {
  if (cache().is_closed) {  // A destructor that runs as the thread ends.
    SlabHeap& heap = SlabHeap::adopt();
    heap.orphan();
    FreeBlock* const block = heap.take(size_class).first;
    Lease::give_back_all(block->next);
    return block;
  }
  static thread_local const Lease lease;
  const SlabHeap::Blocks blocks = cache().heap->take(size_class);
  Shelf& shelf = cache().shelves[size_class];
  shelf.top = blocks.first->next;
  shelf.room -= blocks.count - 1;
  return blocks.first;
}

}  // namespace loomwork::detail
