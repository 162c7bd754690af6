// The stored instances that are in memory, by id. While one is here, its record in the store may be out of date.
#pragma once

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <loomwork/runtime/durability.hpp>
#include <loomwork/support/lock_soon.hpp>
#include <mutex>
#include <span>

namespace loomwork::detail::durable {

/// Threads: call from any.
class Residents : Pinned {
 public:
  Residents() = default;
  ~Residents() = default;

  /// A family comes as a whole. One that has been here before gets its `on_end` back.
  void add(std::span<Actor* const> family) {
    const auto lock = lock_soon(mutex_);
    for (Actor* actor : family) actors_.emplace(actor->ledger().id, share(*actor));
    if (on_ends_.empty()) return;
    if (const auto found = on_ends_.find(family.front()->ledger().id); found != on_ends_.end()) {
      family.front()->on_end = std::move(found->second);
      on_ends_.erase(found);
    }
  }
  /// The caller keeps it alive.
  void remove(Actor& actor) {
    const auto lock = lock_soon(mutex_);
    const auto found = actors_.find(actor.ledger().id);
    if (found != actors_.end() && found->second.get() == &actor) actors_.erase(found);
  }
  /// The caller has the turn of each. False, with nothing changed, if a handle is on any of them.
  [[nodiscard]] bool evict(std::span<const ActorRef> family) {
    const auto lock = lock_soon(mutex_);
    if (std::ranges::any_of(family, [](const ActorRef& actor) { return actor->ledger().pins > 0; })) return false;
    for (const ActorRef& actor : family) actors_.erase(actor->ledger().id);
    Actor& root = *family.front();
    if (root.on_end) on_ends_.emplace(root.ledger().id, std::exchange(root.on_end, {}));
    return true;
  }

  [[nodiscard]] ActorRef find(InstanceId id, bool pins) {
    const auto lock = lock_soon(mutex_);
    const auto found = actors_.find(id);
    if (found == actors_.end()) return nullptr;
    if (pins) ++found->second->ledger().pins;
    return share(*found->second);
  }
  /// `visit` runs under a lock, and may read only a ledger's atomics and what never changes.
  void for_each(const auto& visit) {
    const auto lock = lock_soon(mutex_);
    for (const auto& [id, actor] : actors_) visit(*actor);
  }
  [[nodiscard]] std::size_t size() {
    const auto lock = lock_soon(mutex_);
    return actors_.size();
  }

  void clear() {
    std::unique_lock lock{mutex_};
    const auto actors = std::exchange(actors_, {});
    const auto on_ends = std::exchange(on_ends_, {});
    lock.unlock();  // Their values are the user's.
  }

 private:
  template <class T>
  using ById = boost::unordered_flat_map<InstanceId, T, std::hash<InstanceId>>;

  std::mutex mutex_;  // Guards what follows, and each rise of a ledger's pins from zero.
  ById<ActorRef> actors_;
  ById<OnEnd> on_ends_;  // Of instances that have left.
};

}  // namespace loomwork::detail::durable
