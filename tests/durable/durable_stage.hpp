// One store and one clock, and the engines that have them one after another.
#pragma once

#include <atomic>
#include <functional>
#include <loomwork/journal/layout.hpp>
#include <loomwork/sqlite.hpp>
#include <loomwork/testing/faulty_store.hpp>
#include <thread>

#include "store/temp_dir.hpp"
#include "support/story.hpp"

namespace test {

namespace journal = loomwork::detail::journal;

/// For what an engine does by its own tick. Throws after a minute, so that a hang is a failure with a name.
inline void poll_until(const std::string& what, const std::function<bool()>& has_happened) {
  for (const auto deadline = std::chrono::steady_clock::now() + 1min; !has_happened();) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error{"never happened: " + what};
    std::this_thread::sleep_for(1ms);
  }
}

/// The message of the E that `action` must throw.
template <class E, class Action>
std::string refusal_of(const Action& action) {
  try {
    action();
  } catch (const E& error) {
    return error.what();
  }
  throw std::runtime_error{"nothing was thrown"};
}

/// The steps of the facts of one kind, in order.
inline std::string steps_with(const Instance& instance, FactKind kind) {
  std::string names;
  for (const Fact& fact : instance.history()) {
    if (fact.kind == kind) names.append(names.empty() ? "" : " ").append(fact.step);
  }
  return names;
}

inline std::vector<std::string> history_in_words(const Instance& instance) {
  std::vector<std::string> lines;
  for (const Fact& fact : instance.history()) {
    lines.push_back(std::string{to_string(fact.kind)} + " " + fact.step + " " + std::to_string(fact.attempt) + " " +
                    std::to_string(fact.time.time_since_epoch().count()) + " " + fact.detail);
  }
  return lines;
}

/// The ways in which an instance comes to be read back from the store.
enum class Upset : std::uint8_t {
  restart,
  crash,       // Its newest facts are, as a rule, only in the log.
  eviction,    // No handle may be on it.
  late_crash,  // After it has left memory.
};

struct DurableStage : Story {
  class Witness : public Observer {
   public:
    void on_fact(const Fact& fact) override {
      std::unique_lock lock{mutex_};
      facts_.push_back(fact);
      if (!action_ || fact.kind != kind_ || fact.step != step_) return;
      const auto action = std::exchange(action_, {});
      lock.unlock();
      action();
    }
    void on_store_error(const std::string& message) override {
      const std::lock_guard lock{mutex_};
      store_errors_.push_back(message);
    }

    /// `action` runs once, when that fact is durable and before anything that follows from it.
    void upon(FactKind kind, const std::string& step, std::function<void()> action) {
      const std::lock_guard lock{mutex_};
      kind_ = kind;
      step_ = step;
      action_ = std::move(action);
    }
    [[nodiscard]] std::vector<Fact> facts(FactKind kind) {
      const std::lock_guard lock{mutex_};
      std::vector<Fact> found = facts_;
      std::erase_if(found, [&](const Fact& fact) { return fact.kind != kind; });
      return found;
    }
    [[nodiscard]] std::vector<std::string> store_errors() {
      const std::lock_guard lock{mutex_};
      return store_errors_;
    }

   private:
    std::mutex mutex_;
    std::vector<Fact> facts_;
    std::vector<std::string> store_errors_;
    FactKind kind_{};
    std::string step_;
    std::function<void()> action_;
  };

  TempDir folder;
  std::shared_ptr<Store> disk = sqlite_store(folder / "store.db");
  std::shared_ptr<FaultyStore> store;  // The present engine's way to the disk.
  std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();
  std::shared_ptr<Witness> witness = std::make_shared<Witness>();
  Options options{.clock = clock, .observers = {witness}, .store_timeout = 1min};
  std::unique_ptr<Engine> engine;

  DurableStage() = default;
  DurableStage(const DurableStage&) = delete;
  DurableStage& operator=(const DurableStage&) = delete;
  ~DurableStage() { die(); }

  void open(std::vector<Workflow> workflows) {
    options.workflows = std::move(workflows);
    reopen();
  }
  void reopen() {
    Options given = options;
    given.store = store = std::make_shared<FaultyStore>(disk);
    engine = std::make_unique<Engine>(std::move(given));
  }
  void close(Duration grace = 1min) {
    engine->stop(grace);
    engine.reset();
  }
  void die() {
    if (!engine) return;
    store->cut();
    close(0s);
  }
  void crash() {
    die();
    reopen();
  }
  void restart() {
    close();
    reopen();
  }
  void await_eviction() const {
    poll_until("all have left memory", [&] { return engine->stats().in_memory == 0; });
  }
  void suffer(Upset upset) {
    if (upset == Upset::eviction || upset == Upset::late_crash) await_eviction();
    if (upset == Upset::restart) restart();
    if (upset == Upset::crash || upset == Upset::late_crash) crash();
    settle();
  }

  void settle() const { clock->advance(0s); }
  /// Returns when the instance has gone as far as it can by itself, and keeps no handle on it.
  InstanceId begin(const Workflow& workflow, Inputs inputs = {}) const {  // NOLINT(*-nodiscard)
    const InstanceId id = engine->start(workflow, std::move(inputs)).id();
    settle();
    return id;
  }
  /// Opens the first engine, for this workflow alone.
  InstanceId open_and_begin(const Fragment& fragment, Inputs inputs = {}) {
    open({workflow_of(fragment)});
    return begin(options.workflows.front(), std::move(inputs));
  }
  [[nodiscard]] Instance at(InstanceId id) const {
    std::optional<Instance> found = engine->find(id);
    if (!found) throw std::runtime_error{"there is no instance " + to_string(id)};
    return *found;
  }
  [[nodiscard]] Result outcome(InstanceId id) const {
    std::optional<Result> result = at(id).wait_for(1min);
    if (!result) throw std::runtime_error{"it is still " + std::string{to_string(at(id).status())}};
    return *result;
  }
  /// Sends `go`, and waits for the end.
  Result let_go(InstanceId id) const {  // NOLINT(*-nodiscard)
    at(id).signal(go);
    return outcome(id);
  }

  /// The rows of the map whose keys begin with one of these letters. See journal/layout.hpp.
  [[nodiscard]] std::vector<Store::Row> rows(std::string_view kinds) const {
    std::vector<Store::Row> found = disk->scan(journal::home_shard, {"a", "z"}, 1'000'000);
    std::erase_if(found, [&](const Store::Row& row) { return kinds.find(row.key.front()) == std::string::npos; });
    return found;
  }
  /// All that the store holds, log and map.
  [[nodiscard]] std::string contents() const {
    std::string all;
    for (const Store::Entry& entry : disk->read_log(journal::home_shard, 1, 1'000'000)) all += entry.bytes;
    for (const Store::Row& row : disk->scan(journal::home_shard, {"a", "z"}, 1'000'000)) all += row.key + row.value;
    return all;
  }
};

}  // namespace test
