// The timers of some tokens: a heap for each clock, at 16 bytes a timer.
#pragma once

#include <array>
#include <cstdint>
#include <loomwork/runtime/actor.hpp>
#include <mutex>
#include <optional>
#include <vector>

namespace loomwork::detail {

enum class TimeBase : std::uint8_t { wall, monotonic };
/// A time for each TimeBase.
using Times = std::array<Duration, 2>;

struct Ticket {
  ActorRef actor;
  std::uint32_t number;
};

/// A timer that is due becomes a ticket, which its instance redeems in its turn. Stopping the timer voids the ticket,
/// so one that fires as it is stopped does nothing. Threads: call from any; a token's calls come in its turn.
class alignas(cache_line) TimerQueue : Pinned {
 public:
  /// True if it is due sooner than `cover` last said, so that the alarm must be set again.
  [[nodiscard]] bool start(Token& token, TimeBase base, Duration due);
  void stop(Token& token);
  void take_due(const Times& now, std::size_t most, std::vector<Ticket>& due);
  /// Null if the timer was stopped.
  [[nodiscard]] Token* redeem(std::uint32_t ticket);

  using Soonest = std::array<std::optional<Duration>, 2>;
  [[nodiscard]] Soonest soonest();
  /// As `soonest`, for a caller who sets the alarm for it.
  [[nodiscard]] Soonest cover();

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

  [[nodiscard]] Soonest tops() const;
  void sift(std::size_t base, std::size_t position, Timer timer);
  void erase(std::size_t base, std::size_t position);

  std::mutex mutex_;  // Guards what follows, and each Token::timer.
  std::array<Heap, 2> heaps_;
  Times covered_{Duration::max(), Duration::max()};  // The alarm rings no later than these.
  std::vector<Token*> tickets_;
  std::vector<std::uint32_t> free_tickets_;
};

}  // namespace loomwork::detail
