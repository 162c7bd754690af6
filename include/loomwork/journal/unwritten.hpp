// The records that are on their way to the map: those that still gather, and piles that are being written.
#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <loomwork/journal/record.hpp>
#include <memory>
#include <mutex>

namespace loomwork::detail::journal {

/// One record for each instance. Once it is cut off it does not change, and any thread may read it.
struct Pile {
  /// In order of id.
  [[nodiscard]] std::vector<const Filing*> sorted() const {
    std::vector<std::pair<InstanceId, std::size_t>> by_id{places.begin(), places.end()};
    std::ranges::sort(by_id);
    std::vector<const Filing*> in_order;
    in_order.reserve(by_id.size());
    for (const auto& [id, place] : by_id) in_order.push_back(&filings[place]);
    return in_order;
  }

  std::vector<Filing> filings;
  std::vector<RecordArena> arenas;
  boost::unordered_flat_map<InstanceId, std::size_t, std::hash<InstanceId>> places;
  std::size_t bytes = 0;
};

/// Threads: the first three calls are for any, and the rest for one.
class Unwritten : Pinned {
 public:
  Unwritten() { piles_.push_front(std::make_shared<Pile>()); }
  ~Unwritten() = default;

  [[nodiscard]] std::optional<std::string> record(InstanceId id) {
    const std::lock_guard lock{mutex_};
    for (const auto& pile : piles_) {
      if (const auto found = pile->places.find(id); found != pile->places.end())
        return std::string{pile->filings[found->second].bytes()};
    }
    return std::nullopt;
  }
  /// An instance's newer record comes before its older.
  void for_each(const auto& visit) {
    const std::lock_guard lock{mutex_};
    for (const auto& pile : piles_) std::ranges::for_each(pile->filings, visit);
  }
  [[nodiscard]] std::int64_t count() const noexcept { return count_.load(); }

  void accept(std::vector<Filing>& filings, RecordArena arena = {}) {
    if (filings.empty()) return;
    const std::lock_guard lock{mutex_};
    Pile& pile = *piles_.front();
    pile.arenas.push_back(std::move(arena));
    for (Filing& filing : filings) {
      pile.bytes += filing.bytes().size();
      const auto [place, is_new] = pile.places.try_emplace(filing.id, pile.filings.size());
      if (is_new) {
        pile.filings.push_back(std::move(filing));
        continue;
      }
      Filing& older = pile.filings[place->second];
      filing.before = older.before;
      filing.key_hash = older.key_hash;
      filing.unused_values.insert(filing.unused_values.end(), older.unused_values.begin(), older.unused_values.end());
      older = std::move(filing);
    }
    recount();
  }
  [[nodiscard]] const Pile& gathering() const noexcept { return *piles_.front(); }
  [[nodiscard]] bool is_empty() const noexcept { return piles_.size() == 1 && gathering().filings.empty(); }

  /// Ends the pile that gathers. Readers see it until `forget_oldest`.
  [[nodiscard]] std::shared_ptr<const Pile> cut() {
    auto next = std::make_shared<Pile>();
    next->places.reserve(gathering().places.size());
    next->filings.reserve(gathering().filings.size() * 3 / 2);
    const std::lock_guard lock{mutex_};
    piles_.push_front(std::move(next));
    return piles_[1];
  }
  void forget_oldest() {
    const std::lock_guard lock{mutex_};
    piles_.pop_back();
    recount();
  }

 private:
  void recount() noexcept {
    std::int64_t count = 0;
    for (const auto& pile : piles_) count += std::ssize(pile->filings);
    count_ = count;
  }

  std::atomic<std::int64_t> count_{0};
  std::mutex mutex_;                         // Guards changes to what follows, and other threads' reading of it.
  std::deque<std::shared_ptr<Pile>> piles_;  // From the newest.
};

}  // namespace loomwork::detail::journal
