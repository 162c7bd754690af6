#pragma once

#include <algorithm>
#include <loomwork/runtime/timers.hpp>

namespace loomwork::detail {

LOOMWORK_INLINE void Timers::check() {
  keeper_.post([this] { set_alarm(); });
}

LOOMWORK_INLINE void Timers::start(Token& token, Base base, Duration due) {
  const auto index = static_cast<std::size_t>(base);
  const std::lock_guard lock{mutex_};
  heaps_[index].emplace_back();
  sift(index, heaps_[index].size() - 1, {due, &token});
  if (due >= alarm_covers_[index]) return;
  alarm_covers_[index] = due;
  check();
}

LOOMWORK_INLINE void Timers::stop(Token& token) {
  const std::lock_guard lock{mutex_};
  const std::uint32_t timer = std::exchange(token.timer, 0);
  if (timer >> place_shift == among_tickets) {
    tickets_[timer & position_mask] = nullptr;
  } else if (timer != 0) {
    erase((timer >> place_shift) - 1, timer & position_mask);
  }
}

LOOMWORK_INLINE std::vector<Timers::Ticket> Timers::take_due() {
  constexpr std::size_t most_from_each = 256;
  std::vector<Ticket> due;
  const std::lock_guard lock{mutex_};
  for (const std::size_t base : {1U, 0U}) {
    const Heap& heap = heaps_[base];
    const Duration now = time_on(base);
    for (std::size_t taken = 0; taken < most_from_each && !heap.empty() && heap.front().due <= now; ++taken) {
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
  return due;
}

LOOMWORK_INLINE Token* Timers::redeem(std::uint32_t ticket) {
  const std::lock_guard lock{mutex_};
  free_tickets_.push_back(ticket);
  Token* const token = tickets_[ticket];
  if (token != nullptr) token->timer = 0;
  return token;
}

LOOMWORK_INLINE bool Timers::has_deadlines() {
  const std::lock_guard lock{mutex_};
  return !heaps_[static_cast<std::size_t>(Base::monotonic)].empty();
}

LOOMWORK_INLINE std::optional<Duration> Timers::time_to_next() {
  const std::lock_guard lock{mutex_};
  return shortest_wait();
}

LOOMWORK_INLINE std::optional<Duration> Timers::shortest_wait() const {
  std::optional<Duration> shortest;
  for (std::size_t base = 0; base < heaps_.size(); ++base) {
    if (heaps_[base].empty()) continue;
    const Duration wait = saturating_add(TimePoint{heaps_[base].front().due}, -time_on(base)).time_since_epoch();
    shortest = std::min(wait, shortest.value_or(wait));
  }
  return shortest;
}

/// Puts `timer` in its place, given a hole at `position`. The heap has four children a node.
LOOMWORK_INLINE void Timers::sift(std::size_t base, std::size_t position, Timer timer) {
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

LOOMWORK_INLINE void Timers::erase(std::size_t base, std::size_t position) {
  const Timer last = heaps_[base].back();
  heaps_[base].pop_back();
  if (position < heaps_[base].size()) sift(base, position, last);
}

LOOMWORK_INLINE void Timers::set_alarm() {
  constexpr Duration longest_sleep = std::chrono::minutes{1};  // So that a jump of the wall clock is noticed.
  std::unique_lock lock{mutex_};
  const std::optional<Duration> wait = shortest_wait();
  for (std::size_t base = 0; base < heaps_.size(); ++base) {
    alarm_covers_[base] = heaps_[base].empty() ? Duration::max() : heaps_[base].front().due;
  }
  lock.unlock();
  if (!wait || (by_hand_ && *wait > Duration::zero())) return;
  alarm_.expires_after(std::clamp(*wait, Duration::zero(), longest_sleep));
  alarm_.async_wait([this](const boost::system::error_code& error) {
    if (error) return;
    on_due_();
    set_alarm();
  });
}

}  // namespace loomwork::detail
