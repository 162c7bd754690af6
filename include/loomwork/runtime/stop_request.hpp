// Whether an attempt has been asked to stop, kept in its token's attachment.
// A std::stop_source allocates, so there is none until the activity asks for its token.
#pragma once

#include <atomic>
#include <loomwork/machine/state.hpp>
#include <loomwork/support/pool.hpp>
#include <stop_token>

namespace loomwork::detail {

/// The attachment is null; or the token's own address, for "asked before there was a source"; or a Source.
class StopRequest {
 public:
  explicit StopRequest(Token& token) noexcept : token_(token) {}

  /// For an attempt that has not begun.
  [[nodiscard]] LOOMWORK_HOT bool was_made_early() const noexcept {
    return word().load(std::memory_order_relaxed) != nullptr;
  }

  /// In the turn. Runs the activity's stop callbacks.
  void make() const noexcept {
    void* found = nullptr;
    if (!word().compare_exchange_strong(found, &token_) && found != &token_)
      static_cast<Source*>(found)->source.request_stop();
  }

  /// As `make`, but only for an activity that has asked for its token: one that has not begun still runs.
  void make_if_watched() const noexcept {
    if (word().load() != nullptr) make();
  }

  /// From the attempt.
  [[nodiscard]] std::stop_token token() const {
    void* found = word().load();
    while (found == nullptr || found == &token_) {
      auto made = std::make_unique<Source>();
      if (found != nullptr) made->source.request_stop();
      if (word().compare_exchange_strong(found, made.get())) found = made.release();
    }
    return static_cast<Source*>(found)->source.get_token();
  }

  /// In the turn, once the attempt has returned: whether it had a stop token, and that was stopped.
  [[nodiscard]] bool was_heard() const noexcept {
    void* const found = token_.attachment;
    return found != nullptr && found != &token_ && static_cast<Source*>(found)->source.stop_requested();
  }

  /// In the turn, once the attempt has returned.
  LOOMWORK_HOT void clear() const noexcept {
    if (token_.attachment != nullptr) [[unlikely]] {
      void* const found = std::exchange(token_.attachment, nullptr);
      if (found != &token_) delete static_cast<Source*>(found);
    }
  }

 private:
  struct Source : Pooled {
    std::stop_source source;
  };
  [[nodiscard]] std::atomic_ref<void*> word() const noexcept { return std::atomic_ref{token_.attachment}; }

  Token& token_;
};

}  // namespace loomwork::detail
