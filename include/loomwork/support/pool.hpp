// Per-thread free lists for small blocks, so that a steady stream of instances never reaches the heap.
// Any thread may free a block, also after its engine is gone.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <loomwork/support/config.hpp>
#include <loomwork/support/slab_heap.hpp>
#include <new>
#include <vector>

namespace loomwork::detail {

/// A block is aligned for any type of its size whose alignment is not extended.
class Pool {
 public:
  [[nodiscard]] LOOMWORK_HOT static void* allocate(std::size_t bytes) {
    if (!is_pooled(bytes)) return ::operator new(bytes);
    Shelf& shelf = cache().shelves[class_of(bytes)];
    FreeBlock* const block = shelf.top;
    if (block == nullptr) [[unlikely]]
      return restock(class_of(bytes));
    shelf.top = block->next;
    ++shelf.room;
    return block;
  }

  LOOMWORK_HOT static void free(void* block, std::size_t bytes) noexcept {
    if (!is_pooled(bytes)) {
      ::operator delete(block);
      return;
    }
    Shelf& shelf = cache().shelves[class_of(bytes)];
    if (shelf.room == 0 || SlabHeap::owner_of(block) != cache().heap) [[unlikely]] {
      give_back(block);
      return;
    }
    --shelf.room;
    shelf.top = ::new (block) FreeBlock{shelf.top};
  }

 private:
  struct Shelf {
    FreeBlock* top;
    std::size_t room;
  };
  struct Cache {
    SlabHeap* heap;
    bool is_closed;
    std::array<Shelf, SlabHeap::size_classes> shelves;
  };
  struct Lease;

  static constexpr std::size_t bytes_per_shelf = std::size_t{256} * 1024;

  static constexpr bool is_pooled(std::size_t bytes) {
    return bytes - 1 < (SlabHeap::size_classes - 1) * SlabHeap::grain;
  }
  static constexpr std::size_t class_of(std::size_t bytes) { return (bytes + SlabHeap::grain - 1) / SlabHeap::grain; }

  LOOMWORK_HOT static Cache& cache() noexcept {
    static constinit thread_local Cache cache{};
    return cache;
  }
  static void* restock(std::size_t size_class);
  static void give_back(void* block) noexcept;
};

/// Base of types that `new` takes from the pool.
struct Pooled {
  LOOMWORK_HOT static void* operator new(std::size_t bytes) {
    return Pool::allocate(bytes);
  }  // NOLINT(*-new-delete-*): pairs with the sized delete
  LOOMWORK_HOT static void operator delete(void* memory, std::size_t bytes) noexcept { Pool::free(memory, bytes); }
  static void* operator new(std::size_t bytes, std::align_val_t to) { return ::operator new(bytes, to); }
  static void operator delete(void* memory, std::align_val_t to) noexcept { ::operator delete(memory, to); }
};

/// The deleter for what is seldom there, so that its owner's destructor is one test.
struct DeleteAside {
  template <class T>
  LOOMWORK_COLD void operator()(T* object) const noexcept {
    delete object;
  }
};

template <class T>
struct PoolAllocator {
  using value_type = T;
  PoolAllocator() = default;
  template <class U>
  PoolAllocator(const PoolAllocator<U>& /*other*/) noexcept {}
  T* allocate(std::size_t count) { return static_cast<T*>(Pool::allocate(count * item_size)); }
  void deallocate(T* memory, std::size_t count) noexcept { Pool::free(static_cast<void*>(memory), count * item_size); }
  friend bool operator==(PoolAllocator, PoolAllocator) = default;

 private:
  static constexpr std::size_t item_size = sizeof(std::array<T, 1>);
};

template <class T>
using PoolVector = std::vector<T, PoolAllocator<T>>;

}  // namespace loomwork::detail
