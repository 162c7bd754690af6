// The instances that have not ended, so that shutdown and queries can reach them.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <loomwork/runtime/actor.hpp>
#include <mutex>
#include <thread>
#include <vector>

namespace loomwork::detail {

/// Each worker writes to a page of its own, so the lock is next to never contended.
class Roster {
 public:
  LOOMWORK_HOT void add(Actor& actor, std::size_t worker) noexcept {
    actor.roster_page = static_cast<std::uint8_t>(worker % pages_.size());
    Page& page = pages_[actor.roster_page];
    const std::lock_guard lock{page};
    actor.next = std::exchange(page.first, &actor);
    if (actor.next != nullptr) actor.next->previous = &actor;
  }

  LOOMWORK_HOT void remove(Actor& actor) noexcept {
    Page& page = pages_[actor.roster_page];
    const std::lock_guard lock{page};
    (actor.previous != nullptr ? actor.previous->next : page.first) = actor.next;
    if (actor.next != nullptr) actor.next->previous = actor.previous;
  }

  /// `wanted` runs under a lock, and may read only an actor's atomics and what never changes.
  template <class Predicate>
  [[nodiscard]] std::vector<ActorRef> select(const Predicate& wanted) {
    std::vector<ActorRef> found;
    for (Page& page : pages_) {
      const std::lock_guard lock{page};
      for (Actor* actor = page.first; actor != nullptr; actor = actor->next) {
        if (wanted(*actor)) found.push_back(share(*actor));
      }
    }
    return found;
  }

 private:
  // Half the atomic operations of a mutex, twice for each instance.
  struct alignas(cache_line) Page {
    void lock() noexcept {
      while (locked.exchange(true, std::memory_order_acquire)) [[unlikely]]
        std::this_thread::yield();
    }
    void unlock() noexcept { locked.store(false, std::memory_order_release); }

    std::atomic<bool> locked{false};
    Actor* first = nullptr;
  };

  std::array<Page, 64> pages_{};
};

}  // namespace loomwork::detail
