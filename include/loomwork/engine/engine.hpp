// The engine: starts instances, finds them, and stops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <loomwork/data/inputs.hpp>
#include <loomwork/engine/instance.hpp>
#include <loomwork/engine/key.hpp>
#include <loomwork/graph/workflow.hpp>
#include <loomwork/runtime/options.hpp>
#include <loomwork/runtime/queries.hpp>
#include <loomwork/store/errors.hpp>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace loomwork {

/// Each call that starts an instance throws EngineStopped once `stop` has begun. Each call that waits throws
/// UsageError where waiting could deadlock: on the executor that coroutines run on, or in a condition or an observer.
/// With a store, `run` and `start` throw OutcomeUnknown if the start is not confirmed in time; each start throws
/// UnstorableValue or DefinitionError, with nothing started; and what reads the store throws StoreError.
/// Threads: call from any, activities included, unless a call says otherwise.
class Engine : detail::Pinned {
 public:
  Engine() : Engine(Options{}) {}
  /// With a store, it throws StoreError if that cannot be used, and DefinitionError if unfinished instances belong to
  /// a version of one of `.workflows` that has changed or is missing.
  explicit Engine(Options options);
  /// Calls `stop()`. It must not run on one of the engine's own threads.
  ~Engine();

  /// Starts an instance and waits for it, running its steps on this thread where it can.
  /// Throws InstanceFailed unless it completed.
  Result run(const Workflow& workflow, Inputs inputs = {});

  Instance start(const Workflow& workflow, Inputs inputs = {});
  /// A key belongs to the workflow's name. The same key again gives the same instance, and ignores `inputs`.
  Instance start(const Workflow& workflow, Inputs inputs, const Key& key);

  Instance start(const Workflow& workflow, const Key& key) { return start(workflow, {}, key); }

  /// The bulk path. It waits only while `max_active` instances are active, and never on the engine's own threads.
  void submit(const Workflow& workflow, Inputs inputs = {}, OnEnd on_end = {}) {
    offer(workflow, inputs, on_end, nullptr, true);
  }
  /// If the key is in use, `on_end` gets the result of that instance.
  void submit(const Workflow& workflow, Inputs inputs, const Key& key, OnEnd on_end = {}) {
    offer(workflow, inputs, on_end, &key, true);
  }
  void submit(const Workflow& workflow, Inputs inputs, OnEnd on_end, const Key& key) {
    offer(workflow, inputs, on_end, &key, true);
  }

  /// False, with nothing started, where `submit` would wait.
  [[nodiscard]] bool try_submit(const Workflow& workflow, Inputs inputs = {}, OnEnd on_end = {}) {
    return offer(workflow, inputs, on_end, nullptr, false);
  }
  [[nodiscard]] bool try_submit(const Workflow& workflow, Inputs inputs, const Key& key, OnEnd on_end = {}) {
    return offer(workflow, inputs, on_end, &key, false);
  }
  [[nodiscard]] bool try_submit(const Workflow& workflow, Inputs inputs, OnEnd on_end, const Key& key) {
    return offer(workflow, inputs, on_end, &key, false);
  }

  [[nodiscard]] std::optional<Instance> find(std::string_view workflow, const Key& key) const;
  [[nodiscard]] std::optional<Instance> find(const Workflow& workflow, const Key& key) const {
    return find(workflow.name(), key);
  }
  [[nodiscard]] std::optional<Instance> find(InstanceId id) const;
  /// Without a store, among the instances that have not ended, and the ended ones that are kept for their keys.
  [[nodiscard]] std::vector<Instance> list(const Filter& filter = {}) const;

  // These need a store.

  /// Deletes ended instances with their histories, and returns how many. A child stays until its parent has ended.
  std::size_t purge(const Purge& which);
  /// Deletes one instance that has ended or cannot be read. False if there is none; UsageError if it is unfinished.
  bool purge(InstanceId id);
  /// Moves the instances of `from` that are at rest to the steps of the same names in `to`, another version of it.
  MigrationReport migrate(const Workflow& from, const Workflow& to, const Migration& how = {});

  /// Returns when no step or `on_end` is running or ready, no timer is due and all is stored. A deferred step runs
  /// until it is answered. Not from the engine's own threads.
  void wait_idle();

  /// Lets work that needs neither the outside nor the clock finish within `grace`; cancels the rest, with `grace` again
  /// (a second at least) to compensate; terminates what is left; and joins the threads, so it waits for any activity
  /// that is still running. With a store it starts no new step, lets running ones commit within `grace`, leaves the
  /// rest stored, and lets go of the store. Not from the engine's own threads.
  void stop(detail::AnyDuration grace);
  /// With the grace of the options.
  void stop();

  [[nodiscard]] Stats stats() const;

  // Defined in <loomwork/asio.hpp>. Each completes with (std::exception_ptr[, what its blocking form returns]).
  template <class Token>
  auto async_run(const Workflow& workflow, Inputs inputs, Token&& token);
  template <class Token>
  auto async_run(const Workflow& workflow, Token&& token);
  template <class Token>
  auto async_start(const Workflow& workflow, Inputs inputs, Token&& token);
  template <class Token>
  auto async_start(const Workflow& workflow, Inputs inputs, Key key, Token&& token);
  template <class Token>
  auto async_submit(const Workflow& workflow, Inputs inputs, OnEnd on_end, Token&& token);
  template <class Token>
  auto async_wait_idle(Token&& token);
  template <class Token>
  auto async_stop(detail::AnyDuration grace, Token&& token);

 private:
  friend struct detail::Async;

  /// Leaves `inputs` and `on_end` as they were if it returns false.
  bool offer(const Workflow& workflow, Inputs& inputs, OnEnd& on_end, const Key* key, bool may_wait);
  Instance start_unconfirmed(const Workflow& workflow, Inputs& inputs, const Key* key, bool nests = false);
  Instance start_stored_run(const Workflow& workflow, Inputs& inputs);
  [[nodiscard]] std::optional<Instance> handle_on(detail::Actor* actor) const;
  [[nodiscard]] detail::Durability& durability(std::string_view call) const;
  void refuse_from_inside(std::string_view call) const;

  std::shared_ptr<detail::Runtime> runtime_;
};

}  // namespace loomwork
