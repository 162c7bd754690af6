// The memory behind one thread's Pool: slabs that are each cut into blocks of one size.
// A block always goes back to the heap that it came from, so two threads never work in one cache line for long.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <loomwork/support/config.hpp>
#include <mutex>

namespace loomwork::detail {

struct FreeBlock {
  FreeBlock* next;
};

/// Threads: call from any. A slab is freed as soon as all its blocks are back.
class SlabHeap : Pinned {
 public:
  static constexpr std::size_t grain = 8;
  static constexpr std::size_t size_classes = 200;  // A block of class n has n grains.

  struct Blocks {
    FreeBlock* first;
    std::size_t count;
  };

  /// A heap outlives its thread, whose blocks may still be in use, and serves the next thread that needs one.
  [[nodiscard]] static SlabHeap& adopt();
  void orphan() noexcept;

  /// One block, or all that a slab has free.
  [[nodiscard]] Blocks take(std::size_t size_class, bool in_bulk);
  static void give_back(void* block) noexcept;
  [[nodiscard]] LOOMWORK_HOT static SlabHeap* owner_of(void* block) noexcept { return slab_of(block).owner; }

 private:
  static constexpr std::size_t slab_alignment = std::size_t{16} * 1024;
  static constexpr std::size_t slab_bytes =
      slab_alignment - 16;  // Leaves room for malloc's header, so that slabs abut.

  struct alignas(cache_line) Slab {
    SlabHeap* owner;
    std::size_t size_class;
    std::size_t capacity;
    Blocks free;
    Slab* previous;  // Among those of its class that have free blocks.
    Slab* next;
  };
  struct Orphans {
    std::mutex mutex;
    SlabHeap* first = nullptr;
  };

  SlabHeap() = default;
  LOOMWORK_HOT static Slab& slab_of(void* block) noexcept {
    return *std::bit_cast<Slab*>(std::bit_cast<std::uintptr_t>(block) & ~(slab_alignment - 1));
  }
  static Orphans& orphans() noexcept;
  Slab* cut_slab(std::size_t size_class);
  void unlink(Slab& slab) noexcept;

  std::mutex mutex_;  // Guards the lists, and each slab's free blocks and links.
  std::array<Slab*, size_classes> with_room_{};
  SlabHeap* next_orphan_ = nullptr;
};

}  // namespace loomwork::detail
