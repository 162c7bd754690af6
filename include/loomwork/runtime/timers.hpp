// The timers of all tokens: a heap for each clock behind one Asio timer, at 16 bytes a timer.
#pragma once

#include <array>
#include <boost/asio/steady_timer.hpp>
#include <cstdint>
#include <loomwork/runtime/actor.hpp>
#include <loomwork/runtime/clock.hpp>
#include <loomwork/runtime/thread_pool.hpp>
#include <mutex>
#include <optional>
#include <vector>

namespace loomwork::detail {

/// A timer that is due becomes a ticket, which its instance redeems in its turn. Stopping the timer voids the ticket,
/// so one that fires as it is stopped does nothing. Threads: call from any; a token's calls come in its turn.
class Timers : Pinned {
 public:
  enum class Base : std::uint8_t { wall, monotonic };
  struct Ticket {
    ActorRef actor;
    std::uint32_t number;
  };

  /// `on_due` runs on the keeper, and is to call `take_due`.
  Timers(const Clock& clock, ThreadPool& keeper, Callback<void()> on_due)
      : clock_(clock), keeper_(keeper), on_due_(std::move(on_due)), alarm_(keeper.context()) {}

  /// The clock is moved by hand, and `check` is called when it has been.
  void follow_by_hand() noexcept { by_hand_ = true; }
  void check();

  void start(Token& token, Base base, Duration due);
  void stop(Token& token);
  /// A limited number, so that the monitor, which shares the thread, is not kept waiting.
  [[nodiscard]] std::vector<Ticket> take_due();
  /// Null if the timer was stopped.
  [[nodiscard]] Token* redeem(std::uint32_t ticket);

  [[nodiscard]] bool follows_by_hand() const noexcept { return by_hand_; }
  /// Whether any is set on the monotonic clock.
  [[nodiscard]] bool has_deadlines();
  /// Zero or less if one is due.
  [[nodiscard]] std::optional<Duration> time_to_next();

 private:
  struct Timer {
    Duration due;
    Token* token;
  };
  using Heap = std::vector<Timer>;

  // Token::timer is 0, or one of these places above a position in it.
  static constexpr std::uint32_t place_shift = 30;
  static constexpr std::uint32_t among_tickets = 3;
  static constexpr std::uint32_t position_mask = (1U << place_shift) - 1;

  [[nodiscard]] Duration time_on(std::size_t base) const {
    return base == 0 ? clock_.now().time_since_epoch() : clock_.monotonic();
  }
  [[nodiscard]] std::optional<Duration> shortest_wait() const;
  void sift(std::size_t base, std::size_t position, Timer timer);
  void erase(std::size_t base, std::size_t position);
  void set_alarm();

  const Clock& clock_;
  ThreadPool& keeper_;
  Callback<void()> on_due_;
  bool by_hand_ = false;
  boost::asio::steady_timer alarm_;  // The keeper thread's alone.

  std::mutex mutex_;  // Guards what follows, and each Token::timer.
  std::array<Heap, 2> heaps_;
  std::array<Duration, 2> alarm_covers_{Duration::max(), Duration::max()};  // It rings no later than these.
  std::vector<Token*> tickets_;
  std::vector<std::uint32_t> free_tickets_;
};

}  // namespace loomwork::detail
