// Group commit. One thread takes whatever has gathered, commits it as one log entry, and tells its authors. Ten times a
// second, while there is anything to do, it also asks for snapshots, writes records to the map and trims the log.
#pragma once

#include <chrono>
#include <condition_variable>
#include <loomwork/journal/archive.hpp>
#include <loomwork/journal/batches.hpp>
#include <loomwork/journal/scribe.hpp>
#include <loomwork/journal/tenure.hpp>
#include <thread>

namespace loomwork::detail::journal {

/// Each call comes on the committer's thread with no lock held, but for the first.
class Listener {
 public:
  /// A batch that someone waits for has begun. It comes under a lock, on an author's thread.
  virtual void on_urgent() noexcept = 0;
  /// For some authors of a batch, once it is durable or never will be. The listener takes over the authors' references.
  virtual void on_settled(std::vector<Enlisted> authors) noexcept = 0;
  /// After that, for an urgent one.
  virtual void on_urgent_settled() noexcept = 0;
  virtual void on_written(const Pile& records) noexcept = 0;
  /// Each of `overdue` should take a snapshot. True if it wants another tick.
  virtual bool on_tick(std::vector<Author*> overdue) noexcept = 0;
  virtual void on_failure(const std::string& message) noexcept = 0;

 protected:
  Listener() = default;
  Listener(const Listener&) = default;
  Listener(Listener&&) = default;
  Listener& operator=(const Listener&) = default;
  Listener& operator=(Listener&&) = default;
  ~Listener() = default;
};

/// Threads: call from any.
class Committer : Pinned {
 public:
  using Steady = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds tick{100};

  Committer(Tenure& tenure, Archive& archive, KeyTable& keys, Listener& listener, std::uint64_t writer)
      : tenure_(tenure),
        unwritten_(archive.unwritten),
        listener_(listener),
        durable_(tenure.lease().last),
        scribe_(unwritten_, keys),
        writer_(writer),
        batches_(durable_ + 1, [&listener] { listener.on_urgent(); }),
        last_with_facts_(durable_) {
    batches_.add_changes({}, {}, {}, true);  // What recovery has found is written at once, and its log goes.
  }
  ~Committer() { close(); }

  void start(void (*prepare_thread)()) {
    thread_ = std::thread{[this, prepare_thread] {
      prepare_thread();
      run();
    }};
  }

  /// Logs an instance's facts, with the large values that they name. Returns the position of the entry.
  Position append(std::size_t worker, Author& author, Account& account, std::string_view facts, Haste haste) {
    return follow_up(batches_.add_facts(worker, author, account, facts, haste));
  }
  /// Hands over a snapshot, which covers all of the author's facts.
  Position file(std::size_t worker, Author& author, Annex& annex, Filing filing, Haste haste, bool must_write) {
    return follow_up(batches_.add_record(worker, author, annex, std::move(filing), haste, must_write));
  }
  void abandon(Author& author) { batches_.abandon(author); }

  /// Changes that belong to no instance. They are not urgent unless `await` is called.
  Position submit(Changes to_seal, Changes sealed = {}, std::vector<Store::Range> erased = {}) {
    return follow_up(batches_.add_changes(std::move(to_seal), std::move(sealed), std::move(erased), false));
  }
  void request_tick() {
    const std::lock_guard lock{mutex_};
    listener_wants_tick_ = true;
    if (sleep_ == Sleep::until_roused) work_came_.notify_one();
  }

  /// Counts the authors that were handed to the Listener and have not had their turn yet.
  void count_backlog(std::int64_t change) {
    const std::int64_t before = backlog_.fetch_add(change);
    if (before < ample_backlog || before + change >= ample_backlog) return;
    const std::lock_guard lock{mutex_};
    work_came_.notify_one();
  }

  [[nodiscard]] Position durable() const noexcept { return durable_.load(std::memory_order_acquire); }
  /// Every record that was handed over with an entry up to this one is in the map.
  [[nodiscard]] Position written() const noexcept { return written_.load(std::memory_order_acquire); }
  [[nodiscard]] Position last_urgent() const noexcept { return batches_.last_urgent(); }
  /// It has given up: nothing more will become durable.
  [[nodiscard]] bool is_broken() const noexcept { return is_broken_.load(); }
  /// The instances that cannot leave memory until it has done more: the dirty ones, or those with unwritten records.
  [[nodiscard]] std::int64_t arrears() const noexcept { return std::max(batches_.dirty_count(), unwritten_.count()); }
  [[nodiscard]] std::uint64_t commits() const noexcept { return commits_.load(); }
  [[nodiscard]] std::string failure() {
    const std::lock_guard lock{mutex_};
    return failure_;
  }

  /// False at the deadline, or if it never will be durable.
  [[nodiscard]] bool await(Position position, Steady::time_point deadline) {
    if (durable() >= position) return true;
    std::unique_lock lock{mutex_};
    awaited_ = std::max(awaited_, position);
    work_came_.notify_one();
    progressed_.wait_until(lock, deadline, [&] { return durable() >= position || is_broken_; });
    return durable() >= position;
  }
  [[nodiscard]] Position newest_with_facts() {
    const std::lock_guard lock{mutex_};
    return batches_.survey().has_facts || !full_.empty() ? batches_.position() : last_with_facts_;
  }
  /// Waits until the log no longer has that entry, so that the map has all that it told. Returns where the log begins.
  [[nodiscard]] std::optional<Position> await_trim(Position position, Steady::time_point deadline) {
    std::unique_lock lock{mutex_};
    last_with_facts_ = std::max(last_with_facts_, position);
    work_came_.notify_one();
    progressed_.wait_until(lock, deadline, [&] { return trimmed_below_ > position || is_broken_; });
    return trimmed_below_ > position ? std::optional{trimmed_below_} : std::nullopt;
  }

  /// From now on, a commit that fails twice is not tried again.
  void hurry() {
    const std::lock_guard lock{mutex_};
    is_hurried_ = true;
    work_came_.notify_one();
  }
  /// Commits what is left, and ends the thread.
  void close() {
    {
      const std::lock_guard lock{mutex_};
      is_hurried_ = is_closing_ = true;
      work_came_.notify_one();
    }
    if (thread_.joinable()) thread_.join();
  }

 private:
  /// The thread says how it sleeps before it looks at the desks, so one of the two sees the other.
  Position follow_up(Batches::Receipt receipt) {
    const Sleep sleep = sleep_.load();
    if (!receipt.is_full && (sleep == Sleep::no || (sleep == Sleep::until_tick && !receipt.is_news)))
      return receipt.position;
    {
      const std::lock_guard lock{mutex_};
      if (receipt.is_full && batches_.position() == receipt.position) full_.push_back(batches_.close());
    }
    work_came_.notify_one();
    return receipt.position;
  }

  [[nodiscard]] bool has_urgent() const {
    return !full_.empty() || std::max(batches_.last_urgent(), awaited_) >= batches_.position();
  }
  /// Whether a commit now would write or trim anything.
  [[nodiscard]] bool has_leftovers() {
    const Batches::Survey desks = batches_.survey();
    const bool can_trim =
        !desks.has_dirty && trimmed_below_ <= last_with_facts_ && trimmed_below_ < desks.abandoned_since;
    return !desks.is_empty || (!is_broken_ && (!unwritten_.is_empty() || can_trim));
  }
  [[nodiscard]] bool needs_ticks() {
    return has_leftovers() || (!is_broken_ && (listener_wants_tick_ || batches_.survey().has_dirty));
  }

  void run() {
    std::unique_lock lock{mutex_};
    for (next_tick_ = Steady::now() + tick; !is_closing_ || has_urgent() || has_leftovers();) {
      const bool is_tick = !is_closing_ && Steady::now() >= next_tick_ && needs_ticks();
      if (is_tick) do_tick(lock);
      if (has_urgent() || ((is_tick || is_closing_) && has_leftovers())) {
        let_batch_grow(lock);
        commit_next(lock, is_tick || is_closing_);
      } else if (!is_tick) {
        sleep(lock);
      }
      renew_if_due(lock);
    }
  }

  /// Each commit costs as much processor time as a few hundred steps. While the workers have plenty to do, an earlier
  /// one would take that from them and start nothing sooner.
  void let_batch_grow(std::unique_lock<std::mutex>& lock) {
    constexpr std::chrono::milliseconds longest{5};
    work_came_.wait_for(lock, longest, [&] { return backlog_ < ample_backlog || !full_.empty() || is_hurried_; });
  }

  void do_tick(std::unique_lock<std::mutex>& lock) {
    constexpr std::size_t old_at = 4;
    constexpr std::size_t ancient_at = 50;
    durable_at_ticks_.push_front(durable());
    durable_at_ticks_.resize(ancient_at + 1);
    std::vector<Author*> overdue =
        batches_.overdue({durable_at_ticks_[1], durable_at_ticks_[old_at], durable_at_ticks_[ancient_at]});
    listener_wants_tick_ = false;
    lock.unlock();
    const bool wants_more = listener_.on_tick(std::move(overdue));
    lock.lock();
    listener_wants_tick_ = listener_wants_tick_ || wants_more;
    next_tick_ = Steady::now() + tick;
  }

  void sleep(std::unique_lock<std::mutex>& lock) {
    // The next step's result often follows at once, and waking this thread would add much to its wait.
    constexpr std::chrono::microseconds longest_spin{100};
    if (std::exchange(has_just_committed_, false)) {
      lock.unlock();
      for (const auto end = Steady::now() + longest_spin; last_urgent() < batches_.position() && Steady::now() < end;)
        std::this_thread::yield();
      lock.lock();
      return;
    }
    sleep_ = Sleep::until_roused;
    const bool had_ticks = needs_ticks();
    if (had_ticks) sleep_ = Sleep::until_tick;
    const Steady::time_point until = std::min(had_ticks ? next_tick_ : Steady::time_point::max(), renew_at_);
    if (!has_urgent())
      until == Steady::time_point::max() ? work_came_.wait(lock)
                                         : static_cast<void>(work_came_.wait_until(lock, until));
    sleep_ = Sleep::no;
    if (!had_ticks) next_tick_ = Steady::now() + tick;
  }

  void renew_if_due(std::unique_lock<std::mutex>& lock) {
    const std::optional<Duration> lasts = tenure_.lease().lasts;
    if (!lasts || is_broken_) {
      renew_at_ = Steady::time_point::max();
    } else if (Steady::now() >= renew_at_) {
      renew_at_ = Steady::now() + (*lasts / 3);
      lock.unlock();
      tenure_.renew();
      lock.lock();
    }
  }

  void commit_next(std::unique_lock<std::mutex>& lock, bool writes_all) {
    if (full_.empty()) full_.push_back(batches_.close());
    Batch batch = std::move(full_.front());
    full_.pop_front();
    if (std::ranges::any_of(batch.sheaves, &Sheaf::has_facts))
      last_with_facts_ = std::max(last_with_facts_, batch.position);
    lock.unlock();
    for (Sheaf& sheaf : batch.sheaves) {
      unwritten_.accept(sheaf.filings, std::move(sheaf.records));
      writes_all = writes_all || sheaf.must_write;
    }
    std::vector<Writing> writings =
        is_broken_ ? std::vector<Writing>{} : scribe_.collect(batch.position, batch.mark, writes_all);
    Store::Commit commit = make_commit(batch, writings);
    const Steady::time_point began = Steady::now();
    const bool has_landed = !is_broken_ && persist(std::move(commit));
    const Duration time = Steady::now() - began;
    const bool has_written = has_landed && !writings.empty();
    if (has_written) written_.store(writings.back().through, std::memory_order_release);
    if (has_landed) {
      durable_.store(batch.position, std::memory_order_release);
      ++commits_;
    }
    lock.lock();
    if (has_written) trimmed_below_ = std::max(trimmed_below_, writings.back().mark);
    is_broken_ = !has_landed;
    batches_.note_commit_time(time);
    has_just_committed_ = batch.is_urgent;
    lock.unlock();
    progressed_.notify_all();
    for (Sheaf& sheaf : batch.sheaves) listener_.on_settled(std::move(sheaf.authors));
    if (batch.is_urgent) listener_.on_urgent_settled();
    for (std::size_t i = 0; has_written && i < writings.size(); ++i) listener_.on_written(*writings[i].pile);
    if (has_landed) scribe_.go_on(batch.position, batch.mark, std::move(writings));
    lock.lock();
  }

  Store::Commit make_commit(Batch& batch, std::span<Writing> writings) {
    Store::Commit commit{.shard = home_shard, .trim_below = writings.empty() ? 0 : writings.back().mark};
    std::size_t size = 0;
    for (const Sheaf& sheaf : batch.sheaves) size += sheaf.framed + sheaf.groups.size();
    entry_.clear();
    Packer{entry_}(batch.position, writer_, size);
    for (Sheaf& sheaf : batch.sheaves) {
      entry_.raw(sheaf.groups);
      std::ranges::move(sheaf.erased, std::back_inserter(commit.erased));
      std::ranges::move(sheaf.sealed, std::back_inserter(commit.changes));
      for (Store::Change& change : std::exchange(sheaf.to_seal, {})) {
        if (change.value) change.value = seal_(*change.value);
        commit.changes.push_back(std::move(change));
      }
    }
    commit.entry = {batch.position, seal_(entry_.view())};
    for (const Sheaf& sheaf : batch.sheaves) commit.entry.bytes += sheaf.frames;
    for (Writing& writing : writings) std::ranges::move(writing.changes, std::back_inserter(commit.changes));
    return commit;
  }

  /// False if it gives up.
  bool persist(Store::Commit commit) {
    using namespace std::chrono_literals;
    int hurried_tries = 0;
    for (std::chrono::milliseconds pause = 1ms;; pause = std::min(2 * pause, 500ms)) {
      bool is_final = false;
      const std::exception_ptr error = outcome_of([&] {
        try {
          tenure_.commit(commit);
        } catch (const StoreFenced&) {
          is_final = true;
          throw;
        }
      });
      const std::string message = error ? diagnose({}, error).error.message : "";
      std::unique_lock lock{mutex_};
      const bool is_news = std::exchange(failure_, message) != message;
      if (!error) return true;
      is_final = is_final || (is_hurried_ && ++hurried_tries == 2);
      lock.unlock();
      if (is_news) listener_.on_failure(message);
      if (is_final) return false;
      lock.lock();
      work_came_.wait_for(lock, pause, [&] { return is_hurried_; });
    }
  }

  static constexpr std::int64_t ample_backlog = 8192;
  enum class Sleep : std::uint8_t { no, until_tick, until_roused };

  Tenure& tenure_;
  Unwritten& unwritten_;
  Listener& listener_;
  std::atomic<Position> durable_;
  std::atomic<Position> written_{0};
  std::atomic<Sleep> sleep_{Sleep::no};
  std::atomic<std::uint64_t> commits_{0};
  std::atomic<bool> is_broken_{false};
  alignas(cache_line) std::atomic<std::int64_t> backlog_{0};

  // The thread's own.
  alignas(cache_line) Scribe scribe_;
  const std::uint64_t writer_;  // Random: it tells this engine's entries from any other's.
  Sealer seal_;
  Writer entry_;
  Steady::time_point next_tick_;
  Steady::time_point renew_at_;
  std::deque<Position> durable_at_ticks_;  // From the latest.
  bool has_just_committed_ = false;

  Batches batches_;

  std::mutex mutex_;  // Guards what follows, and the closing of batches.
  std::deque<Batch> full_;
  Position awaited_ = 0;
  Position last_with_facts_;
  Position trimmed_below_ = 0;
  bool listener_wants_tick_ = false;
  bool is_hurried_ = false;
  bool is_closing_ = false;
  std::string failure_;
  std::condition_variable work_came_;
  std::condition_variable progressed_;
  std::thread thread_;
};

}  // namespace loomwork::detail::journal
