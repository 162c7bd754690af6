// What goes wrong with a store.
#pragma once

#include <stdexcept>

namespace loomwork {

/// The message names the store and the cause.
class StoreError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Another engine has the store.
class StoreBusy : public StoreError {
 public:
  using StoreError::StoreError;
};

/// The writer's lease has passed to another, or its idea of the log is out of date.
class StoreFenced : public StoreError {
 public:
  using StoreError::StoreError;
};

/// What was read is not what was written.
class StoreDamaged : public StoreError {
 public:
  using StoreError::StoreError;
};

/// The store did not confirm a command in time. The command may yet take effect, and repeating it with the same key or
/// id is safe.
class OutcomeUnknown : public StoreError {
 public:
  using StoreError::StoreError;
};

}  // namespace loomwork
