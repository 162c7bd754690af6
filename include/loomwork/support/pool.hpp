// Per-thread free lists for small blocks, so that a steady stream of instances never reaches the heap.
// Each block comes from operator new by itself: any thread may free it, also after its engine is gone.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <loomwork/support/config.hpp>
#include <new>
#include <vector>

namespace loomwork::detail {

class Pool {
 public:
  [[nodiscard]] LOOMWORK_HOT static void* allocate(std::size_t bytes) {
    if (bytes > largest) return ::operator new(bytes);
    Shelf& shelf = shelves()[class_of(bytes)];
    Block* block = shelf.top;
    if (block == nullptr) [[unlikely]] return ::operator new(size_of(class_of(bytes)));
    shelf.top = block->below;
    ++shelf.room;
    return block;
  }

  LOOMWORK_HOT static void free(void* memory, std::size_t bytes) noexcept {
    if (bytes > largest) {
      ::operator delete(memory);
      return;
    }
    Shelf& shelf = shelves()[class_of(bytes)];
    if (shelf.room == 0) [[unlikely]] {
      overflow(memory);
      return;
    }
    --shelf.room;
    shelf.top = ::new (memory) Block{shelf.top};
  }

 private:
  struct Block {
    Block* below;
  };
  struct Shelf {
    Block* top;
    std::size_t room;
  };

  // Sizes are 16n + 8, which malloc serves without padding.
  static constexpr std::size_t classes = 48;
  static constexpr std::size_t bytes_per_shelf = std::size_t{128} * 1024;
#ifdef __SANITIZE_ADDRESS__
  static constexpr std::size_t largest = 0;  // A recycled block would hide a use after free.
#else
  static constexpr std::size_t largest = ((classes - 1) * 16) + 8;
#endif
  static constexpr std::size_t class_of(std::size_t bytes) { return (bytes + 7) / 16; }
  static constexpr std::size_t size_of(std::size_t size_class) { return (size_class * 16) + 8; }

  LOOMWORK_HOT static std::array<Shelf, classes>& shelves() noexcept {
    static constinit thread_local std::array<Shelf, classes> shelves{};
    return shelves;
  }

  /// Opens the shelves on a thread's first free, and empties and closes them when the thread ends.
  struct Keeper : Pinned {
    Keeper() noexcept {
      for (std::size_t i = 0; i < classes; ++i) shelves()[i].room = bytes_per_shelf / size_of(i);
    }
    ~Keeper() {
      for (Shelf& shelf : shelves()) {
        while (Block* block = shelf.top) {
          shelf.top = block->below;
          ::operator delete(block);
        }
        shelf.room = 0;
      }
    }
  };

  LOOMWORK_COLD static void overflow(void* memory) noexcept {
    static constinit thread_local bool opened = false;
    if (!opened) {
      opened = true;
      static thread_local const Keeper keeper;
    }
    ::operator delete(memory);
  }
};

/// Base of types that `new` takes from the pool.
struct Pooled {
  LOOMWORK_HOT static void* operator new(std::size_t bytes) { return Pool::allocate(bytes); }  // NOLINT(*-new-delete-*): pairs with the sized delete
  LOOMWORK_HOT static void operator delete(void* memory, std::size_t bytes) noexcept { Pool::free(memory, bytes); }
  static void* operator new(std::size_t bytes, std::align_val_t to) { return ::operator new(bytes, to); }
  static void operator delete(void* memory, std::align_val_t to) noexcept { ::operator delete(memory, to); }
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
