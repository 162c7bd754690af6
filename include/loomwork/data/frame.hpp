// A table of variables in one block, and the copy-on-write reference to it that makes a snapshot free.
// A frame with more than one reference never changes, so any thread may read it. The count is not atomic: all
// references to one frame are made and dropped by one thread at a time, in its instance's turn.
#pragma once

#include <cstdint>
#include <loomwork/data/name.hpp>
#include <loomwork/data/value.hpp>
#include <loomwork/support/pool.hpp>
#include <span>
#include <utility>

namespace loomwork::detail {

struct Entry {
  Name name;
  Value value;                // Empty once erased: the entry stays, to keep its version.
  std::uint32_t version = 0;  // Counts the writes.
  std::uint32_t writer = 0;   // The node that wrote last.
};

/// Entries lie in order of first write. Past `scanned` of them, an open-addressed index follows the entries.
class alignas(Entry) Frame : Pinned {
 public:
  [[nodiscard]] std::span<const Entry> entries() const noexcept { return {data(), size()}; }

  [[nodiscard]] LOOMWORK_HOT const Entry* find(const Name& name) const noexcept {
    if (order() > scanned_order) [[unlikely]]
      return find_indexed(name);
    for (const Entry& entry : entries()) {
      if (name.is_identical(entry.name)) return &entry;
    }
    return name.is_near() ? nullptr : find_by_text(name);
  }

  /// Null if the variable is not set.
  [[nodiscard]] LOOMWORK_HOT const Value* value_of(const Name& name) const noexcept {
    const Entry* entry = find(name);
    return entry != nullptr && !entry->value.empty() ? &entry->value : nullptr;
  }

 private:
  friend class FrameRef;
  static constexpr unsigned scanned_order = 3;
  static constexpr unsigned order_bits = 5;

  explicit Frame(unsigned order) noexcept : shape_(order) {}

  [[nodiscard]] unsigned order() const noexcept { return shape_ & ((1U << order_bits) - 1); }
  [[nodiscard]] std::uint32_t size() const noexcept { return shape_ >> order_bits; }
  [[nodiscard]] std::uint32_t capacity() const noexcept { return 1U << order(); }
  [[nodiscard]] Entry* data() const noexcept {
    return static_cast<Entry*>(const_cast<void*>(static_cast<const void*>(this + 1)));  // NOLINT(*-const-cast)
  }
  [[nodiscard]] std::span<std::uint32_t> index() const noexcept {
    return {static_cast<std::uint32_t*>(static_cast<void*>(data() + capacity())), std::size_t{2} * capacity()};
  }
  static constexpr std::size_t bytes_for(unsigned order) noexcept {
    return sizeof(Frame) + ((sizeof(Entry) + (order > scanned_order ? 2 * sizeof(std::uint32_t) : 0)) << order);
  }

  /// Requires room, and a name that is not here yet.
  template <class... Fields>
  LOOMWORK_HOT Entry& append(Fields&&... fields) noexcept {
    auto* entry = ::new (data() + size()) Entry{std::forward<Fields>(fields)...};
    shape_ += 1U << order_bits;
    if (order() > scanned_order) [[unlikely]]
      index_last();
    return *entry;
  }
  [[nodiscard]] const Entry* find_indexed(const Name& name) const noexcept;
  [[nodiscard]] const Entry* find_by_text(const Name& name) const noexcept;
  void index_last() noexcept;

  std::uint32_t references_ = 1;
  std::uint32_t shape_;  // The size, above the logarithm of the capacity.
};

class FrameRef {
 public:
  FrameRef() = default;
  /// An empty frame with room for `count` entries.
  [[nodiscard]] LOOMWORK_HOT static FrameRef with_room(std::size_t count) {
    if (count > 2) return FrameRef{allocate(count)};
    return FrameRef{::new (Pool::allocate(Frame::bytes_for(1))) Frame{1}};
  }

  LOOMWORK_HOT FrameRef(const FrameRef& other) noexcept : frame_(other.frame_) {
    if (frame_ != nullptr) ++frame_->references_;
  }
  LOOMWORK_HOT FrameRef(FrameRef&& other) noexcept : frame_(other.release()) {}
  LOOMWORK_HOT FrameRef& operator=(FrameRef other) noexcept {
    std::swap(frame_, other.frame_);
    return *this;
  }
  LOOMWORK_HOT ~FrameRef() {
    if (frame_ != nullptr && --frame_->references_ == 0) destroy(frame_);
  }

  /// For a holder that keeps the reference in a union.
  [[nodiscard]] Frame* release() noexcept { return std::exchange(frame_, nullptr); }
  [[nodiscard]] static FrameRef adopt(Frame* frame) noexcept { return FrameRef{frame}; }

  explicit operator bool() const noexcept { return frame_ != nullptr; }
  const Frame& operator*() const noexcept { return *frame_; }
  const Frame* operator->() const noexcept { return frame_; }
  [[nodiscard]] const Frame* get() const noexcept { return frame_; }
  [[nodiscard]] bool is_shared() const noexcept { return frame_->references_ > 1; }

  /// A frame with the same values and a count of its own, which another thread may keep.
  [[nodiscard]] static FrameRef copy_of(const Frame& frame);

  /// The entry for `name`, added if it is missing, in a frame that nobody else sees.
  LOOMWORK_HOT Entry& edit(const Name& name) {
    if (frame_ == nullptr || is_shared()) [[unlikely]]
      make_own();
    if (const Entry* found = frame_->find(name))
      return const_cast<Entry&>(*found);  // NOLINT(*-const-cast): the frame is not const
    return add(name);
  }

  /// Requires a frame that is not shared, and a name that is not in it.
  LOOMWORK_HOT Entry& add(const Name& name) {
    if (frame_->size() == frame_->capacity()) [[unlikely]]
      grow();
    return frame_->append(name, Value{});
  }

  /// Requires a frame that is not shared, or none.
  [[nodiscard]] std::span<Entry> edit_all() noexcept {
    return frame_ != nullptr ? std::span{frame_->data(), frame_->size()} : std::span<Entry>{};
  }

 private:
  explicit FrameRef(Frame* frame) noexcept : frame_(frame) {}
  static Frame* allocate(std::size_t count);
  void make_own();
  void grow();

  static void destroy(Frame* frame) noexcept {
    for (Entry& entry : std::span{frame->data(), frame->size()}) entry.~Entry();
    Pool::free(frame, Frame::bytes_for(frame->order()));
  }

  Frame* frame_ = nullptr;
};

}  // namespace loomwork::detail
