// A handle on one instance.
#pragma once

#include <exception>
#include <loomwork/data/var.hpp>
#include <loomwork/engine/key.hpp>
#include <loomwork/runtime/observer.hpp>
#include <loomwork/runtime/result.hpp>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace loomwork {

namespace detail {
class Runtime;
struct Actor;
struct Async;
}  // namespace detail

/// A signal was sent to an instance that has ended.
class InstanceEnded : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Copies name the same instance. Dropping one does not stop it, and one may outlive its engine.
/// With a store, it keeps its instance in memory.
/// A command has taken effect, and is stored, when it returns; or it throws OutcomeUnknown. From a condition, an update
/// function, a stop callback or an observer it may instead be queued, and its errors are then not reported. Threads:
/// call from any.
class Instance {
 public:
  /// Names nothing: each call throws UsageError.
  Instance() = default;

  [[nodiscard]] InstanceId id() const;
  [[nodiscard]] const std::string& workflow() const;
  [[nodiscard]] Status status() const;
  /// False if `start` found its key in use, or if the handle came from `find` or `list`.
  [[nodiscard]] bool was_new() const noexcept { return was_new_; }

  /// Returns when it has ended or has an incident. Throws EngineStopped if a shutdown ended it.
  Result wait() const;  // NOLINT(*-nodiscard): waiting is its effect
  /// `patience` is real time, whatever the engine's clock.
  std::optional<Result> wait_for(detail::AnyDuration patience) const;  // NOLINT(*-nodiscard)

  /// Goes to the oldest wait for it, or is kept for the next. A repeat of an `id` does nothing, even after the end.
  /// Throws InstanceEnded, or UsageError if the workflow expects another type; neither changes anything.
  template <class T>
  void signal(const Signal<T>& signal, std::type_identity_t<T> value, const std::optional<Key>& id = {}) const {
    send_signal(signal.id(), detail::Value::make<T>(signal.type(), std::move(value)), id);
  }
  void signal(const Signal<>& signal, const std::optional<Key>& id = {}) const { send_signal(signal.id(), {}, id); }

  /// Asks running steps to stop, awaits them, then compensates. Does nothing to one that is failing or has ended.
  void cancel() const;
  /// As `cancel`, with no compensation and no `finally_`. Called again, it stops waiting for running steps.
  void terminate() const;
  /// Gives each step that has an incident one more attempt. Throws UsageError if there is none.
  void retry() const;

  /// Its facts so far. Throws UsageError unless the engine has a store or `.history = true`.
  [[nodiscard]] std::vector<Fact> history() const;

  // Defined in <loomwork/asio.hpp>. Each completes with (std::exception_ptr[, what its blocking form returns]).
  template <class Token>
  auto async_wait(Token&& token) const;
  template <class Token>
  auto async_wait_for(detail::AnyDuration patience, Token&& token) const;
  template <class T, class Token>
  auto async_signal(const Signal<T>& signal, std::type_identity_t<T> value, Token&& token) const;
  template <class Token>
  auto async_signal(const Signal<>& signal, Token&& token) const;
  template <class Token>
  auto async_cancel(Token&& token) const;
  template <class Token>
  auto async_terminate(Token&& token) const;
  template <class Token>
  auto async_retry(Token&& token) const;

 private:
  friend class Engine;
  friend struct detail::Async;

  /// Takes over one reference to the actor.
  Instance(std::shared_ptr<detail::Runtime> runtime, detail::Actor* actor, bool was_new);
  [[nodiscard]] detail::Actor& actor() const;
  /// Once the store, if there is one, has all that the instance has done.
  [[nodiscard]] Instance confirmed() &&;
  void confirm() const;
  /// Runs `command(turn)`, and throws what it throws.
  template <class Command>
  void give(Command command) const;
  void send_signal(const detail::Name& name, detail::Value payload, const std::optional<Key>& id) const;

  std::shared_ptr<detail::Runtime> runtime_;
  std::shared_ptr<detail::Actor> actor_;
  bool was_new_ = false;
};

/// What `run` throws unless the instance completed.
class InstanceFailed : public std::runtime_error {
 public:
  InstanceFailed(Instance instance, Result result);

  [[nodiscard]] const Result& result() const noexcept { return *result_; }
  [[nodiscard]] Status status() const noexcept { return result_->status(); }
  [[nodiscard]] const Error& error() const noexcept { return result_->error(); }
  /// For `retry()`, if it has an incident.
  [[nodiscard]] const Instance& instance() const noexcept { return instance_; }

 private:
  Instance instance_;
  std::shared_ptr<const Result> result_;
};

}  // namespace loomwork
