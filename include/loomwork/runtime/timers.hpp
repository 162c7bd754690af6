// All of an engine's timers behind one Asio timer. They are spread over several queues, by the worker that started the
// instance, so that steps with timeouts do not all take one lock.
#pragma once

#include <array>
#include <atomic>
#include <boost/asio/steady_timer.hpp>
#include <loomwork/runtime/clock.hpp>
#include <loomwork/runtime/thread_pool.hpp>
#include <loomwork/runtime/timer_queue.hpp>
#include <optional>
#include <vector>

namespace loomwork::detail {

/// Threads: call from any; a token's calls come in its turn.
class Timers : Pinned {
 public:
  /// `on_due` runs on the keeper, and is to call `take_due`.
  Timers(const Clock& clock, ThreadPool& keeper, Callback<void()> on_due)
      : clock_(clock), keeper_(keeper), on_due_(std::move(on_due)), alarm_(keeper.context()) {}

  /// The clock is moved by hand, and `check` is called when it has been.
  void follow_by_hand() noexcept { by_hand_ = true; }
  [[nodiscard]] bool follows_by_hand() const noexcept { return by_hand_; }
  void check();

  void start(Token& token, TimeBase base, Duration due) {
    if (queue_of(Actor::of(token)).start(token, base, due)) check();
  }
  void stop(Token& token) { queue_of(Actor::of(token)).stop(token); }
  /// A limited number, so that the monitor, which shares the thread, is not kept waiting.
  [[nodiscard]] std::vector<Ticket> take_due();
  /// Null if the timer was stopped.
  [[nodiscard]] Token* redeem(const Actor& actor, std::uint32_t ticket) { return queue_of(actor).redeem(ticket); }

  /// One more time on the wall clock, for the timers of instances that are not in memory; or the last.
  void set_outside(TimePoint due) {
    if (outside_.exchange(due) > due) check();
  }
  /// True, once, when that time has come.
  [[nodiscard]] bool take_outside() {
    TimePoint due = outside_.load();
    return due != TimePoint::max() && due <= clock_.now() && outside_.compare_exchange_strong(due, TimePoint::max());
  }

  /// Whether any is set on the monotonic clock.
  [[nodiscard]] bool has_deadlines();
  /// Zero or less if one is due.
  [[nodiscard]] std::optional<Duration> time_to_next() { return shortest_wait(&TimerQueue::soonest); }

 private:
  [[nodiscard]] TimerQueue& queue_of(const Actor& actor) noexcept {
    return queues_[actor.roster_page % queues_.size()];
  }
  [[nodiscard]] Times now() const { return {clock_.now().time_since_epoch(), clock_.monotonic()}; }
  [[nodiscard]] std::optional<Duration> shortest_wait(TimerQueue::Soonest (TimerQueue::*read)());
  void set_alarm();

  std::array<TimerQueue, 16> queues_;
  const Clock& clock_;
  ThreadPool& keeper_;
  Callback<void()> on_due_;
  std::atomic<TimePoint> outside_{TimePoint::max()};
  bool by_hand_ = false;
  boost::asio::steady_timer alarm_;  // The keeper thread's alone.
};

}  // namespace loomwork::detail
