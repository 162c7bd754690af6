#pragma once

#include <loomwork/support/slab_heap.hpp>
#include <new>
#include <utility>

namespace loomwork::detail {

LOOMWORK_INLINE SlabHeap::Orphans& SlabHeap::orphans() noexcept {
  static constinit Orphans orphans;
  return orphans;
}

LOOMWORK_INLINE SlabHeap& SlabHeap::adopt() {
  const std::lock_guard lock{orphans().mutex};
  SlabHeap*& first = orphans().first;
  return first != nullptr ? *std::exchange(first, first->next_orphan_) : *new SlabHeap;
}

LOOMWORK_INLINE void SlabHeap::orphan() noexcept {
  const std::lock_guard lock{orphans().mutex};
  next_orphan_ = std::exchange(orphans().first, this);
}

LOOMWORK_INLINE SlabHeap::Blocks SlabHeap::take(std::size_t size_class, bool in_bulk) {
  const std::lock_guard lock{mutex_};
  if (with_room_[size_class] == nullptr) with_room_[size_class] = cut_slab(size_class);
  Slab& slab = *with_room_[size_class];
  if (!in_bulk && slab.free.count > 1) {
    --slab.free.count;
    return {std::exchange(slab.free.first, slab.free.first->next), 1};
  }
  unlink(slab);
  return std::exchange(slab.free, {});
}

LOOMWORK_INLINE SlabHeap::Slab* SlabHeap::cut_slab(std::size_t size_class) {
  const std::size_t block_bytes = size_class * grain;
  Blocks blocks{nullptr, (slab_bytes - sizeof(Slab)) / block_bytes};
  auto* const memory = static_cast<std::byte*>(::operator new(slab_bytes, std::align_val_t{slab_alignment}));
  for (std::size_t i = blocks.count; i > 0; --i)
    blocks.first = ::new (memory + sizeof(Slab) + ((i - 1) * block_bytes)) FreeBlock{blocks.first};
  return ::new (memory) Slab{this, size_class, blocks.count, blocks, nullptr, nullptr};
}

LOOMWORK_INLINE void SlabHeap::give_back(void* block) noexcept {
  Slab& slab = slab_of(block);
  SlabHeap& heap = *slab.owner;
  const std::lock_guard lock{heap.mutex_};
  slab.free.first = ::new (block) FreeBlock{slab.free.first};
  if (++slab.free.count == 1) {
    slab.previous = nullptr;
    slab.next = std::exchange(heap.with_room_[slab.size_class], &slab);
    if (slab.next != nullptr) slab.next->previous = &slab;
  } else if (slab.free.count == slab.capacity) {
    heap.unlink(slab);
    ::operator delete(&slab, std::align_val_t{slab_alignment});
  }
}

LOOMWORK_INLINE void SlabHeap::unlink(Slab& slab) noexcept {
  (slab.previous != nullptr ? slab.previous->next : with_room_[slab.size_class]) = slab.next;
  if (slab.next != nullptr) slab.next->previous = slab.previous;
}

}  // namespace loomwork::detail
