// The parts of one engine, and the little state that they share. The behaviour is in the files beside this one:
// turn (commands and effects), attempt (activities), dispatch (jobs), launch, waiting and shutdown.
#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <loomwork/runtime/durability.hpp>
#include <loomwork/runtime/intake.hpp>
#include <loomwork/runtime/key_index.hpp>
#include <loomwork/runtime/options.hpp>
#include <loomwork/runtime/roster.hpp>
#include <loomwork/runtime/scheduler.hpp>
#include <loomwork/runtime/thread_pool.hpp>
#include <loomwork/runtime/timers.hpp>
#include <loomwork/runtime/workers.hpp>
#include <map>
#include <memory>
#include <mutex>

namespace loomwork::detail {

enum class Phase : std::uint8_t {
  open,
  draining,     // Only the engine's own threads may start instances. With a store, only those take further steps.
  cancelling,   // And what they start is cancelled, unless it is a child. With a store, no step starts.
  terminating,  // Nothing may start.
  stopped,
};

/// Counts work that is under way with no Worker claimed. It changes only while the caller holds a claim.
class AwayCount : Pinned {
 public:
  void add() noexcept { ++count_; }
  void drop() {
    if (--count_ != 0) return;
    const std::lock_guard lock{mutex_};
    reached_zero_.notify_all();
  }
  [[nodiscard]] std::int64_t count() const noexcept { return count_.load(); }
  [[nodiscard]] bool await_zero(Deadline deadline) {
    std::unique_lock lock{mutex_};
    return reached_zero_.wait_until(lock, deadline, [&] { return count_ == 0 || is_closed_; });
  }
  /// Nobody waits from now on.
  void close() {
    const std::lock_guard lock{mutex_};
    is_closed_ = true;
    reached_zero_.notify_all();
  }

 private:
  std::atomic<std::int64_t> count_{0};
  std::mutex mutex_;
  bool is_closed_ = false;
  std::condition_variable reached_zero_;
};

/// Handles share it, so it may outlive its Engine; by then it has no threads and every instance has ended.
class Runtime final : public std::enable_shared_from_this<Runtime>,
                      public ClockFollower {  // NOLINT(*.Padding): in order of construction
 public:
  /// Throws UsageError for settings that cannot work, and DefinitionError for two workflows with one name and version.
  [[nodiscard]] static std::shared_ptr<Runtime> open(Options given);
  Runtime(Options given, Executor host);
  virtual ~Runtime() = default;

  [[nodiscard]] InstanceId id_of(const Actor& actor) const noexcept {
    return durability ? actor.ledger().id : InstanceId{origin, actor.number};
  }
  /// With a store, a shutdown starts no step, but for one whose start is stored or that an activity may be waiting for.
  [[nodiscard]] bool may_run_stored(const Token& token) const noexcept {
    const Phase now = phase.load();
    return now == Phase::open ||
           (now == Phase::draining && (token.outing == Outing::begun || Actor::of(token).head()->ledger().is_awaited));
  }
  [[nodiscard]] ThreadPool& lane(Lane which) noexcept { return lanes[static_cast<std::size_t>(which) - 1]; }
  /// The host's, or else the I/O lane's.
  [[nodiscard]] Executor coroutine_executor();
  /// Empty if there is none, or the Engine is gone: the host's context may then be gone too.
  [[nodiscard]] Executor host_executor();
  [[nodiscard]] bool host_runs_here() {
    if (!is_hosted) return false;
    const Executor host = host_executor();
    return host && host->running_here();
  }
  /// Lets go of all that a handle which outlives the Engine must not keep.
  void close();

  /// For what no step can fail with.
  void report(const char* thrower, std::exception_ptr exception) noexcept;
  void tell_observers(const Fact& fact) noexcept {
    for (const auto& observer : options.observers) call_reporting("an observer", [&] { observer->on_fact(fact); });
  }
  [[nodiscard]] ThreadPool::OnError error_reporter(const char* thrower) {
    return [this, thrower](std::exception_ptr exception) { report(thrower, std::move(exception)); };
  }
  template <class F>
  LOOMWORK_HOT void call_reporting(const char* thrower, F&& callback) noexcept {
    try {
      std::forward<F>(callback)();
    } catch (...) {
      report(thrower, std::current_exception());
    }
  }

  [[nodiscard]] std::optional<Duration> time_to_next_timer() override { return timers.time_to_next(); }
  void catch_up() override;

  const Options options;  // Without the executor.
  const bool is_hosted;
  const std::uint64_t origin;
  std::atomic<Phase> phase{Phase::open};
  std::map<std::string_view, const Graph*> newest_by_name;

  Workers workers;
  Roster roster;
  KeyIndex keys;
  Intake intake;
  AwayCount away;      // Coroutines, steps queued for a lane, and callbacks queued on the host's executor.
  AwayCount deferred;  // Steps that wait for their handle.
  std::atomic<std::uint64_t> numbers_given{0};
  std::atomic<std::uint64_t> callback_errors{0};

  ThreadPool keeper;  // One thread for the timers and the monitor. It runs no activity.
  Timers timers;
  Scheduler scheduler;
  std::array<ThreadPool, 3> lanes;
  ThreadPool errands;  // Makes the blocking calls behind some async_ ones.

  std::unique_ptr<Durability> durability;  // Null without a store.

  std::mutex stop_mutex;  // Held for the whole of a shutdown.

 private:
  std::mutex host_mutex_;  // Guards host_executor_.
  Executor host_executor_;
  Executor io_executor_;
  std::once_flag io_started_;
  std::atomic<std::uint64_t> stalled_at_{~std::uint64_t{0}};  // See await_rest.
};

}  // namespace loomwork::detail
