// All that an activity sees of the engine.
#pragma once

#include <exception>
#include <loomwork/activity/deferred.hpp>
#include <loomwork/activity/errors.hpp>
#include <loomwork/activity/instance_id.hpp>
#include <loomwork/data/variables.hpp>
#include <loomwork/support/text.hpp>
#include <loomwork/support/time.hpp>
#include <memory>
#include <stop_token>
#include <string>
#include <type_traits>
#include <utility>

namespace loomwork {

class Context;
class Executor;

namespace detail {

/// An attempt that goes on after its activity's call has returned. Destroying it unfinished fails the step.
class Suspended : Pinned {
 public:
  virtual ~Suspended() = default;
  [[nodiscard]] virtual Context& context() = 0;
  [[nodiscard]] virtual const Executor& executor() const = 0;
  virtual void finish(std::exception_ptr error) noexcept = 0;
};

std::unique_ptr<Suspended> suspend(Context& context);

}  // namespace detail

/// One attempt of one step. It reads the variables as they were when it became ready, plus its own writes, which
/// commit together when it succeeds and vanish when it fails.
/// Threads: use from one at a time, and not after the activity has ended.
class Context : public Variables {
 public:
  /// The step fails with WriteConflict if another step writes the variable before this one commits.
  /// With a store, it throws UnstorableValue at once for a type that has no codec.
  template <class T>
  LOOMWORK_HOT void set(const Var<T>& var, std::type_identity_t<T> value) {
    if (!var.type().suits_a_store()) refuse_if_stored(var);
    writes_.set(var.id(), detail::Value::make<T>(var.type(), std::move(value)));
  }
  template <class T>
  void erase(const Var<T>& var) {
    writes_.set(var.id(), {});
  }

  /// Calls `function(T&, args...)` on the newest value when the step commits, so it never conflicts. The variable must
  /// be set by then. The function works on a copy, unless it is noexcept; a `get` before the commit calls it once more.
  template <class T, class F, class... Args>
  void update(const Var<T>& var, F function, Args... args) {
    writes_.update(var.id(), detail::make_update(var, function, std::move(args)...));
  }

  /// Keeps the step open after the activity returns, until the handle answers. Throws UsageError the second time.
  [[nodiscard]] Deferred defer() {
    std::shared_ptr<detail::Answer>& answer = ending().answer;
    if (answer) throw UsageError{reader() + " called defer() twice"};
    answer = std::make_shared<detail::Answer>(step(), stop_token());
    return Deferred{answer};
  }

  /// From 1.
  [[nodiscard]] virtual int attempt() const = 0;
  /// Asks the activity to stop: on a timeout, or when its scope fails or is cancelled.
  [[nodiscard]] virtual std::stop_token stop_token() const = 0;
  /// By the engine's clock.
  [[nodiscard]] virtual TimePoint now() const = 0;
  [[nodiscard]] virtual InstanceId instance_id() const = 0;
  [[nodiscard]] virtual std::string step() const = 0;
  /// The same on every attempt of this step, and different for any other step, iteration or instance.
  [[nodiscard]] virtual std::string idempotency_key() const = 0;
  /// In a compensation, the key of the step being undone. Elsewhere it throws UsageError.
  [[nodiscard]] virtual std::string compensated_key() const = 0;
  /// The failure that led here, in a `catch_`, a `finally_` or a compensation. Empty if there is none.
  [[nodiscard]] virtual const Error& error() const = 0;

 protected:
  using Variables::Variables;
  LOOMWORK_HOT ~Context() = default;

  [[nodiscard]] std::string reader() const override { return "step " + detail::in_quotes(step()); }
  [[nodiscard]] virtual std::unique_ptr<detail::Suspended> suspend() = 0;
  virtual void refuse_if_stored(const detail::Named& /*var*/) const {}

  /// Any end other than a plain return, behind one pointer so that the plain one costs one test.
  struct Ending : detail::Pooled {
    std::shared_ptr<detail::Answer> answer;
    std::exception_ptr error;
    bool is_suspended = false;
  };
  Ending& ending() {
    if (!ending_) ending_.reset(new Ending);
    return *ending_;
  }
  std::unique_ptr<Ending, detail::DeleteAside> ending_;

  friend std::unique_ptr<detail::Suspended> detail::suspend(Context& context);
};

inline std::unique_ptr<detail::Suspended> detail::suspend(Context& context) { return context.suspend(); }

}  // namespace loomwork
