// The stored instances that are in memory, by id. While one is here, its record in the store may be out of date.
#pragma once

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <loomwork/runtime/durability.hpp>
#include <loomwork/support/lock_soon.hpp>
#include <mutex>
#include <ranges>
#include <span>

namespace loomwork::detail::durable {

/// Threads: call from any.
class Residents : Pinned {
 public:
  Residents() = default;
  ~Residents() = default;

  /// A family comes as a whole, its root last, so that whoever finds the root finds all. One that has been here before
  /// gets its `on_end` back.
  void add(std::span<Actor* const> family) {
    for (Actor* actor : std::views::reverse(family)) {
      const InstanceId id = actor->ledger().id;
      Page& page = page_of(id);
      const auto lock = lock_soon(page.mutex);
      page.actors.emplace(id, share(*actor));
      if (page.on_ends.empty()) continue;
      if (const auto found = page.on_ends.find(id); found != page.on_ends.end()) {
        actor->on_end = std::move(found->second);
        page.on_ends.erase(found);
      }
    }
  }
  /// The caller keeps it alive.
  void remove(Actor& actor) {
    Page& page = page_of(actor.ledger().id);
    const auto lock = lock_soon(page.mutex);
    const auto found = page.actors.find(actor.ledger().id);
    if (found != page.actors.end() && found->second.get() == &actor) page.actors.erase(found);
  }
  enum class Eviction : std::uint8_t { done, pinned, has_mail };
  /// The caller has the turn of each.
  [[nodiscard]] Eviction evict(std::span<const ActorRef> family) {
    std::array<bool, page_count> is_needed{};
    for (const ActorRef& actor : family) is_needed[number_of(actor->ledger().id)] = true;
    std::array<std::unique_lock<std::mutex>, page_count> locks;
    for (std::size_t i = 0; i < page_count; ++i) {
      if (is_needed[i]) locks[i] = std::unique_lock{pages_[i].mutex};
    }
    if (std::ranges::any_of(family, [](const ActorRef& actor) { return actor->ledger().pins > 0; }))
      return Eviction::pinned;
    // Whoever had a pin until just now has posted first.
    if (std::ranges::any_of(family, [](const ActorRef& actor) { return actor->mailbox.has_letters(); }))
      return Eviction::has_mail;
    for (const ActorRef& actor : family) {
      Page& page = page_of(actor->ledger().id);
      page.actors.erase(actor->ledger().id);
      if (actor->on_end) page.on_ends.emplace(actor->ledger().id, std::exchange(actor->on_end, {}));
    }
    return Eviction::done;
  }

  [[nodiscard]] ActorRef find(InstanceId id, bool pins) {
    Page& page = page_of(id);
    const auto lock = lock_soon(page.mutex);
    const auto found = page.actors.find(id);
    if (found == page.actors.end()) return nullptr;
    if (pins) ++found->second->ledger().pins;
    return share(*found->second);
  }
  /// `visit` runs under a lock, and may read only a ledger's atomics and what never changes.
  void for_each(const auto& visit) {
    for (Page& page : pages_) {
      const std::lock_guard lock{page.mutex};
      for (const auto& [id, actor] : page.actors) visit(*actor);
    }
  }
  [[nodiscard]] std::size_t size() {
    std::size_t count = 0;
    for (Page& page : pages_) {
      const std::lock_guard lock{page.mutex};
      count += page.actors.size();
    }
    return count;
  }

  void clear() {
    for (Page& page : pages_) {
      std::unique_lock lock{page.mutex};
      const auto actors = std::exchange(page.actors, {});
      const auto on_ends = std::exchange(page.on_ends, {});
      lock.unlock();  // Their values are the user's.
    }
  }

 private:
  static constexpr std::size_t page_count = 32;

  template <class T>
  using ById = boost::unordered_flat_map<InstanceId, T, std::hash<InstanceId>>;
  struct alignas(cache_line) Page {
    std::mutex mutex;  // Guards what follows, and each rise of a ledger's pins from zero.
    ById<ActorRef> actors;
    ById<OnEnd> on_ends;  // Of instances that have left.
  };

  /// Neighbours start and end together, on one thread, and so find their page in its cache.
  static std::size_t number_of(InstanceId id) noexcept { return id.serial / 128 % page_count; }
  Page& page_of(InstanceId id) noexcept { return pages_[number_of(id)]; }

  std::array<Page, page_count> pages_;
};

}  // namespace loomwork::detail::durable
