// A store that fails when a test says so, in the ways that a real one can.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <functional>
#include <loomwork/store/store.hpp>
#include <loomwork/support/text.hpp>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

namespace loomwork {

enum class StoreFault : std::uint8_t {
  refuse,      ///< Nothing happens, and the call throws.
  lose_reply,  ///< It happens, and then the call throws.
};

/// Wraps any store. Calls of every kind but name() are numbered from 1, and a fault is a plain StoreError.
/// Threads: call from any.
class FaultyStore : public Store {
 public:
  /// All but `calls` count only what reached the inner store and succeeded there.
  struct Counts {
    std::uint64_t calls = 0;
    std::uint64_t commits = 0;
    std::uint64_t bytes_read = 0;  ///< Of keys, values, entries and messages, as is `bytes_written`.
    std::uint64_t bytes_written = 0;
  };

  explicit FaultyStore(std::shared_ptr<Store> inner) : inner_(std::move(inner)) {}

  void fail_call(std::uint64_t number, StoreFault fault) {
    change(
        [&] { planned_[number] = {.fault = fault, .cause = "call " + std::to_string(number) + " was made to fail"}; });
  }
  void fail_all(StoreFault fault, std::string cause = "every call is made to fail") {
    change([&] { outage_ = Plan{.fault = fault, .cause = std::move(cause)}; });
  }
  /// Ends `fail_all`. What is planned for a numbered call stays, and so does a cut.
  void heal() {
    change([&] { outage_.reset(); });
  }

  /// Stands for the death of the process. It waits for the calls under way, refuses held commits and every later call,
  /// and releases the leases that were taken through this object.
  void cut() {
    std::unique_lock lock{mutex_};
    life_ = std::max(life_, Life::dying);
    std::erase(callers_, std::this_thread::get_id());  // A call cannot wait for itself.
    changed_.notify_all();
    changed_.wait(lock, [&] { return callers_.empty(); });
    // Under the lock, so that nobody sees the cut before the leases are free.
    for (const auto& [shard, epoch] : std::exchange(leases_, {})) release_quietly(shard, epoch);
    life_ = Life::dead;
    changed_.notify_all();
  }
  /// Cuts at that call, before it takes effect (`refuse`) or after (`lose_reply`).
  void cut_at(std::uint64_t number, StoreFault fault) {
    change([&] { planned_[number] = {.fault = fault, .cause = cut_cause, .cuts = true}; });
  }
  /// Waits for a cut that has begun, so true means that the leases are free.
  [[nodiscard]] bool is_cut() const {
    std::unique_lock lock{mutex_};
    return has_died(lock);
  }

  /// Commits block before they take effect. Each meets the faults that are set when it resumes.
  void hold_commits() {
    change([&] { holding_ = true; });
  }
  void resume_commits() {
    change([&] { holding_ = false; });
  }
  /// Returns once a commit is blocked, or the store is cut.
  void await_held_commit() {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [&] { return (holding_ && held_ > 0) || life_ == Life::dead; });
  }

  /// Replaces the function that is called after each commit that landed, even if its reply is to be lost. It runs
  /// inside that call with no lock held, and may use this object.
  void on_commit(std::function<void(const Commit&)> observer) {
    auto shared = observer ? std::make_shared<const Observer>(std::move(observer)) : nullptr;
    change([&] { observer_.swap(shared); });
  }

  [[nodiscard]] Counts counts() const {
    const std::lock_guard lock{mutex_};
    return counts_;
  }

  [[nodiscard]] std::string name() const override { return inner_->name(); }

  [[nodiscard]] Lease acquire(Shard shard, std::string_view owner) override {
    Lease lease;
    call([&] {
      lease = inner_->acquire(shard, owner);
      change([&] { leases_[shard] = std::max(leases_[shard], lease.epoch); });
    });
    return lease;
  }

  void renew(Shard shard, Epoch epoch) override {
    call([&] { inner_->renew(shard, epoch); });
  }

  void release(Shard shard, Epoch epoch) override {
    call([&] {
      inner_->release(shard, epoch);
      change([&] {
        if (const auto found = leases_.find(shard); found != leases_.end() && found->second == epoch) {
          leases_.erase(found);
        }
      });
    });
  }

  void commit(const Commit& commit) override {
    const auto land = [&] {
      inner_->commit(commit);
      const std::size_t bytes = size_of(commit);
      std::shared_ptr<const Observer> observer;
      change([&] {
        ++counts_.commits;
        counts_.bytes_written += bytes;
        observer = observer_;
      });
      if (observer) (*observer)(commit);
    };
    call(land, true);
  }

  [[nodiscard]] std::vector<Entry> read_log(Shard shard, Position from, std::size_t limit) override {
    return read<Entry>([&] { return inner_->read_log(shard, from, limit); });
  }
  [[nodiscard]] std::vector<Row> scan(Shard shard, const Range& range, std::size_t limit) override {
    return read<Row>([&] { return inner_->scan(shard, range, limit); });
  }
  [[nodiscard]] std::vector<Entry> read_inbox(Shard shard, std::size_t limit) override {
    return read<Entry>([&] { return inner_->read_inbox(shard, limit); });
  }

  void post(const Message& message) override {
    call([&] {
      inner_->post(message);
      change([&] { counts_.bytes_written += message.bytes.size(); });
    });
  }

 private:
  using Observer = std::function<void(const Commit&)>;
  enum class Life : std::uint8_t { alive, dying, dead };
  struct Plan {
    StoreFault fault = StoreFault::refuse;
    std::string cause{};
    bool cuts = false;
  };

  static constexpr const char* cut_cause = "it was cut off";

  static std::size_t size_of(const Entry& entry) { return entry.bytes.size(); }
  static std::size_t size_of(const Row& row) { return row.key.size() + row.value.size(); }
  static std::size_t size_of(const Commit& commit) {
    std::size_t bytes = size_of(commit.entry);
    for (const auto& [key, value] : commit.changes) bytes += key.size() + (value ? value->size() : 0);
    for (const Message& message : commit.messages) bytes += message.bytes.size();
    return bytes;
  }

  template <class Action>
  void change(const Action& action) {
    const std::lock_guard lock{mutex_};
    action();
    changed_.notify_all();
  }

  bool has_died(std::unique_lock<std::mutex>& lock) const {
    if (std::ranges::find(callers_, std::this_thread::get_id()) == callers_.end()) {
      changed_.wait(lock, [&] { return life_ != Life::dying; });
    }
    return life_ != Life::alive;
  }

  bool release_quietly(Shard shard, Epoch epoch) {
    try {
      inner_->release(shard, epoch);
      return true;
    } catch (const StoreError&) {
      return false;  // The dead report nothing.
    }
  }

  [[nodiscard]] StoreError error(std::string_view cause) const {
    return StoreError{detail::concat({name(), ": ", cause})};
  }

  /// Numbers a call, counts it as under way, and says what is to go wrong with it.
  std::optional<Plan> enter(bool may_be_held) {
    std::unique_lock lock{mutex_};
    const std::uint64_t number = ++counts_.calls;
    if (may_be_held && holding_) {
      ++held_;
      changed_.notify_all();
      changed_.wait(lock, [&] { return !holding_ || life_ != Life::alive; });
      --held_;
    }
    if (has_died(lock)) throw error(cut_cause);
    callers_.push_back(std::this_thread::get_id());
    const auto planned = planned_.extract(number);
    if (planned.empty()) return outage_;
    if (planned.mapped().cuts) life_ = Life::dying;
    return planned.mapped();
  }

  template <class Action>
  void call(const Action& action, bool may_be_held = false) {
    const std::optional<Plan> plan = enter(may_be_held);
    std::exception_ptr thrown;
    try {
      if (!plan || plan->fault == StoreFault::lose_reply) action();
    } catch (...) {
      thrown = std::current_exception();
    }
    change([&] {
      const auto self = std::ranges::find(callers_, std::this_thread::get_id());
      if (self != callers_.end()) callers_.erase(self);
    });
    if (plan && plan->cuts) cut();
    if (plan) throw error(plan->cause);
    if (thrown) std::rethrow_exception(thrown);
  }

  template <class Item, class Read>
  std::vector<Item> read(const Read& read) {
    std::vector<Item> items;
    call([&] {
      items = read();
      change([&] {
        for (const Item& item : items) counts_.bytes_read += size_of(item);
      });
    });
    return items;
  }

  std::shared_ptr<Store> inner_;

  mutable std::mutex mutex_;  // Guards the rest.
  mutable std::condition_variable changed_;
  Counts counts_;
  std::map<std::uint64_t, Plan> planned_;
  std::optional<Plan> outage_;
  Life life_ = Life::alive;
  std::vector<std::thread::id> callers_;  // One for each call under way.
  std::map<Shard, Epoch> leases_;
  bool holding_ = false;
  std::size_t held_ = 0;
  std::shared_ptr<const Observer> observer_;
};

}  // namespace loomwork
