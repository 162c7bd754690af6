#pragma once

#include <algorithm>
#include <loomwork/runtime/timer_queue.hpp>

namespace loomwork::detail {

LOOMWORK_INLINE bool TimerQueue::start(Token& token, TimeBase base, Duration due) {
  const auto index = static_cast<std::size_t>(base);
  const std::lock_guard lock{mutex_};
  heaps_[index].emplace_back();
  sift(index, heaps_[index].size() - 1, {due, &token});
  return std::exchange(covered_[index], std::min(covered_[index], due)) > due;
}

LOOMWORK_INLINE void TimerQueue::stop(Token& token) {
  const std::lock_guard lock{mutex_};
  const std::uint32_t timer = std::exchange(token.timer, 0);
  if (timer >> place_shift == among_tickets) {
    tickets_[timer & position_mask] = nullptr;
  } else if (timer != 0) {
    erase((timer >> place_shift) - 1, timer & position_mask);
  }
}

LOOMWORK_INLINE void TimerQueue::take_due(const Times& now, std::size_t most, std::vector<Ticket>& due) {
  const std::lock_guard lock{mutex_};
  for (const std::size_t base : {1U, 0U}) {
    const Heap& heap = heaps_[base];
    for (std::size_t taken = 0; taken < most && !heap.empty() && heap.front().due <= now[base]; ++taken) {
      Token& token = *heap.front().token;
      erase(base, 0);
      if (free_tickets_.empty()) {
        free_tickets_.push_back(static_cast<std::uint32_t>(tickets_.size()));
        tickets_.emplace_back();
      }
      const std::uint32_t number = free_tickets_.back();
      free_tickets_.pop_back();
      tickets_[number] = &token;
      token.timer = (among_tickets << place_shift) | number;
      due.push_back({share(Actor::of(token)), number});
    }
  }
}

LOOMWORK_INLINE Token* TimerQueue::redeem(std::uint32_t ticket) {
  const std::lock_guard lock{mutex_};
  free_tickets_.push_back(ticket);
  Token* const token = tickets_[ticket];
  if (token != nullptr) token->timer = 0;
  return token;
}

LOOMWORK_INLINE TimerQueue::Soonest TimerQueue::tops() const {
  Soonest found;
  for (std::size_t base = 0; base < heaps_.size(); ++base) {
    if (!heaps_[base].empty()) found[base] = heaps_[base].front().due;
  }
  return found;
}

LOOMWORK_INLINE TimerQueue::Soonest TimerQueue::soonest() {
  const std::lock_guard lock{mutex_};
  return tops();
}

LOOMWORK_INLINE TimerQueue::Soonest TimerQueue::cover() {
  const std::lock_guard lock{mutex_};
  const Soonest found = tops();
  covered_ = {found[0].value_or(Duration::max()), found[1].value_or(Duration::max())};
  return found;
}

/// Puts `timer` in its place, given a hole at `position`. The heap has four children a node.
LOOMWORK_INLINE void TimerQueue::sift(std::size_t base, std::size_t position, Timer timer) {
  Heap& heap = heaps_[base];
  const auto fill = [&](Timer with, std::size_t next_hole) {
    with.token->timer = static_cast<std::uint32_t>(((base + 1) << place_shift) | position);
    heap[std::exchange(position, next_hole)] = with;
  };
  while (position > 0 && timer.due < heap[(position - 1) / 4].due) fill(heap[(position - 1) / 4], (position - 1) / 4);
  for (std::size_t first = (4 * position) + 1; first < heap.size(); first = (4 * position) + 1) {
    const auto children = std::span{heap}.subspan(first, std::min<std::size_t>(4, heap.size() - first));
    const auto soonest = std::ranges::min_element(children, {}, &Timer::due);
    if (timer.due <= soonest->due) break;
    fill(*soonest, first + static_cast<std::size_t>(soonest - children.begin()));
  }
  fill(timer, position);
}

LOOMWORK_INLINE void TimerQueue::erase(std::size_t base, std::size_t position) {
  const Timer last = heaps_[base].back();
  heaps_[base].pop_back();
  if (position < heaps_[base].size()) sift(base, position, last);
}

}  // namespace loomwork::detail
