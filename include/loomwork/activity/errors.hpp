// How a step fails: the exceptions with a meaning to the engine, and the record of any failure.
#pragma once

#include <exception>
#include <loomwork/data/variable_error.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace loomwork {

/// Why a step or an instance failed. All fields are empty if nothing did.
struct Error {
  std::string step{};
  std::string message{};
  std::string code{};  ///< A Failure's code; otherwise empty.
  /// Read back from a store, it is a Failure, a TimedOut, a WriteConflict or else a std::runtime_error.
  std::exception_ptr exception{};

  explicit operator bool() const noexcept { return exception != nullptr; }
};

/// A business answer, such as a declined card. It is not retried, and `catch_("code", ...)` takes it.
class Failure : public std::runtime_error {
 public:
  explicit Failure(std::string code, const std::string& message = {})
      : std::runtime_error(message.empty() ? code : message), code(std::move(code)), message(message) {}

  std::string code;
  std::string message;
};

/// A step, wait or block outlasted its `with_timeout`.
class TimedOut : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A step set a variable that another step wrote while it ran. It is never retried.
class WriteConflict : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A call that cannot be right where or when it was made. It changes nothing.
class UsageError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

namespace detail {

struct Diagnosis {
  Error error;
  bool retryable = true;
  bool outcome_unknown = false;  // The step may have taken effect.
  bool needs_operator = false;   // It leaves an incident, whatever the definition says.
  /// Set if the exception was read back from a store, and so has lost its type: the types of catch_ that took it.
  std::optional<std::vector<std::string>> caught_as{};
};

/// What `call` throws, or null.
template <class Call>
std::exception_ptr outcome_of(Call&& call) noexcept {
  try {
    std::forward<Call>(call)();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

/// Reads any exception, also of a type that does not derive from std::exception.
inline Diagnosis diagnose(std::string step, std::exception_ptr exception) {
  Diagnosis found{{std::move(step), {}, {}, exception}};
  try {
    std::rethrow_exception(std::move(exception));
  } catch (const Failure& failure) {
    found.error.message = failure.what();
    found.error.code = failure.code;
    found.retryable = false;
  } catch (const WriteConflict& conflict) {
    found.error.message = conflict.what();
    found.retryable = false;
  } catch (const UnstorableValue& refusal) {
    found.error.message = refusal.what();
    found.retryable = false;
  } catch (const UnreadableValue& refusal) {
    found.error.message = refusal.what();
    found.needs_operator = true;
  } catch (const std::exception& error) {
    found.error.message = error.what();
  } catch (const std::string& text) {
    found.error.message = text;
  } catch (const char* text) {
    found.error.message = text != nullptr ? text : "";
  } catch (...) {
    found.error.message = "threw a value that is not a std::exception";
  }
  return found;
}

}  // namespace detail
}  // namespace loomwork
