// Goes through the store's wake rows in order of time, and loads each instance when it has something to do: what a
// dead process left, and timers. For each shape it remembers only where it has got to.
#pragma once

#include <loomwork/durable/loader.hpp>

namespace loomwork::detail::durable {

/// Threads: call from any.
class Waker : Pinned {
 public:
  /// `chore` is called, on the keeper, at each time given to `plan_chore`.
  Waker(Vault& vault, Loader& loader, ThreadPool& threads, Callback<void()> chore)
      : vault_(vault), runtime_(vault.runtime), loader_(loader), threads_(threads), chore_(std::move(chore)) {}
  ~Waker() = default;

  /// Looks at the rows of every live shape, from the first.
  void start_over() {
    for (const ShapeId shape : vault_.definitions.live_shapes()) expect(shape, {wake_alone, {}});
    on_due();
  }
  void expect(ShapeId shape, TimePoint due, InstanceId id) { expect(shape, {due, id}); }
  void plan_chore(TimePoint due) {
    const std::lock_guard lock{mutex_};
    chore_at_ = due;
    set_alarm();
  }

  void on_due() {
    const Visit visit{runtime_};
    std::unique_lock lock{mutex_};
    if (runtime_.phase.load() != Phase::open) return;
    const bool is_chore_due = chore_at_ <= vault_.now();
    if (is_chore_due) chore_at_ = TimePoint::max();
    if (!std::exchange(is_running_, true)) {
      runtime_.away.add();
      threads_.run([this] { run(); });
    }
    lock.unlock();
    if (is_chore_due) chore_();
  }

 private:
  using Place = std::pair<TimePoint, InstanceId>;

  [[nodiscard]] bool is_open() const { return runtime_.phase.load() == Phase::open && !vault_.committer.is_broken(); }

  void expect(ShapeId shape, Place place) {
    const std::lock_guard lock{mutex_};
    Place& next = next_.try_emplace(shape, place).first->second;
    next = std::min(next, place);
    set_alarm();
  }
  void set_alarm() {
    TimePoint due = chore_at_;
    for (const auto& [shape, place] : next_) due = is_running_ ? due : std::min(due, place.first);
    runtime_.timers.set_outside(is_open() ? std::max(due, vault_.now()) : TimePoint::max());
  }

  void run() {
    if (std::exchange(is_first_run_, false)) prepare();
    while (true) {
      wake_until(vault_.now());
      const Visit visit{runtime_};
      const std::lock_guard lock{mutex_};
      if (is_open() && std::ranges::any_of(next_, [&](const auto& each) { return each.second.first <= vault_.now(); }))
        continue;
      is_running_ = false;
      set_alarm();
      runtime_.away.drop();
      return;
    }
  }

  /// The first commit has what recovery found, and says that the store is in use, so that a crash from then on is
  /// known.
  void prepare() {
    while (is_open() && !vault_.committer.await(vault_.first_position, Committer::Steady::now() + Committer::tick)) {
    }
    if (vault_.last_process_died) wake_until(wake_alone);
    vault_.quarantine.open(Visit{runtime_}.worker());
  }

  void wake_until(TimePoint limit) {
    std::string failure;
    while (is_open()) {
      std::unique_lock lock{mutex_};
      const auto soonest = std::ranges::min_element(next_, {}, [](const auto& each) { return each.second; });
      if (soonest == next_.end() || soonest->second.first > limit) return;
      auto [shape, place] = std::pair{*soonest};
      next_.erase(soonest);
      lock.unlock();
      const std::exception_ptr error = outcome_of([&] { wake_some(shape, place, limit); });
      if (!error || !is_open()) continue;
      expect(shape, place);
      const std::string message = diagnose({}, error).error.message;
      if (std::exchange(failure, message) != message) vault_.report(message);
      std::this_thread::sleep_for(std::chrono::milliseconds{20});
    }
  }

  void wake_some(ShapeId shape, Place from, TimePoint limit) {
    constexpr std::size_t at_a_time = 256;
    const Store::Range range{key::wake(shape, from.first, from.second), key::under(key::wake(shape)).to};
    const std::vector<Store::Row> rows = vault_.archive.source.store.scan(home_shard, range, at_a_time + 1);
    Changes stale;
    Archive::Bookmark mark;
    for (std::size_t i = 0; i < rows.size() && is_open(); ++i) {
      const Place place{key::time_in_wake(rows[i].key), key::id_in(rows[i].key)};
      if (place.first > limit || i == at_a_time) {
        expect(shape, place);
        break;
      }
      const ActorRef actor = loader_.load(place.second, mark);
      actor ? loader_.unpin(*actor) : stale.push_back({rows[i].key, std::nullopt});
    }
    if (!stale.empty()) vault_.committer.submit(std::move(stale));
    if (limit != wake_alone && rows.size() > at_a_time) await_room();
  }

  /// Callers of submit stop at half of this, so they cannot keep timers from firing.
  void await_room() {
    const Position sent = std::exchange(sent_before_, vault_.committer.last_urgent());
    while (is_open() &&
           (runtime_.intake.active() / 2 >= runtime_.options.max_active || vault_.committer.durable() < sent))
      std::this_thread::sleep_for(std::chrono::microseconds{200});
  }

  Vault& vault_;
  Runtime& runtime_;
  Loader& loader_;
  ThreadPool& threads_;
  Callback<void()> chore_;
  bool is_first_run_ = true;  // These two are the running thread's.
  Position sent_before_ = 0;
  std::mutex mutex_;  // Guards what follows.
  std::map<ShapeId, Place> next_;
  TimePoint chore_at_ = TimePoint::max();
  bool is_running_ = false;
};

}  // namespace loomwork::detail::durable
