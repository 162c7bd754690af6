// Where the facts of many instances gather while the store is busy with those before them.
#pragma once

#include <atomic>
#include <loomwork/journal/log.hpp>
#include <loomwork/support/lock_soon.hpp>
#include <vector>

namespace loomwork::detail::journal {

class Author;

/// An author that is to be handed to the Listener, and the memory that its next turn will touch. With thousands in
/// flight that has left the cache by then, and fetching it ahead halves the cost of a step.
struct Enlisted {
  Author* author;
  std::array<const void*, 6> memory;
};

/// An instance, as group commit sees it. Only its own calls change its public members, so it may read them between
/// those.
class Author : Pinned {
 public:
  /// These two keep it alive until it is handed to the Listener. The second comes in a call of its own.
  virtual void retain() noexcept = 0;
  [[nodiscard]] virtual Enlisted enlist() noexcept = 0;

  Position dirty_since = 0;        // The oldest entry with a fact of its own that no record covers; or 0.
  std::atomic<Position> last = 0;  // The newest entry with anything of its own.
  Position enlisted_in = 0;        // The newest after which it is to be told.
  std::size_t record_size = 0;
  std::atomic<bool> has_children = false;  // They may be busy while it is quiet.

 protected:
  Author() = default;
  ~Author() = default;

 private:
  friend class Batches;
  static constexpr std::size_t homeless = ~std::size_t{0};

  std::size_t home_ = homeless;  // The desk that has its records, in order, and whose mutex guards what follows.
  Author* older_ = nullptr;
  Author* newer_ = nullptr;
  std::uint64_t logged_when_dirtied_ = 0;
};

enum class Haste : std::uint8_t {
  none,    // It goes with the next batch or tick.
  told,    // And the author is told when it has.
  urgent,  // It goes at once.
};

/// What one desk has taken in for one batch.
struct Sheaf {
  std::string frames;      // Groups that are compressed already,
  std::size_t framed = 0;  // from this many bytes,
  std::string groups;      // and the rest.
  std::vector<Enlisted> authors;
  std::size_t other_bytes = 0;
  std::vector<Filing> filings;
  RecordArena records;
  Changes to_seal;
  Changes sealed;
  std::vector<Store::Range> erased;
  bool must_write = false;  // The batch's records must reach the map in the same commit.

  bool has_facts = false;

  [[nodiscard]] bool is_empty() const noexcept {
    return !has_facts && filings.empty() && to_seal.empty() && sealed.empty() && erased.empty() && !must_write;
  }
};

struct Batch {
  Position position = 0;
  Position mark = 0;       // Once its records are in the map, no older entry is needed.
  bool is_urgent = false;  // Someone waits for it. Otherwise it goes with the next tick.
  std::vector<Sheaf> sheaves;
};

/// The batch that is filling, and the authors that are dirty. Each worker has a desk of its own, so that they do not
/// take turns at one lock; a batch is closed at all desks at once, so what comes later is never in an earlier one.
/// Threads: call from any; but no two calls of `close` may overlap.
class Batches : Pinned {
 public:
  struct Receipt {
    Position position;
    bool is_news = false;  // It made the batch urgent.
    bool is_full = false;
  };

  /// `on_urgent` is called, under a lock, when a batch becomes so.
  Batches(Position first, Callback<void()> on_urgent) : position_(first), on_urgent_(std::move(on_urgent)) {}
  ~Batches() = default;

  Receipt add_facts(std::size_t worker, Author& author, Account& account, std::string_view facts, Haste haste) {
    if (author.home_ == Author::homeless) author.home_ = worker % desks_.size();
    Desk& desk = desks_[author.dirty_since == 0 ? author.home_ : worker % desks_.size()];
    const auto lock = lock_soon(desk.mutex);
    if (desk.groups.empty()) begin_run(desk.groups, desk.last_id);
    append_group(desk.groups, desk.last_id, account.id, account.groups++, facts);
    desk.sheaf.has_facts = true;
    if (desk.groups.size() >= frame_size) compress(desk);
    account.summary.position = position();
    if (author.dirty_since == 0) make_dirty(desk, author);
    return finish(desk.sheaf, author, account.annex, haste);
  }
  Receipt add_record(std::size_t worker, Author& author, Annex& annex, Filing filing, Haste haste, bool must_write) {
    if (author.home_ == Author::homeless) author.home_ = worker % desks_.size();
    const std::string record = std::exchange(filing.record, {});
    Desk& desk = desks_[author.home_];
    const auto lock = lock_soon(desk.mutex);
    make_clean(desk, author);
    Sheaf& sheaf = desk.sheaf;
    sheaf.other_bytes += author.record_size = record.size();
    filing.moved_record = sheaf.records.keep(record);
    sheaf.filings.push_back(std::move(filing));
    sheaf.must_write = sheaf.must_write || must_write;
    return finish(sheaf, author, annex, haste);
  }
  Receipt add_changes(Changes to_seal, Changes sealed, std::vector<Store::Range> erased, bool must_write) {
    const std::lock_guard lock{desks_[0].mutex};
    Sheaf& sheaf = desks_[0].sheaf;
    std::ranges::move(to_seal, std::back_inserter(sheaf.to_seal));
    std::ranges::move(sealed, std::back_inserter(sheaf.sealed));
    std::ranges::move(erased, std::back_inserter(sheaf.erased));
    sheaf.must_write = sheaf.must_write || must_write;
    return {position()};
  }
  /// For an author that is going with no snapshot: the log keeps its facts until the next recovery.
  void abandon(Author& author) {
    if (author.dirty_since == 0) return;
    Desk& desk = desks_[author.home_];
    const std::lock_guard lock{desk.mutex};
    desk.abandoned_since = std::min(desk.abandoned_since, author.dirty_since);
    make_clean(desk, author);
  }

  /// Of the batch that is filling.
  [[nodiscard]] Position position() const noexcept { return position_.load(); }
  [[nodiscard]] Position last_urgent() const noexcept { return last_urgent_.load(); }

  [[nodiscard]] std::int64_t dirty_count() const noexcept {
    std::int64_t count = 0;
    for (const Desk& desk : desks_) count += desk.dirty.load(std::memory_order_relaxed);
    return count;
  }

  struct Survey {
    bool is_empty = true;
    bool has_facts = false;
    bool has_dirty = false;
    Position abandoned_since = ~Position{0};
  };
  [[nodiscard]] Survey survey() {
    Survey all;
    for (Desk& desk : desks_) {
      const std::lock_guard lock{desk.mutex};
      all = {all.is_empty && desk.sheaf.is_empty(), all.has_facts || desk.sheaf.has_facts,
             all.has_dirty || desk.oldest != nullptr, std::min(all.abandoned_since, desk.abandoned_since)};
    }
    return all;
  }

  [[nodiscard]] Batch close() {
    std::array<std::unique_lock<std::mutex>, desk_count> locks;
    std::ranges::transform(desks_, locks.begin(), [](Desk& desk) { return lock_soon(desk.mutex); });
    Batch batch{position(), position(), last_urgent() == position(), {}};
    for (Desk& desk : desks_) {
      batch.mark =
          std::min({batch.mark, desk.abandoned_since, desk.oldest != nullptr ? desk.oldest->dirty_since : batch.mark});
      if (desk.sheaf.is_empty()) continue;
      Sheaf& closed = batch.sheaves.emplace_back(std::exchange(desk.sheaf, {}));
      closed.groups = desk.groups.view();
      desk.groups.clear();
      desk.sheaf.authors.reserve(closed.authors.size() * 3 / 2);
      desk.sheaf.filings.reserve(closed.filings.size() * 3 / 2);
      logged_ += closed.framed + closed.groups.size();
    }
    ++position_;
    return batch;
  }

  /// One huge batch would leave the workers idle while it is written, and the store idle while they work. So a desk is
  /// full at what a store takes, at 250 MB a second, in the time of the quickest recent commit.
  void note_commit_time(Duration time) noexcept {
    quickest_ = std::min(time, quickest_ + (quickest_ / 256));
    const std::size_t limit =
        std::clamp(static_cast<std::size_t>(quickest_.count()) / 4, least_limit, std::size_t{8} << 20U);
    if (limit != most_bytes_) most_bytes_ = limit;
  }

  /// The newest positions that were durable some time ago.
  struct Ages {
    Position quiet;    // An author with nothing later is idle, or in a long step.
    Position old;      // One that has been dirty since then is busy, and holds the log back;
    Position ancient;  // and since then, for too long, however large its snapshot is.
  };
  /// The authors that should take a snapshot, each retained.
  [[nodiscard]] std::vector<Author*> overdue(Ages ages) {
    std::vector<Author*> found;
    for (Desk& desk : desks_) {
      const std::lock_guard lock{desk.mutex};
      for (Author* each = desk.oldest; each != nullptr && each->dirty_since <= ages.quiet; each = each->newer_) {
        const bool is_worth_it = each->record_size <= logged_ - each->logged_when_dirtied_;
        if ((each->last > ages.quiet || each->has_children) &&
            each->dirty_since > (is_worth_it ? ages.old : ages.ancient))
          continue;
        each->retain();
        found.push_back(each);
      }
    }
    return found;
  }

 private:
  static constexpr std::size_t desk_count = 16;
  static constexpr std::size_t frame_size = std::size_t{60} << 10U;
  static constexpr std::size_t least_limit = std::size_t{1} << 20U;

  struct alignas(cache_line) Desk {
    std::mutex mutex;  // Guards what follows.
    Writer groups;
    InstanceId last_id;
    Sheaf sheaf;
    Sealer seal;
    Author* oldest = nullptr;  // Of the dirty authors whose home it is.
    Author* newest = nullptr;
    Position abandoned_since = ~Position{0};
    std::atomic<std::int64_t> dirty{0};  // Any thread may read it.
  };

  /// The worker does this while the bytes are in its cache, and leaves the committer free to wait for the disk.
  static void compress(Desk& desk) {
    desk.sheaf.frames.append(desk.seal(desk.groups.view()), 1);
    desk.sheaf.framed += desk.groups.size();
    if (desk.groups.size() > 2 * frame_size) desk.groups = {};
    desk.groups.clear();
  }

  void make_dirty(Desk& desk, Author& author) const noexcept {
    desk.dirty.store(desk.dirty.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    author.dirty_since = position();
    author.logged_when_dirtied_ = logged_;
    author.newer_ = nullptr;
    author.older_ = std::exchange(desk.newest, &author);
    (author.older_ != nullptr ? author.older_->newer_ : desk.oldest) = &author;
  }
  static void make_clean(Desk& desk, Author& author) noexcept {
    if (std::exchange(author.dirty_since, 0) == 0) return;
    desk.dirty.store(desk.dirty.load(std::memory_order_relaxed) - 1, std::memory_order_relaxed);
    (author.older_ != nullptr ? author.older_->newer_ : desk.oldest) = author.newer_;
    (author.newer_ != nullptr ? author.newer_->older_ : desk.newest) = author.older_;
  }

  Receipt finish(Sheaf& sheaf, Author& author, Annex& annex, Haste haste) {
    for (Store::Change& change : annex.unsent) {
      sheaf.other_bytes += change.value ? change.value->size() : 0;
      sheaf.to_seal.push_back(std::move(change));
    }
    annex.unsent.clear();
    const Position now = position();
    author.last.store(now, std::memory_order_relaxed);
    if (haste != Haste::none && std::exchange(author.enlisted_in, now) != now) sheaf.authors.push_back(author.enlist());
    const bool is_news = haste == Haste::urgent && last_urgent() != now && last_urgent_.exchange(now) != now;
    if (is_news) on_urgent_();
    return {now, is_news, sheaf.framed + sheaf.other_bytes > most_bytes_};
  }

  std::array<Desk, desk_count> desks_;
  // These two change only under every desk's mutex.
  std::atomic<Position> position_;
  std::uint64_t logged_ = 0;  // Bytes of facts.
  std::atomic<Position> last_urgent_{0};
  std::atomic<std::size_t> most_bytes_{least_limit};
  Callback<void()> on_urgent_;
  alignas(cache_line) Duration quickest_ = std::chrono::milliseconds{100};
};

}  // namespace loomwork::detail::journal
