// Where the facts of many instances gather while the store is busy with those before them.
#pragma once

#include <deque>
#include <loomwork/journal/log.hpp>
#include <vector>

namespace loomwork::detail::journal {

class Author;

/// An author that is to be handed to the Listener, and the memory that its next turn will touch. With thousands in
/// flight that has left the cache by then, and fetching it ahead halves the cost of a step.
struct Enlisted {
  Author* author;
  std::array<const void*, 6> memory;
};

/// An instance, as group commit sees it. The committer's mutex guards its members; but only its own calls change the
/// three positions, so it may read those at any time between them.
class Author : Pinned {
 public:
  /// These two keep it alive until it is handed to the Listener. The second comes in a call of its own.
  virtual void retain() noexcept = 0;
  [[nodiscard]] virtual Enlisted enlist() noexcept = 0;

  Position dirty_since = 0;  // The oldest entry with a fact of its own that no record covers; or 0.
  Position last = 0;         // The newest entry with anything of its own.
  Position enlisted_in = 0;  // The newest after which it is to be told.
  std::size_t record_size = 0;

 protected:
  Author() = default;
  ~Author() = default;

 private:
  friend class Batches;
  Author* older_ = nullptr;
  Author* newer_ = nullptr;
  std::uint64_t logged_when_dirtied_ = 0;
};

struct Batch {
  Position position = 0;
  Writer entry;
  InstanceId last_id;
  bool has_facts = false;
  Changes to_seal;
  Changes sealed;
  std::vector<Store::Range> erased;
  std::vector<Filing> filings;
  std::vector<Enlisted> authors;
  std::size_t other_bytes = 0;
  bool is_urgent = false;   // Someone waits for it. Otherwise it goes with the next tick.
  bool must_write = false;  // Its records must reach the map in the same commit.
  Position mark = 0;        // Once its records are in the map, no older entry is needed.

  [[nodiscard]] bool is_empty() const noexcept {
    return !has_facts && !is_urgent && to_seal.empty() && sealed.empty() && filings.empty() && authors.empty();
  }
};

/// The batch that is filling, those that are full, and the authors that are dirty, from the oldest. It has no lock.
class Batches : Pinned {
 public:
  /// `writer` is random, and tells this engine's entries from any other's.
  Batches(Position first, std::uint64_t writer) : writer_(writer) { begin(first); }
  ~Batches() = default;

  /// One that has room.
  Batch& filling() {
    if (filling_.entry.size() + filling_.other_bytes > most_bytes_) full_.push_back(close());
    return filling_;
  }
  [[nodiscard]] const Batch& newest() const noexcept { return filling_; }
  [[nodiscard]] bool has_full() const noexcept { return !full_.empty(); }
  [[nodiscard]] Batch take() {
    if (full_.empty()) return close();
    Batch oldest = std::move(full_.front());
    full_.pop_front();
    return oldest;
  }
  /// One huge batch would leave the workers idle while it is written, and the store idle while they work. So a batch is
  /// full at what a store takes, at 250 MB a second, in the time of the quickest recent commit.
  void note_commit_time(Duration time) noexcept {
    quickest_ = std::min(time, quickest_ + (quickest_ / 256));
    most_bytes_ = std::clamp(static_cast<std::size_t>(quickest_.count()) / 4, least_limit, std::size_t{8} << 20U);
  }
  /// So that the next batch need not grow its buffers again.
  void recycle(Batch& done) noexcept {
    constexpr std::size_t kept_bytes = std::size_t{2} << 20U;
    if (done.entry.size() <= kept_bytes) spare_ = std::move(done.entry);
    done.filings.clear();
    if (done.filings.capacity() * sizeof(Filing) <= kept_bytes) spare_filings_ = std::move(done.filings);
    usual_authors_ = done.authors.size();
  }

  void add_facts(Batch& batch, Author& author, InstanceId id, std::uint64_t number, std::string_view facts) {
    append_group(batch.entry, batch.last_id, id, number, facts);
    batch.has_facts = true;
    logged_ += facts.size();
    if (author.dirty_since != 0) return;
    author.dirty_since = batch.position;
    author.logged_when_dirtied_ = logged_;
    author.newer_ = nullptr;
    author.older_ = std::exchange(newest_, &author);
    (author.older_ != nullptr ? author.older_->newer_ : oldest_) = &author;
  }
  void make_clean(Author& author) noexcept {
    if (std::exchange(author.dirty_since, 0) == 0) return;
    (author.older_ != nullptr ? author.older_->newer_ : oldest_) = author.newer_;
    (author.newer_ != nullptr ? author.newer_->older_ : newest_) = author.older_;
  }
  [[nodiscard]] bool has_dirty() const noexcept { return oldest_ != nullptr; }

  /// The newest positions that were durable some time ago.
  struct Ages {
    Position quiet;    // An author with nothing later is idle, or in a long step.
    Position old;      // One that has been dirty since then is busy, and holds the log back;
    Position ancient;  // and since then, for too long, however large its snapshot is.
  };
  /// The authors that should take a snapshot, each retained.
  [[nodiscard]] std::vector<Author*> overdue(Ages ages) {
    std::vector<Author*> found;
    for (Author* each = oldest_; each != nullptr && each->dirty_since <= ages.quiet; each = each->newer_) {
      const bool is_worth_it = each->record_size <= logged_ - each->logged_when_dirtied_;
      if (each->last > ages.quiet && each->dirty_since > (is_worth_it ? ages.old : ages.ancient)) continue;
      each->retain();
      found.push_back(each);
    }
    return found;
  }

 private:
  void begin(Position position) {
    filling_ = {};
    filling_.position = position;
    filling_.entry = std::exchange(spare_, {});
    filling_.entry.clear();
    filling_.filings = std::exchange(spare_filings_, {});
    filling_.authors.reserve(usual_authors_);
    Packer{filling_.entry}(position, writer_);
  }
  Batch close() {
    Batch batch = std::move(filling_);
    batch.mark = oldest_ != nullptr ? oldest_->dirty_since : batch.position;
    begin(batch.position + 1);
    return batch;
  }

  static constexpr std::size_t least_limit = std::size_t{256} << 10U;

  std::uint64_t writer_;
  Duration quickest_ = std::chrono::milliseconds{100};
  std::size_t most_bytes_ = least_limit;
  Batch filling_;
  std::deque<Batch> full_;
  Writer spare_;
  std::vector<Filing> spare_filings_;
  std::size_t usual_authors_ = 0;
  Author* oldest_ = nullptr;
  Author* newest_ = nullptr;
  std::uint64_t logged_ = 0;  // Bytes of facts.
};

}  // namespace loomwork::detail::journal
