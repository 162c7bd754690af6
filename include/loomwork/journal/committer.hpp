// Group commit. One thread takes whatever has gathered, commits it as one log entry, and tells its authors. Ten times a
// second, while there is anything to do, it also asks for snapshots, writes records to the map and trims the log.
#pragma once

#include <chrono>
#include <condition_variable>
#include <loomwork/journal/archive.hpp>
#include <loomwork/journal/batches.hpp>
#include <loomwork/journal/scribe.hpp>
#include <loomwork/journal/tenure.hpp>
#include <loomwork/support/lock_soon.hpp>
#include <thread>

namespace loomwork::detail::journal {

/// Each call comes on the committer's thread with no lock held, but for the first.
class Listener {
 public:
  /// A batch that someone waits for has begun. It comes under the committer's mutex.
  virtual void on_urgent() noexcept = 0;
  /// For every batch, whether it is durable or never will be. The listener takes over the authors' references.
  virtual void on_settled(std::vector<Enlisted> authors, bool was_urgent) noexcept = 0;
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

enum class Haste : std::uint8_t {
  none,    // It goes with the next batch or tick.
  told,    // And the author is told when it has.
  urgent,  // It goes at once.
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
        batches_(durable_ + 1, writer),
        last_with_facts_(durable_) {
    batches_.filling().must_write = true;  // What recovery has found; and the log that it came from goes.
  }
  ~Committer() { close(); }

  void start(void (*name_thread)(const char*)) {
    thread_ = std::thread{[this, name_thread] {
      name_thread("loomwork-commit");
      run();
    }};
  }

  /// Logs an instance's facts, with the large values that they name. Returns the position of the entry.
  Position append(Author& author, Account& account, std::string_view facts, Haste haste) {
    std::unique_lock lock = lock_soon(mutex_);
    Batch& batch = batches_.filling();
    batches_.add_facts(batch, author, account.id, account.groups++, facts);
    account.summary.position = batch.position;
    return finish(lock, batch, author, account.annex, haste);
  }
  /// Hands over a snapshot, which covers all of the author's facts.
  Position file(Author& author, Annex& annex, Filing filing, Haste haste, bool must_write = false) {
    std::unique_lock lock = lock_soon(mutex_);
    Batch& batch = batches_.filling();
    batches_.make_clean(author);
    author.record_size = filing.record.size();
    batch.other_bytes += filing.record.size();
    batch.filings.push_back(std::move(filing));
    batch.must_write = batch.must_write || must_write;
    return finish(lock, batch, author, annex, haste);
  }
  /// For an author that is going with no snapshot: the log keeps its facts until the next recovery.
  void abandon(Author& author) {
    const std::lock_guard lock{mutex_};
    if (author.dirty_since != 0) pinned_mark_ = std::min(pinned_mark_, author.dirty_since);
    batches_.make_clean(author);
  }

  /// Changes that belong to no instance. They are not urgent unless `await` is called.
  Position submit(Changes to_seal, Changes sealed = {}, std::vector<Store::Range> erased = {}) {
    std::unique_lock lock{mutex_};
    Batch& batch = batches_.filling();
    std::ranges::move(to_seal, std::back_inserter(batch.to_seal));
    std::ranges::move(sealed, std::back_inserter(batch.sealed));
    std::ranges::move(erased, std::back_inserter(batch.erased));
    const Position position = batch.position;
    rouse(lock, false);
    return position;
  }
  void request_tick() {
    std::unique_lock lock{mutex_};
    listener_wants_tick_ = true;
    rouse(lock, false);
  }

  [[nodiscard]] Position durable() const noexcept { return durable_.load(std::memory_order_acquire); }
  /// Every record that was handed over with an entry up to this one is in the map.
  [[nodiscard]] Position written() const noexcept { return written_.load(std::memory_order_acquire); }
  [[nodiscard]] Position last_urgent() const noexcept { return last_urgent_.load(); }
  /// It has given up: nothing more will become durable.
  [[nodiscard]] bool is_broken() const noexcept { return is_broken_.load(); }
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
    return batches_.newest().has_facts || batches_.has_full() ? batches_.newest().position : last_with_facts_;
  }
  /// Waits until the log no longer has that entry, so that the map has all that it told. Returns where the log begins.
  [[nodiscard]] std::optional<Position> await_trim(Position position, Steady::time_point deadline) {
    std::unique_lock lock{mutex_};
    last_with_facts_ = std::max(last_with_facts_, position);
    rouse(lock, false);
    if (!lock) lock.lock();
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
  Position finish(std::unique_lock<std::mutex>& lock, Batch& batch, Author& author, Annex& annex, Haste haste) {
    for (Store::Change& change : annex.unsent) {
      batch.other_bytes += change.value ? change.value->size() : 0;
      batch.to_seal.push_back(std::move(change));
    }
    annex.unsent.clear();
    const Position position = author.last = batch.position;
    if (haste != Haste::none && std::exchange(author.enlisted_in, position) != position) {
      batch.authors.push_back(author.enlist());
    }
    const bool is_news = haste == Haste::urgent && !std::exchange(batch.is_urgent, true);
    if (is_news) {
      last_urgent_ = position;
      listener_.on_urgent();
    }
    rouse(lock, is_news);
    return position;
  }
  void rouse(std::unique_lock<std::mutex>& lock, bool is_urgent) {
    if (sleep_ == Sleep::no || (sleep_ == Sleep::until_tick && !is_urgent)) return;
    sleep_ = Sleep::no;
    lock.unlock();
    work_came_.notify_one();
  }

  [[nodiscard]] bool has_urgent() const {
    return batches_.has_full() || batches_.newest().is_urgent || awaited_ >= batches_.newest().position;
  }
  /// Whether a commit now would write or trim anything.
  [[nodiscard]] bool has_leftovers() const {
    const bool can_trim = !batches_.has_dirty() && trimmed_below_ <= last_with_facts_ && trimmed_below_ < pinned_mark_;
    return !batches_.newest().is_empty() || (!is_broken_ && (!unwritten_.is_empty() || can_trim));
  }
  [[nodiscard]] bool needs_ticks() const {
    return has_leftovers() || (!is_broken_ && (batches_.has_dirty() || listener_wants_tick_));
  }

  void run() {
    std::unique_lock lock{mutex_};
    for (next_tick_ = Steady::now() + tick; !is_closing_ || has_urgent() || has_leftovers();) {
      const bool is_tick = !is_closing_ && needs_ticks() && Steady::now() >= next_tick_;
      if (is_tick) do_tick(lock);
      if (has_urgent() || ((is_tick || is_closing_) && has_leftovers())) {
        commit_next(lock, is_tick || is_closing_);
      } else if (!is_tick) {
        sleep(lock);
      }
      renew_if_due(lock);
    }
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
      const Position seen = last_urgent_;
      lock.unlock();
      for (const auto end = Steady::now() + longest_spin; last_urgent_ == seen && Steady::now() < end;)
        std::this_thread::yield();
      lock.lock();
      return;
    }
    sleep_ = needs_ticks() ? Sleep::until_tick : Sleep::until_roused;
    const bool had_ticks = sleep_ == Sleep::until_tick;
    const Steady::time_point until = std::min(had_ticks ? next_tick_ : Steady::time_point::max(), renew_at_);
    until == Steady::time_point::max() ? work_came_.wait(lock) : static_cast<void>(work_came_.wait_until(lock, until));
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
    Batch batch = batches_.take();
    batch.mark = std::min(batch.mark, pinned_mark_);
    if (batch.has_facts) last_with_facts_ = std::max(last_with_facts_, batch.position);
    lock.unlock();
    unwritten_.accept(batch.filings);
    std::vector<Writing> writings = scribe_.collect(batch.position, batch.mark, writes_all || batch.must_write);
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
    batches_.recycle(batch);
    has_just_committed_ = batch.is_urgent;
    lock.unlock();
    progressed_.notify_all();
    listener_.on_settled(std::move(batch.authors), batch.is_urgent);
    for (std::size_t i = 0; has_written && i < writings.size(); ++i) listener_.on_written(*writings[i].pile);
    scribe_.go_on(batch.position, batch.mark, std::move(writings));
    lock.lock();
  }

  Store::Commit make_commit(Batch& batch, std::span<Writing> writings) {
    Store::Commit commit{.shard = home_shard,
                         .entry = {batch.position, seal_(batch.entry.view())},
                         .trim_below = writings.empty() ? 0 : writings.back().mark,
                         .erased = std::move(batch.erased),
                         .changes = std::move(batch.sealed)};
    for (Store::Change& change : std::exchange(batch.to_seal, {})) {
      if (change.value) change.value = seal_(*change.value);
      commit.changes.push_back(std::move(change));
    }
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

  enum class Sleep : std::uint8_t { no, until_tick, until_roused };

  Tenure& tenure_;
  Unwritten& unwritten_;
  Listener& listener_;
  std::atomic<Position> durable_;
  std::atomic<Position> written_{0};
  std::atomic<Position> last_urgent_{0};
  std::atomic<std::uint64_t> commits_{0};
  std::atomic<bool> is_broken_{false};

  // The thread's own.
  Scribe scribe_;
  Sealer seal_;
  Steady::time_point next_tick_;
  Steady::time_point renew_at_;
  std::deque<Position> durable_at_ticks_;  // From the latest.
  bool has_just_committed_ = false;

  alignas(cache_line) std::mutex mutex_;  // Guards what follows.
  Batches batches_;
  Sleep sleep_ = Sleep::no;
  Position awaited_ = 0;
  Position last_with_facts_;
  Position trimmed_below_ = 0;
  Position pinned_mark_ = ~Position{0};
  bool listener_wants_tick_ = false;
  bool is_hurried_ = false;
  bool is_closing_ = false;
  std::string failure_;
  std::condition_variable work_came_;
  std::condition_variable progressed_;
  std::thread thread_;
};

}  // namespace loomwork::detail::journal
