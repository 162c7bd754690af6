// The compiled form of every definition: flat arrays of nodes and edges in nested scopes.
// A token enters a node by the node's Join rule, does what its kind says, and leaves along its edges.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <limits>
#include <loomwork/activity/activity.hpp>
#include <loomwork/graph/policy.hpp>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace loomwork::detail {

using NodeId = std::uint32_t;
using EdgeId = std::uint32_t;
using ScopeId = std::uint32_t;
inline constexpr std::uint32_t none = std::numeric_limits<std::uint32_t>::max();
inline constexpr ScopeId root_scope = 0;

enum class NodeKind : std::uint8_t {
  activity,     // Runs user code, then takes every edge.
  call,         // Runs a child instance, then takes every edge.
  fork,         // Takes every edge.
  choose_one,   // Takes the first edge whose condition holds, or else the one with no condition.
  choose_some,  // Takes each edge whose condition holds, or else the one with no condition.
  wait,         // Takes the edge whose trigger comes first.
  scope,        // Runs the nodes inside it until no token is left there, then takes every edge.
  raise,        // Fails.
  seal,         // The point of no return; takes every edge.
  finish,       // Stops the other tokens of its scope, which then completes.
};

enum class Join : std::uint8_t {
  merge,      // Each arrival goes on by itself.
  count,      // Each `join_need` arrivals make one. Right where an edge carries one token a round.
  per_edge,   // One arrival from each incoming edge makes one, and a surplus is kept.
  inclusive,  // As per_edge, but it does not wait for an edge that no token can still reach. On a fork only.
};

/// What the path of one step reads. The rest is in NodeInfo.
struct Node {
  NodeKind kind = NodeKind::fork;
  Join join = Join::merge;
  bool plain = false;  // An activity with no timeout, lane, compensation or at_most_once.
  alignas(std::atomic_ref<bool>::required_alignment) mutable bool blocks =
      false;  // The runtime's hint; atomic_ref only.
  EdgeId first_edge = 0;
  std::uint32_t edge_count = 0;
  std::uint32_t join_slot = 0;  // Its first counter in its scope.
  std::uint32_t join_need = 1;
  std::uint32_t policy = 0;
  Activity::Call run = nullptr;
  const void* object = nullptr;
};

struct NodeInfo {
  Name name;                  // Empty for the compiler's own plumbing.
  std::uint32_t ordinal = 1;  // The n of `name#n`.
  ScopeId scope = root_scope;
  std::uint32_t detail = 0;  // Its place in the table for its kind, or for an inclusive join.
};

struct Edge {
  NodeId target = none;
  std::uint32_t rule = 0;
};

struct EdgeRule {
  Condition condition{};
  std::optional<Duration> delay{};
  Name signal{};
  const Type* payload = nullptr;  // Null for a signal that has none.
  Name into{};
  std::uint32_t inlet = 0;  // Its place among the edges into a per_edge or inclusive join.
};

struct Policy {
  Retry retry{.retries = 0};
  std::optional<Duration> timeout{};  // Of one attempt of an activity. A scope has a watcher instead.
  NodeId compensation = none;         // A scope node.
  Lane lane = Lane::worker;
  bool at_most_once = false;
  bool incident_on_failure = false;
  bool restarts_as_unit = false;
  bool under_timeout = false;  // Its own, or that of a block around it.
};

/// What a watcher does when its trigger comes. A watcher is a wait that lives as long as its scope does.
enum class Watch : std::uint8_t {
  no,         // An ordinary wait.
  inside,     // Starts a token in the scope.
  outside,    // Starts a token beside the scope, which goes on.
  interrupt,  // Cancels the scope, whose token then takes the watcher's edge instead of its own.
};

struct WaitInfo {
  Watch watch = Watch::no;
  std::uint32_t repeats = 0;  // Further firings of a watcher that does not interrupt.
  EdgeId timer = none;        // The edge with the shortest delay.
  bool listens = false;       // Some edge has a signal.
};

struct Catcher {
  bool (*matches)(const std::exception_ptr&) = nullptr;  // By type, or
  std::optional<std::string> code{};                     // by a Failure's code, or else any failure.
  NodeId handler = none;                                 // A scope node beside the scope.
  std::string_view type{};                               // What `matches` looks for.
};

struct ScopeInfo {
  NodeId node = none;
  NodeId start = none;
  NodeId finalizer = none;  // A scope node inside this scope.
  std::uint32_t counters = 0;
  bool may_leave_arrivals = false;  // Otherwise an arrival that is left waiting at a join is an incident.
  std::vector<Catcher> catches{};
  std::vector<NodeId> watchers{};
};

struct RaiseInfo {
  std::string code{};       // Of a Failure, or
  NodeId timed_out = none;  // what took longer than
  Duration timeout{};       // this.
};

struct Graph;

struct CallInfo {
  struct Output {
    Name from;
    Name to;
  };
  std::string name{};
  std::shared_ptr<const Graph> graph{};  // Null to look up `name` when it runs.
  std::vector<Output> outputs{};
};

struct InclusiveInfo {
  std::vector<std::vector<bool>> upstream;  // By inlet, then node: whether a token there can reach that inlet.
};

struct SignalInfo {
  Name name;
  const Type* payload;
};

/// The references to a Graph. The runtime takes and returns them in bulk, which a shared_ptr does not allow.
struct alignas(cache_line) GraphReferences {
  GraphReferences() = default;
  GraphReferences(const GraphReferences& /*other*/) noexcept {}
  GraphReferences(GraphReferences&& /*other*/) noexcept {}
  GraphReferences& operator=(const GraphReferences&) = delete;
  GraphReferences& operator=(GraphReferences&&) = delete;
  ~GraphReferences() = default;

  mutable std::atomic<std::int64_t> count{1};
};

/// Immutable once an Assembler has finished it. Entry 0 of `rules` and `policies` is the default.
struct Graph {
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  std::vector<NodeInfo> infos;
  std::vector<EdgeRule> rules;
  std::vector<Policy> policies;
  std::vector<ScopeInfo> scopes;
  std::vector<WaitInfo> waits;
  std::vector<RaiseInfo> raises;
  std::vector<CallInfo> calls;
  std::vector<InclusiveInfo> inclusive_joins;
  std::vector<SignalInfo> signals;
  std::vector<Declared> declared;
  std::vector<std::shared_ptr<const void>> objects;  // Own what Node::object points to.
  std::string name;
  int version = 1;
  GraphReferences references;

  [[nodiscard]] std::span<const Edge> edges_of(const Node& node) const noexcept {
    return {edges.data() + node.first_edge, node.edge_count};
  }
  [[nodiscard]] const Policy& policy_of(NodeId node) const noexcept { return policies[nodes[node].policy]; }
  [[nodiscard]] const WaitInfo& wait_of(NodeId node) const noexcept { return waits[infos[node].detail]; }

  /// Unique in the graph, and empty for plumbing.
  [[nodiscard]] std::string step_name(NodeId node) const {
    std::string text{infos[node].name.view()};
    if (infos[node].ordinal > 1) text.append("#").append(std::to_string(infos[node].ordinal));
    return text;
  }

  void retain(std::int64_t count = 1) const noexcept { references.count.fetch_add(count, std::memory_order_relaxed); }
  void release(std::int64_t count = 1) const noexcept {
    if (references.count.fetch_sub(count, std::memory_order_acq_rel) == count) destroy();
  }

 private:
  void destroy() const noexcept;
};

}  // namespace loomwork::detail
