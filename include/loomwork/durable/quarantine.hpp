// Finds the instance that keeps killing the process, without blaming one that was only there.
//
// Whatever was in flight at a crash runs again freely, once. If it is in flight at a second, it is a suspect: suspects
// start one at a time, each behind a stored mark. One that was marked at a crash is accused: it then runs before
// anything else, alone, and only a crash during such a run is a strike. Two strikes make an incident.
#pragma once

#include <chrono>
#include <deque>
#include <loomwork/runtime/turn.hpp>
#include <mutex>
#include <set>

namespace loomwork::detail::durable {

/// Threads: call from any that holds a Worker.
class Quarantine : Pinned {
 public:
  static constexpr std::uint32_t losses_of_a_suspect = 2;
  static constexpr std::uint32_t strikes_for_an_incident = 2;

  enum class Order : std::uint8_t { run_marked, run_alone, unmark, go_on };
  using Give = void (*)(Turn, Order);

  /// If the last process died, nothing runs until `open`, since the accused are not known yet.
  Quarantine(Runtime& runtime, Give give, bool last_process_died)
      : runtime_(runtime), give_(give), is_preparing_(last_process_died), is_closed_(last_process_died) {}
  ~Quarantine() = default;

  void open(Worker& worker) {
    change(worker, [&] { is_preparing_ = false; });
  }
  void add(Worker& worker, Actor& actor, bool is_accused, std::uint32_t losses) {
    change(worker, [&] { (is_accused ? accused_ : suspects_).push_back({share(actor), losses}); });
  }
  /// It is cleared, and that is stored; or it has left memory.
  void remove(Worker& worker, Actor& actor) {
    change(worker, [&] {
      if (current_.get() == &actor) current_ = nullptr;
      overstayers_.erase(&actor);
      gone_.insert(actor.ledger().id);
    });
  }
  /// Its time alone is over, and its mark is gone from the store.
  void unmarked(Worker& worker, Actor& actor) {
    change(worker, [&] {
      if (current_.get() != &actor) return;
      overstayers_.insert(&actor);
      current_ = nullptr;
    });
  }

  /// True if it must not start an attempt yet. It gets a turn when it may.
  [[nodiscard]] bool holds_back(Actor& actor) {
    if (!is_closed_.load()) [[likely]]
      return false;
    const std::lock_guard lock{mutex_};
    if (!is_closed_ || current_.get() == &actor) return false;
    held_back_.push_back(share(actor));
    return true;
  }

  /// A long step must not keep the others waiting for ever. True while it needs more ticks.
  bool tick(Worker& worker) {
    ActorRef overdue;
    change(worker, [&] {
      if (runtime_.phase.load() != Phase::open) {
        accused_.clear();
        suspects_.clear();
        is_preparing_ = false;
      }
      if (!current_ || Steady::now() < until_) return;
      until_ = Steady::time_point::max();
      overdue = is_alone_ ? share(*current_) : nullptr;
      if (!is_alone_) current_ = nullptr;
    });
    if (overdue) send(worker, *overdue, Order::unmark);
    return needs_ticks();
  }
  [[nodiscard]] bool needs_ticks() {
    const std::lock_guard lock{mutex_};
    return is_counted_ || current_ != nullptr;
  }

 private:
  using Steady = std::chrono::steady_clock;
  struct Waiting {
    ActorRef actor;
    std::uint32_t losses;
  };

  void send(Worker& worker, Actor& actor, Order order) {
    Turn::send(worker, actor, [give = give_, order, kept = share(actor)](Turn turn) { give(turn, order); });
  }

  void change(Worker& worker, const auto& edit) {
    std::unique_lock lock{mutex_};
    edit();
    const ActorRef next = !current_ && !is_preparing_ ? take_next() : nullptr;
    const Order order = is_alone_ ? Order::run_alone : Order::run_marked;
    is_closed_ = is_preparing_ || !accused_.empty() || (current_ && is_alone_);
    const std::vector<ActorRef> freed = is_closed_ ? std::vector<ActorRef>{} : std::exchange(held_back_, {});
    const bool has_work = !accused_.empty() || !suspects_.empty() || (is_closed_ && !is_preparing_);
    if (std::exchange(is_counted_, has_work) != has_work) has_work ? runtime_.away.add() : runtime_.away.drop();
    if (accused_.empty() && suspects_.empty()) gone_.clear();
    lock.unlock();
    if (next) send(worker, *next, order);
    for (const ActorRef& actor : freed) send(worker, *actor, Order::go_on);
  }

  ActorRef take_next() {
    constexpr std::uint32_t most_doublings = 16;
    while (!accused_.empty() || !suspects_.empty()) {
      const bool is_accused = !accused_.empty();
      std::deque<Waiting>& queue = is_accused ? accused_ : suspects_;
      Waiting next = std::move(queue.front());
      queue.pop_front();
      if (gone_.erase(next.actor->ledger().id) > 0) continue;
      // Beside one that has overstayed, nobody is alone. The time doubles, so it comes to outlast a slow killer.
      is_alone_ = is_accused && overstayers_.empty();
      const std::uint32_t doublings = is_alone_ ? std::min(next.losses - losses_of_a_suspect, most_doublings) : 0;
      until_ = Steady::now() + std::chrono::milliseconds{500U << doublings};
      current_ = share(*next.actor);
      return std::move(next.actor);
    }
    return nullptr;
  }

  Runtime& runtime_;
  Give give_;
  std::mutex mutex_;  // Guards what follows.
  bool is_preparing_;
  std::atomic<bool> is_closed_;
  bool is_counted_ = false;  // As work, for wait_idle.
  std::deque<Waiting> accused_;
  std::deque<Waiting> suspects_;
  std::set<InstanceId> gone_;  // From those two, where they are passed over.
  ActorRef current_;
  bool is_alone_ = false;
  Steady::time_point until_;
  std::set<const Actor*> overstayers_;
  std::vector<ActorRef> held_back_;
};

}  // namespace loomwork::detail::durable
