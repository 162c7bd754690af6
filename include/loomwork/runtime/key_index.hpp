// Instances by workflow name and key: all that have not ended, and the newest that have.
#pragma once

#include <cstddef>
#include <deque>
#include <loomwork/runtime/actor.hpp>
#include <loomwork/support/text.hpp>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace loomwork::detail {

class KeyIndex {
 public:
  explicit KeyIndex(std::size_t kept) : kept_(kept) {}

  /// The instance with this key; or else the one that `create` returns, and true.
  template <class Create>
  std::pair<ActorRef, bool> find_or_add(std::string_view workflow, std::string_view key, const Create& create) {
    std::string name = join(workflow, key);
    const std::lock_guard lock{mutex_};
    if (const auto found = actors_.find(name); found != actors_.end()) return {share(*found->second), false};
    Actor& actor = create();
    actor.note().key = std::move(name);
    actors_.emplace(actor.notes->key, share(actor));
    return {share(actor), true};
  }

  [[nodiscard]] ActorRef find(std::string_view workflow, std::string_view key) {
    const std::lock_guard lock{mutex_};
    const auto found = actors_.find(join(workflow, key));
    return found != actors_.end() ? share(*found->second) : nullptr;
  }

  void note_ended(Actor& actor) {
    ActorRef evicted;  // Destroyed outside the lock, since its values are the user's.
    const std::lock_guard lock{mutex_};
    ended_.push_back(&actor);
    if (ended_.size() <= kept_) return;
    evicted = std::move(actors_.extract(ended_.front()->notes->key).mapped());
    ended_.pop_front();
  }

  void clear() {
    std::unordered_map<std::string_view, ActorRef> evicted;
    const std::lock_guard lock{mutex_};
    ended_.clear();
    evicted.swap(actors_);
  }

  template <class Predicate>
  [[nodiscard]] std::vector<ActorRef> select_ended(const Predicate& wanted) {
    std::vector<ActorRef> found;
    const std::lock_guard lock{mutex_};
    for (Actor* actor : ended_) {
      if (wanted(*actor)) found.push_back(share(*actor));
    }
    return found;
  }

 private:
  static std::string join(std::string_view workflow, std::string_view key) {
    return concat({std::to_string(workflow.size()), ":", workflow, key});
  }

  std::size_t kept_;
  std::mutex mutex_;                                       // Guards what follows.
  std::unordered_map<std::string_view, ActorRef> actors_;  // Each view is of its actor's own key.
  std::deque<Actor*> ended_;
};

}  // namespace loomwork::detail
