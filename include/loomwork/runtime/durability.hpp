// All that the runtime knows of storage: one interface for an engine's side and one for an instance's.
// The folder durable/ implements both. Without a store neither exists, and nothing of that folder is linked.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <loomwork/machine/machine.hpp>
#include <loomwork/runtime/actor.hpp>
#include <loomwork/runtime/queries.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace loomwork::detail {

/// Sends an instance's facts to the store, and holds back what depends on them until they are there.
/// Each call that takes a Turn, a Token or a fact comes in the instance's turn.
class Ledger : public Pooled, Pinned {
 public:
  Ledger(InstanceId id, const std::string& workflow) noexcept : id(id), workflow(workflow) {}
  virtual ~Ledger() = default;

  /// The first turn: starts a new instance, or resumes one that was read from the store.
  virtual void begin(Turn turn) = 0;
  /// Throws UnstorableValue, with nothing recorded.
  virtual void record(const Token* token, facts::Any fact) = 0;
  virtual void notice(Turn turn, const Notice& notice) = 0;
  /// Hands over the facts so far, so that they lie before any that a letter causes in another instance.
  virtual void send() = 0;
  /// Settles the machine, and does what has become durable. Returns the status that may be published.
  [[nodiscard]] virtual Status settle(Turn turn) = 0;
  /// For a waiter, while that status is `incident`.
  [[nodiscard]] virtual Result shown_incident() const = 0;

  /// The attempt starts once all that is recorded so far is durable.
  virtual void hold(Token& token) = 0;
  /// These take the place of the machine's `complete` and `fail`.
  virtual void complete(Turn turn, Token& token, Writes& writes) = 0;
  virtual void fail(Turn turn, Token& token, std::exception_ptr error) = 0;

  /// Gives a new child its ledger. Throws UnstorableValue.
  virtual void open_child(Token& call, Actor& child) = 0;
  /// In an ended child, once its parent has recorded the result.
  virtual void close_child() = 0;

  /// Leaves the instance as it is in the store, and records nothing from then on. If it returns true, the copy in
  /// memory is to be terminated; otherwise it has ended, and will say so once that is durable.
  virtual bool dismiss(Turn turn) = 0;
  [[nodiscard]] virtual bool is_dismissed() const noexcept = 0;
  /// Throws why the instance takes no command, if it does not.
  virtual void require_live() const = 0;
  /// As `require_live`, for a waiter.
  virtual void require_awaitable() const = 0;

  const InstanceId id;
  const std::string& workflow;
  std::atomic<Status> shown{Status::running};  // As it is in the store.
  std::atomic<std::uint32_t> pins{0};          // Handles, which keep it in memory.
  std::atomic<bool> is_awaited{false};         // By an activity, which cannot return until it ends.
};

/// An instance that a handle is to be made of. With a store, one pin comes with it.
struct Started {
  ActorRef actor;
  bool is_new = false;
};

/// Threads: call from any. What reads the store throws StoreError, and EngineStopped once it is closed.
class Durability : Pinned {
 public:
  Durability() = default;
  virtual ~Durability() = default;

  /// Resumes what the store holds, once the engine's threads are there.
  virtual void resume() = 0;
  /// Throws what `start` would.
  virtual void vet(const Graph& graph, const Frame& inputs) = 0;
  /// The instance with that key; or else a new one, whose first turn the caller has. Throws UnstorableValue, and
  /// DefinitionError.
  [[nodiscard]] virtual Started start(Worker& worker, const Graph& graph, FrameRef inputs,
                                      std::optional<std::string_view> key) = 0;
  /// For one that no handle is to be made of. The caller has its first turn.
  [[nodiscard]] virtual Actor& start_in_bulk(Worker& worker, const Graph& graph, FrameRef inputs) = 0;
  /// Returns when what the instance has done so far is durable and can be seen. Throws OutcomeUnknown.
  virtual void confirm(Actor& actor) = 0;
  virtual void unpin(Actor& actor) noexcept = 0;

  [[nodiscard]] virtual ActorRef find(InstanceId id) = 0;
  [[nodiscard]] virtual ActorRef find(std::string_view workflow, std::string_view key) = 0;
  /// Calls `take` with each.
  virtual void list(const Filter& filter, Callback<void(ActorRef)> take) = 0;
  [[nodiscard]] virtual std::vector<Fact> history(Actor& actor) = 0;
  virtual std::size_t purge(const Purge& which) = 0;
  virtual bool purge(InstanceId id) = 0;
  virtual MigrationReport migrate(const Graph& from, const Graph& to, const Migration& how) = 0;
  virtual void describe(Stats& stats) = 0;

  /// The time that it gave to `Timers::set_outside` has come.
  virtual void on_due() = 0;
  /// For a shutdown: a store that fails from now on is not tried again.
  virtual void hurry() = 0;
  /// Once no instance is in memory: writes what is left, and lets go of the store.
  virtual void close() noexcept = 0;
};

}  // namespace loomwork::detail
