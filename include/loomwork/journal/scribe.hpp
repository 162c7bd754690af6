// Turns piles of records into changes to the map. Under load it does so on a thread of its own, while the committer
// waits for the disk.
#pragma once

#include <future>
#include <loomwork/journal/block.hpp>
#include <loomwork/journal/key_table.hpp>
#include <loomwork/journal/unwritten.hpp>

namespace loomwork::detail::journal {

struct Writing {
  std::shared_ptr<const Pile> pile;
  Position through;  // It has every record that came with an entry up to this one,
  Position mark;     // so with it the log may be trimmed to here.
  Changes changes{};
};

/// Threads: use from one.
class Scribe : Pinned {
 public:
  Scribe(Unwritten& unwritten, KeyTable& keys) : unwritten_(unwritten), keys_(keys) {}
  ~Scribe() = default;

  /// What is ready to go with the commit of this entry, from the oldest. If it `must_finish`, that is all.
  [[nodiscard]] std::vector<Writing> collect(Position entry, Position mark, bool must_finish) {
    constexpr std::size_t piles_of_backlog = 4;
    std::vector<Writing> ready;
    if (under_way_.valid() && (must_finish || has_gathered(piles_of_backlog) ||
                               under_way_.wait_for(std::chrono::seconds{0}) != std::future_status::timeout))
      ready.push_back(under_way_.get());
    if (must_finish) ready.push_back(write({unwritten_.cut(), entry, mark}));
    return ready;
  }

  /// After that commit, with what was collected for it.
  void go_on(Position entry, Position mark, std::vector<Writing> done) {
    for (std::size_t i = 0; i < done.size(); ++i) unwritten_.forget_oldest();
    if (under_way_.valid() || !has_gathered(1)) return;
    under_way_ = std::async([this, writing = Writing{unwritten_.cut(), entry, mark}, done = std::move(done)]() mutable {
      done.clear();  // Freeing them is work too.
      return write(std::move(writing));
    });
  }

 private:
  /// Few enough to hold up no commit for long, and enough to fill blocks.
  [[nodiscard]] bool has_gathered(std::size_t piles) const noexcept {
    constexpr std::size_t records = 2048;
    constexpr std::size_t bytes = std::size_t{2} << 20U;
    const Pile& pile = unwritten_.gathering();
    return pile.filings.size() >= piles * records || pile.bytes >= piles * bytes;
  }

  Writing write(Writing writing) {
    write_filings(writing.pile->sorted(), seal_, writing.changes);
    std::vector<KeyEntry> keys;
    for (const Filing& filing : writing.pile->filings) {
      if (filing.key_hash) keys.push_back({*filing.key_hash, filing.id});
    }
    if (!keys.empty()) writing.changes.push_back(keys_.row_for(keys, seal_));
    // In order of key, each page of the map is visited once.
    std::ranges::stable_sort(writing.changes, {}, &Store::Change::key);
    return writing;
  }

  Unwritten& unwritten_;
  KeyTable& keys_;
  Sealer seal_;
  std::future<Writing> under_way_;
};

}  // namespace loomwork::detail::journal
