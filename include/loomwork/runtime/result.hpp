// How an instance stood when it ended or had an incident.
#pragma once

#include <loomwork/activity/errors.hpp>
#include <loomwork/activity/instance_id.hpp>
#include <loomwork/data/encoded.hpp>
#include <loomwork/data/frame.hpp>
#include <loomwork/data/var.hpp>
#include <loomwork/machine/status.hpp>
#include <loomwork/support/function.hpp>
#include <memory>
#include <stdexcept>
#include <utility>

namespace loomwork {

/// The engine is stopping, so it starts nothing; or it stopped the instance that was waited for.
class EngineStopped : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A value: it may outlive its engine. Threads: any number may read one.
class Result {
 public:
  /// Has no variables. Asio needs it to report an error.
  Result() : variables_(detail::FrameRef::with_room(0)) {}
  Result(InstanceId id, Status status, detail::FrameRef variables, std::shared_ptr<const Error> error) noexcept
      : id_(id), status_(status), variables_(std::move(variables)), error_(std::move(error)) {}
  Result(const Result& other)
      : Result(other.id_, other.status_, detail::FrameRef::copy_of(*other.variables_), other.error_) {}
  Result(Result&&) noexcept = default;
  Result& operator=(const Result& other) { return *this = Result{other}; }
  Result& operator=(Result&&) noexcept = default;
  ~Result() = default;

  [[nodiscard]] InstanceId id() const noexcept { return id_; }
  [[nodiscard]] Status status() const noexcept { return status_; }

  /// Empty unless it failed or has an incident.
  [[nodiscard]] const Error& error() const& noexcept {
    static const Error no_error;
    return error_ ? *error_ : no_error;
  }
  [[nodiscard]] Error error() const&& { return error(); }

  /// Throws VariableError if the variable is not set or has another type.
  template <class T>
  [[nodiscard]] const T& get(const Var<T>& var) const& {
    return checked(var, variables_->value_of(var.id()));
  }
  template <class T>
  [[nodiscard]] T get(const Var<T>& var) const&& {
    return get(var);
  }

  /// Null if the variable is not set. Good while this object lives.
  template <class T>
  [[nodiscard]] const T* find(const Var<T>& var) const {
    const detail::Value* value = variables_->value_of(var.id());
    return value != nullptr ? &checked(var, value) : nullptr;
  }

 private:
  template <class T>
  static const T& checked(const Var<T>& var, const detail::Value* value) {
    if (value == nullptr || !value->holds<T>(var.type())) [[unlikely]]
      value = decode_or_refuse(var, value);
    return value->as<T>();
  }
  LOOMWORK_COLD static const detail::Value* decode_or_refuse(const detail::Named& var, const detail::Value* found) {
    if (const detail::Value* value = detail::decoded(found, var.type())) return value;
    detail::throw_unusable("cannot read", var.id(), found, var.type());
  }

  InstanceId id_;
  Status status_ = Status::running;
  detail::FrameRef variables_;  // Never shared, since its count is not atomic.
  std::shared_ptr<const Error> error_;
};

/// Runs once, on an engine thread or the host's executor, when an instance has ended. It is not called for an incident.
using OnEnd = detail::Callback<void(const Result&)>;

}  // namespace loomwork
