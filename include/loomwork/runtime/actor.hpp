// An instance as the runtime holds it: the machine's state behind a mailbox.
// A million of these may be waiting, so what few need is in ActorNotes.
#pragma once

#include <atomic>
#include <cstdint>
#include <loomwork/machine/state.hpp>
#include <loomwork/runtime/mailbox.hpp>
#include <loomwork/runtime/observer.hpp>
#include <loomwork/runtime/result.hpp>
#include <memory>
#include <string>
#include <vector>

namespace loomwork::detail {

class Ledger;
class Turn;
struct Actor;
struct Worker;

/// A command that waits for a turn. It is destroyed once what it did can be seen from outside.
struct Letter : Pooled, Pinned {
  virtual ~Letter() = default;
  virtual void open(Turn turn) = 0;
  Letter* next = nullptr;
};

/// Someone who waits for an instance to end, or to have an incident.
struct Waiter {
  /// Runs in the instance's turn. `stopped` says that the engine's shutdown ended the instance.
  Callback<void(Result, bool stopped)> receive;
  bool only_for_end = false;
  std::atomic<bool> served{false};  // Whoever sets it first, the turn or a timeout, answers.
};

struct DeleteLedger {
  void operator()(Ledger* ledger) const noexcept;
};

struct ActorNotes : Pooled {
  std::unique_ptr<Ledger, DeleteLedger> ledger;  // With a store, each instance has one, which never changes.

  // What each turn reads comes first.
  std::vector<std::shared_ptr<Waiter>> waiters;
  bool parent_knows_of_incident = false;
  bool resumption_queued = false;
  bool stopped_by_shutdown = false;
  bool kept_for_abandoned = false;

  // Of a child. These never change.
  std::uint32_t generation = 0;
  Actor* parent = nullptr;
  Token* call = nullptr;
  const Actor* head = nullptr;
  FaultRef cause;
  std::string compensated_key;

  Token* stand_in = nullptr;  // For its attempts that are out after its end. Guarded by the parent's turn.

  // Without a store.
  std::string key;
  std::vector<Fact> history;
};

/// All is guarded by the turn, except the atomics, what never changes, and the links, which the roster guards.
struct Actor final : State, Pooled {
  Actor(const Graph& graph, FrameRef inputs, std::uint64_t number) noexcept
      : State(graph, std::move(inputs)), number(number) {}

  [[nodiscard]] static Actor& of(const Token& token) noexcept { return *static_cast<Actor*>(token.instance); }

  void retain() noexcept { references.fetch_add(1, std::memory_order_relaxed); }
  /// True if the caller must destroy it.
  [[nodiscard]] LOOMWORK_HOT bool drop_reference() noexcept {
    return is_unshared() || references.fetch_sub(1, std::memory_order_acq_rel) == 1;
  }
  /// A last reference cannot gain company: an instance that has ended is on no roster.
  [[nodiscard]] bool is_unshared() const noexcept { return references.load(std::memory_order_acquire) == 1; }
  void release() noexcept {
    if (!drop_reference()) return;
    const Graph* const owned = owns_graph ? graph : nullptr;
    delete this;
    if (owned != nullptr) owned->release();
  }

  ActorNotes& note() {
    if (!notes) notes = std::make_unique<ActorNotes>();
    return *notes;
  }
  /// Requires a store.
  [[nodiscard]] Ledger& ledger() const noexcept { return *notes->ledger; }
  /// The instance whose waiter may run this one's steps: its eldest ancestor, short of a call with a timeout.
  [[nodiscard]] const Actor* head() const noexcept { return is_child ? notes->head : this; }

  bool owns_graph = true;  // False while it borrows the reference of a caller of run().
  bool is_child = false;
  std::uint8_t depth = 0;  // How many calls of run() it is inside; at least 1 if an activity started it.
  std::atomic<std::uint32_t> references{1};        // One is its own, until it ends.
  std::atomic<Status> published{Status::running};  // Released after the state that it describes.
  std::uint8_t roster_page = 0;
  Mailbox<Letter> mailbox;
  std::uint64_t number;
  OnEnd on_end;
  Actor* previous = nullptr;
  Actor* next = nullptr;
  std::unique_ptr<ActorNotes> notes;
};

struct ReleaseActor {
  void operator()(Actor* actor) const noexcept { actor->release(); }
};
using ActorRef = std::unique_ptr<Actor, ReleaseActor>;

[[nodiscard]] inline ActorRef share(Actor& actor) noexcept {
  actor.retain();
  return ActorRef{&actor};
}

}  // namespace loomwork::detail
