// How a host watches what its instances do.
#pragma once

#include <loomwork/activity/errors.hpp>
#include <loomwork/activity/instance_id.hpp>
#include <loomwork/machine/status.hpp>
#include <loomwork/support/config.hpp>
#include <loomwork/support/time.hpp>
#include <string>

namespace loomwork {

/// Something that happened to an instance. It never holds a variable's value.
struct Fact {
  FactKind kind;
  InstanceId instance;
  std::string workflow;
  std::string step;  ///< Empty if it is about the whole instance.
  int attempt;       ///< From 1; 0 if there is none.
  TimePoint time;
  std::string detail;  ///< An error's message, a signal's name, or the final status.
};

/// Threads: calls for one instance come in order and never overlap; calls for different ones do.
/// They come inside the instance's turn, so they must be quick and must not wait for the engine.
/// With a store, a fact is told once it is durable.
class Observer : detail::Pinned {
 public:
  Observer() = default;
  virtual ~Observer() = default;

  virtual void on_fact(const Fact& /*fact*/) {}
  /// Something threw where no step could fail: an `on_end`, a completion handler, or an observer. `step` says which.
  virtual void on_callback_error(const Error& /*error*/) {}
  /// The store has failed, or fails for a new reason. The engine keeps trying. It comes outside any turn.
  virtual void on_store_error(const std::string& /*message*/) {}
};

}  // namespace loomwork
