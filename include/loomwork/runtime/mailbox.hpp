// One atomic word that is both an instance's lock and its queue. Whoever takes the turn reads the letters; everyone
// else can leave one and go on, so nobody has to wait here.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <loomwork/support/config.hpp>
#include <utility>

namespace loomwork::detail {

/// `Letter` has a member `Letter* next`. The word is `idle`, `taken`, or the newest letter of a taken mailbox.
/// Each release of the turn pairs with the acquire that takes it next, which hands over all that the turn guards.
template <class Letter>
class Mailbox {
 public:
  /// The creator has the first turn.
  Mailbox() = default;

  [[nodiscard]] LOOMWORK_HOT bool try_take_turn() noexcept {
    std::uintptr_t expected = idle;
    return word_.compare_exchange_strong(expected, taken, std::memory_order_acquire, std::memory_order_relaxed);
  }

  /// A hint.
  [[nodiscard]] bool is_idle() const noexcept { return word_.load(std::memory_order_relaxed) == idle; }

  [[nodiscard]] bool has_letters() const noexcept { return word_.load() > taken; }

  /// True if the caller now has the turn, and so must read the letter itself.
  [[nodiscard]] bool post(Letter* letter) noexcept {
    std::uintptr_t seen = word_.load(std::memory_order_relaxed);
    do {
      letter->next = seen > taken ? std::bit_cast<Letter*>(seen) : nullptr;
    } while (!word_.compare_exchange_weak(seen, std::bit_cast<std::uintptr_t>(letter), std::memory_order_acq_rel,
                                          std::memory_order_relaxed));
    return seen == idle;
  }

  /// Fails if there are letters. After it succeeds, another thread may destroy the mailbox.
  [[nodiscard]] LOOMWORK_HOT bool try_end_turn() noexcept {
    std::uintptr_t expected = taken;
    return word_.compare_exchange_strong(expected, idle, std::memory_order_release, std::memory_order_relaxed);
  }

  /// Requires the turn. The letters, from the oldest.
  [[nodiscard]] Letter* collect() noexcept {
    const std::uintptr_t word = word_.exchange(taken, std::memory_order_acquire);  // Pairs with post().
    Letter* oldest = nullptr;
    for (Letter* letter = word > taken ? std::bit_cast<Letter*>(word) : nullptr; letter != nullptr;) {
      Letter* const older = std::exchange(letter->next, oldest);
      oldest = std::exchange(letter, older);
    }
    return oldest;
  }

 private:
  static constexpr std::uintptr_t idle = 0;
  static constexpr std::uintptr_t taken = 1;

  std::atomic<std::uintptr_t> word_{taken};
};

}  // namespace loomwork::detail
