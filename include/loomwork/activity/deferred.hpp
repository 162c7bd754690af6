// The handle through which a callback API finishes a step after its activity has returned.
#pragma once

#include <concepts>
#include <exception>
#include <loomwork/activity/errors.hpp>
#include <loomwork/data/var.hpp>
#include <loomwork/data/writes.hpp>
#include <loomwork/support/function.hpp>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <type_traits>
#include <utility>

namespace loomwork {
namespace detail {

/// Where the answer to a deferred step meets whoever waits for it; either may come first.
class Answer : Pinned {
 public:
  using Receiver = Callback<void(Writes, std::exception_ptr)>;

  Answer(std::string step, std::stop_token stop) : step_(std::move(step)), stop_(std::move(stop)) {}

  /// These three throw UsageError once the answer is given.
  void set(const Name& name, Value value);
  void update(const Name& name, Update update);
  void give(std::exception_ptr error);
  /// Fails the step, unless the answer is given.
  void drop() noexcept;

  /// `receiver` runs once: here if the answer is given, or else in the call that gives it.
  void send_to(Receiver receiver);
  /// For one who polls instead. Empty until the answer is given.
  [[nodiscard]] std::optional<std::pair<Writes, std::exception_ptr>> take();
  [[nodiscard]] const std::stop_token& stop_token() const noexcept { return stop_; }

 private:
  std::unique_lock<std::mutex> lock_open();
  void deliver(std::unique_lock<std::mutex> lock);

  std::string step_;
  std::stop_token stop_;
  std::mutex mutex_;  // Guards what follows.
  bool given_ = false;
  Writes writes_;
  std::exception_ptr error_;
  Receiver receiver_;
};

}  // namespace detail

/// From `ctx.defer()`. Copies share one step, and the step fails if the last is dropped with no answer.
/// Threads: call from any, also after the engine is gone. After `complete` or `fail`, each call throws UsageError.
/// The answer to a step that has timed out, or whose activity threw, is accepted and dropped.
class Deferred {
 public:
  Deferred() = default;
  explicit Deferred(std::shared_ptr<detail::Answer> answer) {
    detail::Answer* const pointer = answer.get();
    answer_ = {pointer, [kept = std::move(answer)](detail::Answer* last) { last->drop(); }};
  }

  template <class T>
  void set(const Var<T>& var, std::type_identity_t<T> value) const {
    answer().set(var.id(), detail::Value::make<T>(var.type(), std::move(value)));
  }
  template <class T>
  void erase(const Var<T>& var) const {
    answer().set(var.id(), {});
  }
  template <class T, class F, class... Args>
  void update(const Var<T>& var, F function, Args... args) const {
    answer().update(var.id(), detail::make_update(var, function, std::move(args)...));
  }

  /// Commits the writes of the activity and of this handle together.
  void complete() const { answer().give(nullptr); }

  void fail(std::exception_ptr error) const {
    answer().give(error ? std::move(error)
                        : std::make_exception_ptr(std::runtime_error{"failed with no reason given"}));
  }
  void fail(const std::string& message) const { fail(std::runtime_error{message}); }
  template <std::derived_from<std::exception> E>
  void fail(E error) const {
    fail(std::make_exception_ptr(std::move(error)));
  }

  [[nodiscard]] std::stop_token stop_token() const { return answer().stop_token(); }
  explicit operator bool() const noexcept { return answer_ != nullptr; }

 private:
  [[nodiscard]] detail::Answer& answer() const {
    if (!answer_)
      throw UsageError{"this Deferred belongs to no step: it was moved from, or never came from ctx.defer()"};
    return *answer_;
  }

  std::shared_ptr<detail::Answer> answer_;
};

}  // namespace loomwork
