// The work on a store that no instance waits for: purging, retention, and merging the index of keys.
#pragma once

#include <loomwork/durable/vault.hpp>
#include <loomwork/journal/purge.hpp>
#include <loomwork/runtime/visit.hpp>

namespace loomwork::detail::durable {

/// Threads: call from any. One job runs at a time.
class Upkeep : Pinned {
 public:
  Upkeep(Vault& vault, ThreadPool& threads) : vault_(vault), options_(vault.runtime.options), threads_(threads) {}
  ~Upkeep() = default;

  /// Runs `work(purger)` once the map has all that has happened so far. Throws OutcomeUnknown and EngineStopped.
  template <class Work>
  auto with_purger(const Work& work) {
    const std::lock_guard lock{mutex_};
    const Committer::Steady::time_point deadline =
        saturating_add(Deadline{Committer::Steady::now()}, options_.store_timeout);
    std::optional<Position> trimmed_below;
    for (const Position needed = vault_.committer.newest_with_facts(); !trimmed_below;) {
      require_open();
      if (Committer::Steady::now() >= deadline || vault_.committer.is_broken())
        throw StoreError{"nothing was purged, since the store is behind: " + vault_.committer.failure()};
      trimmed_below = vault_.committer.await_trim(needed, Committer::Steady::now() + Committer::tick);
    }
    vault_.keys.load();
    Purger purger{
        {vault_.archive, vault_.keys, vault_.key_seed, *trimmed_below, moment_of(vault_.now()), options_.key_window,
         [this](Changes changes, std::vector<Store::Range> erased) { commit(std::move(changes), std::move(erased)); }}};
    return work(purger);
  }

  /// The caller holds a Worker. `done` gets the time for the next sweep.
  void apply_retention(Callback<void(TimePoint)> done) {
    using namespace std::chrono_literals;
    const Duration retention = options_.retention.value_or(Duration::max());
    vault_.runtime.away.add();
    threads_.run([this, retention, done = std::move(done)]() mutable {
      const TimePoint now = vault_.now();
      reporting([&] {
        with_purger([&](Purger& purger) {
          std::vector<ShapeId> shapes;
          for (const Definition* definition : vault_.archive.catalog.named({})) shapes.push_back(definition->number);
          purger.purge(shapes, ended_statuses, saturating_add(now, 1ns - retention));
          purger.expire_stubs();
        });
      });
      const Visit visit{vault_.runtime};
      done(saturating_add(now, std::clamp<Duration>(retention / 8, 100ms, 1h)));
      vault_.runtime.away.drop();
    });
  }

  /// The caller holds a Worker.
  void maintain_keys() {
    if (!vault_.keys.needs_maintenance() || vault_.runtime.phase.load() != Phase::open || is_merging_.exchange(true))
      return;
    threads_.run([this] {
      const bool has_worked = reporting([&] {
        const std::lock_guard lock{mutex_};
        vault_.keys.maintain([this](Changes changes) { commit(std::move(changes), {}); });
      });
      if (!has_worked && vault_.runtime.phase.load() == Phase::open) std::this_thread::sleep_for(Committer::tick);
      is_merging_ = false;
    });
  }

  /// Once the engine is stopping: returns when no caller's job is under way.
  void outwait() { const std::lock_guard lock{mutex_}; }

 private:
  void require_open() const {
    if (vault_.runtime.phase.load() != Phase::open) throw EngineStopped{"the engine is stopping"};
  }

  /// It waits for as long as it takes, since the next job would read what this one may yet change.
  void commit(Changes changes, std::vector<Store::Range> erased) {
    require_open();
    const Position position = vault_.committer.submit({}, std::move(changes), std::move(erased));
    while (!vault_.committer.await(position, Committer::Steady::now() + Committer::tick)) {
      require_open();
      if (vault_.committer.is_broken()) throw OutcomeUnknown{vault_.committer.failure()};
    }
  }

  bool reporting(const auto& work) {
    const std::exception_ptr error = outcome_of(work);
    const std::string failure =
        error && vault_.runtime.phase.load() == Phase::open ? diagnose({}, error).error.message : "";
    std::unique_lock lock{mutex_};
    const bool is_news = std::exchange(failure_, failure) != failure && !failure.empty();
    lock.unlock();
    if (is_news) vault_.report(failure);
    return !error;
  }

  Vault& vault_;
  const Options& options_;
  ThreadPool& threads_;
  std::mutex mutex_;  // Held for the whole of a job. Guards failure_.
  std::string failure_;
  std::atomic<bool> is_merging_{false};
};

}  // namespace loomwork::detail::durable
