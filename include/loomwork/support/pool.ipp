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
    for (Shelf& shelf : cache().shelves) {
      while (shelf.top != nullptr) SlabHeap::give_back(std::exchange(shelf.top, shelf.top->next));
    }
    std::exchange(cache().heap, nullptr)->orphan();
    cache().is_closed = true;
  }
};

// A recycled block would hide a use after free. Only this file decides, as a program may be built unlike its library.
#ifdef __SANITIZE_ADDRESS__
inline constexpr bool recycles_blocks = false;
#else
inline constexpr bool recycles_blocks = true;
#endif

LOOMWORK_INLINE void Pool::give_back(void* block) noexcept {
  recycles_blocks ? SlabHeap::give_back(block) : ::operator delete(block);
}

LOOMWORK_INLINE void* Pool::restock(std::size_t size_class) {
  if constexpr (!recycles_blocks) return ::operator new(size_class * SlabHeap::grain);
  if (cache().is_closed) {  // A destructor that runs as the thread ends.
    SlabHeap& heap = SlabHeap::adopt();
    heap.orphan();
    return heap.take(size_class, false).first;
  }
  static thread_local const Lease lease;
  const SlabHeap::Blocks blocks = cache().heap->take(size_class, true);
  Shelf& shelf = cache().shelves[size_class];
  shelf.top = blocks.first->next;
  shelf.room -= blocks.count - 1;
  return blocks.first;
}

}  // namespace loomwork::detail
