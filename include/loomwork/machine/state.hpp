// All that an instance is: tokens in a tree of scopes, and its variables. Only a Machine changes it.
// While an attempt is out, its token's node, id, attempt and snapshot, and each enclosing scope's `info`, `parent`,
// `cause` and `undone`, stay as they are, so the thread that runs the activity may read them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <loomwork/activity/errors.hpp>
#include <loomwork/data/frame.hpp>
#include <loomwork/graph/graph.hpp>
#include <loomwork/machine/life_cycles.hpp>
#include <loomwork/support/pool.hpp>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>

namespace loomwork::detail {

struct Scope;
struct InnerScope;
struct State;

/// Numbers each arrival of a token at a node, and each completion that can be undone, in order, within one instance.
using Serial = std::uint64_t;

struct Fault : Diagnosis {
  ScopeId catcher = none;  // The nearest scope with a matching catch, and that catch's handler.
  NodeId handler = none;
  bool restarts = false;  // No failure: its block is to run again as a unit.
};
using FaultRef = std::shared_ptr<const Fault>;

/// What steps have done that no compensation of their own will undo. Each includes the one before.
enum class Effects : std::uint8_t { none = 0, some = 1, unrepeatable = 3 };
constexpr void operator|=(Effects& effects, Effects more) {
  effects = static_cast<Effects>(static_cast<std::uint8_t>(effects) | static_cast<std::uint8_t>(more));
}

enum class Role : std::uint8_t {
  ordinary,
  watcher,  // Does not keep its scope alive.
  hold,     // Stands in for the abandoned attempts that its scope waits for.
};

enum class Outing : std::uint8_t {
  none,
  ready,
  begun,  // Only where the host says when an attempt begins.
};

struct Token : Pooled {
  /// The links and the unions are set by the state that uses them.
  Token(State& instance, Scope& scope) noexcept : instance(&instance), scope(&scope) {}

  Token* previous;  // Among the tokens of its scope, or the abandoned ones.
  Token* next;
  State* instance;
  Scope* scope;
  const Node* at = nullptr;  // The same as `node`, and three loads nearer.
  Token* link;               // The next on the agenda, or the next listener.
  union {
    Frame* snapshot;           // Owned, while `is_out`.
    InnerScope* inner;         // While nested.
    Token* previous_listener;  // While waiting for a signal.
  };
  union {
    void* attachment;   // The host's, while `is_out`.
    Duration::rep due;  // While its timer on the wall clock is set.
  };
  Serial visit = 0;  // Its identity in facts. The same for every attempt.
  NodeId node = none;
  std::uint32_t attempt = 1;
  std::uint32_t timer = 0;  // The host's.
  TokenState state = TokenState::arriving;
  Role role = Role::ordinary;
  Outing outing = Outing::none;
  bool has_undo_entry = false;  // From an attempt with an unknown outcome.

  /// An attempt or a child has not returned.
  [[nodiscard]] bool is_out() const noexcept { return outing != Outing::none; }
};

LOOMWORK_HOT void link(Token*& first, Token& token) {
  token.previous = nullptr;
  token.next = first;
  if (first != nullptr) first->previous = &token;
  first = &token;
}

LOOMWORK_HOT void unlink(Token*& first, Token& token) {
  (token.previous != nullptr ? token.previous->next : first) = token.next;
  if (token.next != nullptr) token.next->previous = token.previous;
}

/// Something to run if the scope is undone: a step's compensation, or, with no variables, a finalizer.
struct Undo {
  Serial order;
  Serial visit;
  NodeId step;
  NodeId runs;
  FrameRef variables;
};

/// The part of a scope that only failure and compensation use.
struct ScopeNotes : Pooled {
  PoolVector<Undo> undo;
  PoolVector<std::pair<Name, Value>> taken;  // The signals that a block needs again if it restarts as a unit.
  bool undo_is_sorted = true;
  FaultRef fault;
  bool skips_own_compensation = false;  // A step in it threw, or the compensation is in `undo` already.
  Serial sealed_at = 0;
  EdgeId diversion = none;
  std::uint32_t abandoned = 0;  // Here or further in. A closed scope is kept until there are none.
};

struct Scope : Pinned {
  explicit Scope(ScopeId info) noexcept : info(info) {}

  Token* tokens = nullptr;
  std::uint32_t* counters = nullptr;  // For its joins; made at the first arrival.
  std::unique_ptr<ScopeNotes> notes;
  std::uint32_t live = 0;  // Tokens other than watchers.
  ScopeId info;
  ScopeState state = ScopeState::active;
  bool sealed = false;        // A failure that reaches it is an incident.
  bool shielded = false;      // A compensation or finalizer: only terminating stops it.
  bool compensating = false;  // It is in a compensation, or is one.
  bool finalized = false;
  Effects effects = Effects::none;

  [[nodiscard]] InnerScope* as_inner() noexcept;
  [[nodiscard]] const InnerScope* as_inner() const noexcept;
  [[nodiscard]] Scope* outer() const noexcept;
  std::span<std::uint32_t> make_counters(const Graph& graph);
  void drop_counters(const Graph& graph) noexcept;
};

struct InnerScope : Scope, Pooled {
  InnerScope(Token& owner, ScopeId info) noexcept : Scope(info), parent(owner.scope), owner(&owner) {}
  InnerScope(Scope& parent, ScopeId info) noexcept : Scope(info), parent(&parent), owner(nullptr) {}

  struct Undone {
    NodeId step = none;
    Serial visit = 0;
  };

  Scope* parent;
  Token* owner;
  FaultRef cause;  // What a handler, compensation or finalizer is running for.
  Undone undone;   // These two are set in a compensation:
  FrameRef view;   // the variables as the step left them, and its own writes since.
};

inline InnerScope* Scope::as_inner() noexcept { return info == root_scope ? nullptr : static_cast<InnerScope*>(this); }
inline const InnerScope* Scope::as_inner() const noexcept {
  return info == root_scope ? nullptr : static_cast<const InnerScope*>(this);
}
inline Scope* Scope::outer() const noexcept {
  return info == root_scope ? nullptr : static_cast<const InnerScope*>(this)->parent;
}

struct Incident {
  Token* token;
  FaultRef fault;
};

struct KeptSignal {
  Serial order;
  Value payload;
};

/// The part of an instance that most never use.
struct Rarities : Pooled {
  std::map<Serial, Incident> incidents;  // By visit.
  std::unordered_map<Name, std::deque<KeptSignal>, Name::Hash> signals;
  std::size_t kept_signals = 0;
  std::set<std::string, std::less<>> signal_ids;
  PoolVector<Token*> joining;
  Token* abandoned = nullptr;
};

struct State : Pinned {
  /// Does not own the graph.
  State(const Graph& graph, FrameRef inputs) noexcept : graph(&graph), variables(std::move(inputs)) {}
  ~State() {
    if (root.tokens != nullptr || rarities) [[unlikely]]
      drop_tokens();
  }

  Scope root{root_scope};
  const Graph* graph;
  FrameRef variables;
  Token* agenda = nullptr;     // A stack of tokens in transition. Between commands, its top awaits a decision.
  Token* listeners = nullptr;  // A ring of tokens that wait for a signal, from the oldest.
  std::unique_ptr<Rarities> rarities;
  Serial serial = 0;
  std::uint32_t attempts = 0;  // Of activities, out and not abandoned.
  Status status = Status::running;

  [[nodiscard]] bool has_abandoned() const noexcept { return rarities && rarities->abandoned != nullptr; }
  /// Why it failed, or its oldest incident; otherwise null.
  [[nodiscard]] const Error* error() const noexcept;
  /// Every token, the abandoned ones too.
  [[nodiscard]] std::vector<Token*> all_tokens() const;
  /// As the newest.
  void add_listener(Token& token) noexcept {
    if (listeners == nullptr) listeners = token.previous_listener = &token;
    token.previous_listener = std::exchange(listeners->previous_listener, &token);
    token.previous_listener->link = &token;
    token.link = listeners;
  }
  /// Whether the token's `due` is set.
  [[nodiscard]] bool has_wall_timer(const Token& token) const noexcept {
    return token.state == TokenState::backing_off ||
           (token.state == TokenState::waiting && graph->wait_of(token.node).timer != none);
  }

 private:
  void drop_tokens() noexcept;
};

inline std::span<std::uint32_t> Scope::make_counters(const Graph& graph) {
  const std::size_t count = graph.scopes[info].counters;
  counters = static_cast<std::uint32_t*>(Pool::allocate(count * sizeof(std::uint32_t)));
  std::fill_n(counters, count, 0U);
  return {counters, count};
}

inline void Scope::drop_counters(const Graph& graph) noexcept {
  if (counters == nullptr) return;
  Pool::free(std::exchange(counters, nullptr), graph.scopes[info].counters * sizeof(std::uint32_t));
}

}  // namespace loomwork::detail
