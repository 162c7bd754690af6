#pragma once

#include <algorithm>
#include <bit>
#include <loomwork/data/frame.hpp>
#include <memory>
#include <stdexcept>

namespace loomwork::detail {

LOOMWORK_INLINE const Entry* Frame::find_indexed(const Name& name) const noexcept {
  const auto slots = index();
  for (std::size_t at = name.hash();; ++at) {
    const std::uint32_t position = slots[at & (slots.size() - 1)];
    if (position == 0) return nullptr;
    if (name == data()[position - 1].name) return &data()[position - 1];
  }
}

LOOMWORK_INLINE const Entry* Frame::find_by_text(const Name& name) const noexcept {
  const auto all = entries();
  const auto found = std::ranges::find(all, name, &Entry::name);
  return found != all.end() ? &*found : nullptr;
}

LOOMWORK_INLINE void Frame::index_last() noexcept {
  const auto slots = index();
  std::size_t at = entries().back().name.hash();
  while (slots[at & (slots.size() - 1)] != 0) ++at;
  slots[at & (slots.size() - 1)] = size();
}

LOOMWORK_INLINE Frame* FrameRef::allocate(std::size_t count) {
  constexpr std::size_t most = std::size_t{1} << (31 - Frame::order_bits);
  if (count > most) throw std::length_error{"an instance holds at most 67,108,864 variables"};
  const auto order = static_cast<unsigned>(std::bit_width(std::max<std::size_t>(count, 2) - 1));
  auto* frame = ::new (Pool::allocate(Frame::bytes_for(order))) Frame{order};
  if (order > Frame::scanned_order) std::ranges::fill(frame->index(), 0U);
  return frame;
}

LOOMWORK_INLINE FrameRef FrameRef::copy_of(const Frame& frame) {
  FrameRef copy{::new (Pool::allocate(Frame::bytes_for(frame.order()))) Frame{frame.shape_}};
  std::uninitialized_copy_n(frame.data(), frame.size(), copy.frame_->data());
  if (frame.order() > Frame::scanned_order) std::ranges::copy(frame.index(), copy.frame_->index().begin());
  return copy;
}

LOOMWORK_INLINE void FrameRef::make_own() { *this = frame_ != nullptr ? copy_of(*frame_) : with_room(1); }

LOOMWORK_INLINE void FrameRef::grow() {
  FrameRef larger{allocate(std::size_t{frame_->size()} + 1)};
  for (Entry& entry : edit_all()) {
    larger.frame_->append(std::move(entry.name), std::move(entry.value), entry.version, entry.writer);
  }
  *this = std::move(larger);
}

}  // namespace loomwork::detail
