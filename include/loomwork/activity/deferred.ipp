#pragma once

#include <loomwork/activity/deferred.hpp>
#include <loomwork/support/text.hpp>

namespace loomwork::detail {

LOOMWORK_INLINE std::unique_lock<std::mutex> Answer::lock_open() {
  std::unique_lock lock{mutex_};
  if (given_) throw UsageError{concat({"deferred step ", in_quotes(step_), " was already completed or failed"})};
  return lock;
}

LOOMWORK_INLINE void Answer::set(const Name& name, Value value) {
  const auto lock = lock_open();
  writes_.set(name, std::move(value));
}

LOOMWORK_INLINE void Answer::update(const Name& name, Update update) {
  const auto lock = lock_open();
  writes_.update(name, std::move(update));
}

LOOMWORK_INLINE void Answer::give(std::exception_ptr error) {
  auto lock = lock_open();
  given_ = true;
  error_ = std::move(error);
  deliver(std::move(lock));
}

LOOMWORK_INLINE void Answer::drop() noexcept {
  std::unique_lock lock{mutex_};
  if (given_) return;
  given_ = true;
  error_ = std::make_exception_ptr(std::runtime_error{
      concat({"the handle of deferred step ", in_quotes(step_), " was dropped without complete() or fail()"})});
  deliver(std::move(lock));
}

LOOMWORK_INLINE void Answer::send_to(Receiver receiver) {
  std::unique_lock lock{mutex_};
  receiver_ = std::move(receiver);
  deliver(std::move(lock));
}

LOOMWORK_INLINE std::optional<std::pair<Writes, std::exception_ptr>> Answer::take() {
  const std::lock_guard lock{mutex_};
  if (!given_) return std::nullopt;
  return std::pair{std::move(writes_), error_};
}

LOOMWORK_INLINE void Answer::deliver(std::unique_lock<std::mutex> lock) {
  if (!given_ || !receiver_) return;
  Receiver receiver = std::move(receiver_);
  lock.unlock();
  receiver(std::move(writes_), std::move(error_));
}

}  // namespace loomwork::detail
