// A place from which a thread works on an engine: its deque of jobs, its caches, and what others may watch it by.
// A pool thread claims one while it has jobs; any other thread claims one for the length of a call.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <loomwork/runtime/actor.hpp>
#include <loomwork/runtime/os.hpp>
#include <loomwork/runtime/steal_deque.hpp>
#include <random>

namespace loomwork::detail {

struct Worker;
class Runtime;
class ThreadPool;

struct Task : Pooled {
  ActorRef actor;  // Whom it is for, if anyone.
  Callback<void(Worker&, Task&)> run;
  bool may_be_awaited = false;  // By an activity, though it is for no one instance.
};

/// One word: an attempt to run, an `on_end` to call, or any other task.
class Job {
 public:
  enum class Kind : std::uint8_t { attempt, on_end, task };

  Job() = default;
  explicit Job(Token& attempt) noexcept : Job(&attempt, Kind::attempt) {}
  /// These two own what they are given: one reference, or the task.
  explicit Job(Actor& ended) noexcept : Job(&ended, Kind::on_end) {}
  explicit Job(Task* task) noexcept : Job(task, Kind::task) {}

  explicit operator bool() const noexcept { return word_ != 0; }
  [[nodiscard]] Kind kind() const noexcept { return static_cast<Kind>(word_ & kind_mask); }
  template <class T>
  [[nodiscard]] T& as() const noexcept {
    return *std::bit_cast<T*>(word_ & ~kind_mask);
  }

  [[nodiscard]] const Actor* actor() const noexcept {
    if (kind() == Kind::attempt) return &Actor::of(as<Token>());
    return kind() == Kind::on_end ? &as<Actor>() : as<Task>().actor.get();
  }

 private:
  static constexpr std::uintptr_t kind_mask = 3;
  Job(void* pointer, Kind kind) noexcept
      : word_(std::bit_cast<std::uintptr_t>(pointer) | static_cast<std::uintptr_t>(kind)) {}

  std::uintptr_t word_ = 0;
};

/// References to one graph, taken in bulk, so that threads do not fight over its count for every instance.
class GraphCredit {
 public:
  LOOMWORK_HOT void take(const Graph& graph) noexcept {
    if (graph_ != &graph || spare_ == 1) [[unlikely]] {
      graph.retain(bulk);
      settle();
      graph_ = &graph;
      spare_ = bulk;
    }
    --spare_;
  }
  LOOMWORK_HOT void give_back(const Graph& graph) noexcept {
    if (graph_ == &graph) {
      ++spare_;
    } else {
      graph.release();
    }
  }
  void settle() noexcept {
    if (graph_ != nullptr) std::exchange(graph_, nullptr)->release(spare_);
  }

 private:
  static constexpr std::int64_t bulk = 1 << 20;
  const Graph* graph_ = nullptr;
  std::int64_t spare_ = 0;
};

/// Who wants an engine's facts.
struct Listeners {
  bool any;
  bool store;
};

struct Worker : Pinned {  // NOLINT(*.Padding): grouped by who writes
  Worker(Runtime& runtime, Listeners listeners, std::size_t index, Worker* older, std::uint32_t seed)
      : index(index),
        older(older),
        runtime(runtime),
        is_observed(listeners.any),
        is_stored(listeners.store),
        random(seed) {}

  /// The newest job runs next on this thread; those before it can be stolen.
  LOOMWORK_HOT void add(Job job) {
    if (next) {
      deque.push(next);
      has_chores = true;
    }
    next = job;
  }
  [[nodiscard]] LOOMWORK_HOT Job take() noexcept { return next ? std::exchange(next, {}) : deque.pop(); }

  LOOMWORK_HOT void enter_user_code() noexcept {
    ticks.store((ticks.load(std::memory_order_relaxed) + 2) | 1U, std::memory_order_relaxed);
  }
  LOOMWORK_HOT void leave_user_code() noexcept {
    ticks.store(ticks.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
  [[nodiscard]] bool is_in_user_code() const noexcept { return ticks.load(std::memory_order_relaxed) % 2 == 1; }
  /// The instance whose activity this thread is in, or null.
  [[nodiscard]] const Actor* caller() const noexcept { return is_in_user_code() ? serving : nullptr; }
  [[nodiscard]] std::uint8_t depth() const noexcept { return caller() != nullptr ? serving->depth : 0; }
  LOOMWORK_HOT void count_active(std::int64_t change) noexcept {
    active.store(active.load(std::memory_order_relaxed) + change, std::memory_order_relaxed);
  }

  LOOMWORK_HOT void release(Actor& actor) noexcept {
    if (!actor.drop_reference()) return;
    const Graph* const owned = actor.owns_graph ? actor.graph : nullptr;
    delete &actor;
    if (owned != nullptr) credit.give_back(*owned);
  }

  const std::size_t index;
  Worker* const older;  // Workers form a list that only grows.

  // The watchers'. All relaxed: each is a hint, and a stale one costs only time.
  std::atomic<std::uint64_t> ticks_seen_by_thief{0};
  std::uint64_t ticks_seen_by_monitor = 0;

  // Written by the holder, read by others.
  alignas(cache_line) std::atomic<std::uint64_t> claim{0};  // See Workers.
  std::atomic<ThreadId> thread{0};
  std::atomic<bool> is_pooled{false};
  std::atomic<bool> awaits_instance{false};
  alignas(cache_line) std::atomic<std::uint64_t> ticks{0};  // Grows with each job, and is odd inside user code.
  std::atomic<std::uint64_t> blocked_at{
      0};                               // The ticks at which it was counted as blocked; whoever clears it uncounts it.
  std::atomic<std::int64_t> active{0};  // Its share of the count of running instances.
  std::atomic<bool> should_yield{false};

  // The holder's alone.
  Runtime& runtime;
  const bool is_observed;  // These two are as the runtime's Listeners, and one load nearer.
  const bool is_stored;
  std::uint32_t turns = 0;   // Not zero inside a turn, or while it works through those that it owes.
  bool has_chores = false;   // Jobs to announce, or turns to take.
  std::uint8_t helping = 0;  // How many waits on this thread's stack are running jobs.
  std::uint32_t takes = 0;
  std::uint32_t letters_in_a_row = 0;
  std::uint64_t last_letter_at = 0;
  Job next;
  const Actor* serving = nullptr;  // Whose activity is running. Left dangling outside user code.
  GraphCredit credit;
  std::uint64_t next_number = 0;
  ThreadPool* lane = nullptr;
  struct OwedTurn {
    ActorRef actor;
    bool is_first;
  };
  std::vector<OwedTurn> owed_turns;  // Won during another turn, and taken after it so that the stack does not grow.
  std::minstd_rand random;
  StealDeque<Job> deque;
};

}  // namespace loomwork::detail
