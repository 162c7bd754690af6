// What goes wrong with a variable.
#pragma once

#include <stdexcept>

namespace loomwork {

/// A variable is not set, or is not of the type asked for.
class VariableError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A value cannot go into the store: its type has no codec, or it is too large. It is never retried.
class UnstorableValue : public VariableError {
 public:
  using VariableError::VariableError;
};

/// A stored value does not decode as the type asked for, or a transient one is gone. In a step or a condition it
/// leaves an incident, since the program is at fault and not the instance.
class UnreadableValue : public VariableError {
 public:
  using VariableError::VariableError;
};

}  // namespace loomwork
