#pragma once

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <loomwork/graph/assembler.hpp>
#include <loomwork/support/text.hpp>
#include <ranges>

namespace loomwork::detail {

LOOMWORK_INLINE Assembler::Assembler(std::string name, int version, std::size_t expected_nodes) {
  graph_.name = std::move(name);
  graph_.version = version;
  graph_.nodes.reserve(expected_nodes);
  graph_.infos.reserve(expected_nodes);
  edges_.reserve(2 * expected_nodes);
  graph_.rules.emplace_back();
  graph_.policies.emplace_back();
  graph_.scopes.emplace_back();
  if (graph_.name.empty()) report("its name is empty");
  if (version < 1) report("its version must be 1 or more");
}

LOOMWORK_INLINE NodeId Assembler::add(NodeKind kind, ScopeId scope) {
  const NodeId id = next_node();
  graph_.nodes.emplace_back().kind = kind;
  graph_.infos.emplace_back().scope = scope;
  if (graph_.scopes[scope].start == none) graph_.scopes[scope].start = id;
  return id;
}

LOOMWORK_INLINE NodeId Assembler::add_activity(ScopeId scope, const Activity& activity) {
  const NodeId id = add(NodeKind::activity, scope);
  graph_.nodes[id].plain = true;
  graph_.nodes[id].run = activity.call;
  graph_.nodes[id].object = activity.object.get();
  if (activity.object) graph_.objects.push_back(activity.object);
  if (!activity) report("the registry has no activity named {}", {id});
  return id;
}

LOOMWORK_INLINE NodeId Assembler::add_call(ScopeId scope, CallInfo call) {
  const NodeId id = add(NodeKind::call, scope);
  graph_.infos[id].detail = static_cast<std::uint32_t>(graph_.calls.size());
  graph_.calls.push_back(std::move(call));
  return id;
}

LOOMWORK_INLINE NodeId Assembler::add_raise(ScopeId scope, RaiseInfo raise) {
  const NodeId id = add(NodeKind::raise, scope);
  graph_.infos[id].detail = static_cast<std::uint32_t>(graph_.raises.size());
  graph_.raises.push_back(std::move(raise));
  return id;
}

LOOMWORK_INLINE NodeId Assembler::add_wait(ScopeId scope, Watch watch, std::uint32_t repeats) {
  const NodeId id = add(NodeKind::wait, scope);
  graph_.infos[id].detail = static_cast<std::uint32_t>(graph_.waits.size());
  graph_.waits.push_back({watch, repeats});
  if (watch != Watch::no) graph_.scopes[scope].watchers.push_back(id);
  return id;
}

LOOMWORK_INLINE NodeId Assembler::add_scope(ScopeId scope) {
  const NodeId id = add(NodeKind::scope, scope);
  graph_.infos[id].detail = static_cast<ScopeId>(graph_.scopes.size());
  graph_.scopes.push_back({.node = id});
  return id;
}

LOOMWORK_INLINE void Assembler::name(NodeId node, const Name& name, bool given) {
  graph_.infos[node].name = name;
  if (!given) return;
  given_names_.push_back(node);
  if (name.empty()) report("a step has an empty name");
}

LOOMWORK_INLINE void Assembler::set_policy(NodeId node, const Policy& policy) {
  const Retry& retry = policy.retry;
  if (retry.retries < 0) report("{} has a negative number of retries", {node});
  if (retry.delay < Duration::zero() || retry.max_delay < Duration::zero())
    report("{} has a negative retry delay", {node});
  if (std::isnan(retry.factor) || retry.factor < 1) report("{} has a retry factor below 1", {node});
  if (std::isnan(retry.jitter) || retry.jitter < 0 || retry.jitter > 1)
    report("{} has a jitter outside 0 to 1", {node});
  graph_.nodes[node].policy = static_cast<std::uint32_t>(graph_.policies.size());
  graph_.nodes[node].plain = graph_.nodes[node].plain && !policy.under_timeout && policy.lane == Lane::worker &&
                             policy.compensation == none && !policy.at_most_once;
  graph_.policies.push_back(policy);
}

LOOMWORK_INLINE void Assembler::set_join(NodeId node, Join join, std::uint32_t need) {
  graph_.nodes[node].join = join == Join::count && need == 1 ? Join::merge : join;
  graph_.nodes[node].join_need = join == Join::count ? need : 0;
}

LOOMWORK_INLINE EdgeId Assembler::connect(NodeId from, NodeId to) {
  LooseEdge& added = edges_.emplace_back();
  added.source = from;
  added.edge.target = to;
  return static_cast<EdgeId>(edges_.size() - 1);
}

LOOMWORK_INLINE EdgeId Assembler::connect(NodeId from, NodeId to, EdgeRule rule) {
  const EdgeId id = connect(from, to);
  edges_[id].edge.rule = static_cast<std::uint32_t>(graph_.rules.size());
  graph_.rules.push_back(std::move(rule));
  return id;
}

LOOMWORK_INLINE void Assembler::report(std::string problem, std::vector<NodeId> nodes) {
  problems_.push_back({std::move(problem), std::move(nodes)});
}

LOOMWORK_INLINE Workflow Assembler::finish() && {
  number_repeated_names();
  if (!problems_.empty()) refuse();
  sort_edges();
  place_joins();
  describe_waits();
  if (!problems_.empty()) refuse();
  trace_inclusive_joins();
  return Workflow{std::move(graph_)};
}

LOOMWORK_INLINE void Assembler::number_repeated_names() {
  boost::unordered_flat_map<Name, std::uint32_t, Name::Hash> uses;
  uses.reserve(given_names_.size());
  bool any_has_number = false;
  for (const NodeId id : given_names_) {
    NodeInfo& info = graph_.infos[id];
    if (++uses[info.name] == 2) report("the name {} is given to more than one step", {id});
    any_has_number = any_has_number || info.name.view().find('#') != std::string_view::npos;
    info.ordinal = 0;  // Marks it for the loop below.
  }
  const Name* last_name = nullptr;
  std::uint32_t* last_uses = nullptr;
  for (NodeId id = 0; id < graph_.infos.size(); ++id) {
    NodeInfo& info = graph_.infos[id];
    if (std::exchange(info.ordinal, 1) == 0 || info.name.empty()) continue;
    if (last_name == nullptr || *last_name != info.name) {
      last_name = &info.name;
      last_uses = &uses[info.name];
    }
    info.ordinal = ++*last_uses;
    while (any_has_number && info.ordinal > 1 && uses.contains(Name{graph_.step_name(id)})) info.ordinal = ++*last_uses;
  }
}

LOOMWORK_INLINE void Assembler::sort_edges() {
  for (const LooseEdge& loose : edges_) ++graph_.nodes[loose.source].edge_count;
  EdgeId end = 0;
  for (Node& node : graph_.nodes) node.first_edge = end += node.edge_count;
  graph_.edges.resize(edges_.size());
  for (const LooseEdge& loose : std::views::reverse(edges_))
    graph_.edges[--graph_.nodes[loose.source].first_edge] = loose.edge;
}

LOOMWORK_INLINE void Assembler::place_joins() {
  const auto counts_edges = [](const Node& node) {
    return node.join == Join::per_edge || node.join == Join::inclusive;
  };
  for (Edge& edge : graph_.edges) {
    Node& target = graph_.nodes[edge.target];
    if (!counts_edges(target)) continue;
    if (edge.rule == 0) {
      edge.rule = static_cast<std::uint32_t>(graph_.rules.size());
      graph_.rules.emplace_back();
    }
    graph_.rules[edge.rule].inlet = target.join_need++;
  }
  for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
    Node& node = graph_.nodes[id];
    if (node.join == Join::merge) continue;
    std::uint32_t& counters = graph_.scopes[graph_.infos[id].scope].counters;
    node.join_slot = counters;
    counters += 1 + (counts_edges(node) ? node.join_need : 0);
  }
}

inline bool is_same_payload(const Type* a, const Type* b) { return a != nullptr && b != nullptr ? *a == *b : a == b; }

LOOMWORK_INLINE void Assembler::describe_waits() {
  if (graph_.waits.empty()) return;
  boost::unordered_flat_map<Name, const Type*, Name::Hash> payloads;
  for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
    const Node& node = graph_.nodes[id];
    if (node.kind != NodeKind::wait) continue;
    if (node.edge_count == 0) report("{} waits for nothing", {id});
    WaitInfo& wait = graph_.waits[graph_.infos[id].detail];
    boost::unordered_flat_set<Name, Name::Hash> heard;
    for (EdgeId edge = node.first_edge; edge < node.first_edge + node.edge_count; ++edge) {
      const EdgeRule& rule = graph_.rules[graph_.edges[edge].rule];
      if (rule.delay) {
        if (wait.timer == none || rule.delay < graph_.rules[graph_.edges[wait.timer].rule].delay) wait.timer = edge;
        continue;
      }
      wait.listens = true;
      const std::string signal = in_quotes(rule.signal.view());
      if (!heard.insert(rule.signal).second) report("{} waits twice for signal " + signal, {id});
      const auto [known, is_new] = payloads.emplace(rule.signal, rule.payload);
      if (is_new) graph_.signals.push_back({rule.signal, rule.payload});
      if (!is_same_payload(known->second, rule.payload))
        report(concat({"{} gives signal ", signal, " another type than an earlier wait does"}), {id});
    }
  }
}

struct WayIn {
  NodeId from;
  std::uint32_t inlet;
};

/// For each node. A token that leaves a scope by a handler or a watcher stands, until then, at the scope's node.
inline std::vector<std::vector<WayIn>> find_ways_in(const Graph& graph) {
  std::vector<std::vector<WayIn>> ways_in(graph.nodes.size());
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const ScopeId scope = graph.infos[id].scope;
    for (const Edge& edge : graph.edges_of(graph.nodes[id])) {
      const NodeId from = graph.infos[edge.target].scope == scope ? id : graph.scopes[scope].node;
      ways_in[edge.target].push_back({from, graph.rules[edge.rule].inlet});
    }
  }
  for (const ScopeInfo& scope : graph.scopes) {
    for (const Catcher& each : scope.catches) ways_in[each.handler].push_back({scope.node, 0});
  }
  return ways_in;
}

LOOMWORK_INLINE void Assembler::trace_inclusive_joins() {
  if (std::ranges::find(graph_.nodes, Join::inclusive, &Node::join) == graph_.nodes.end()) return;
  const auto ways_in = find_ways_in(graph_);
  for (NodeId join = 0; join < graph_.nodes.size(); ++join) {
    if (graph_.nodes[join].join != Join::inclusive) continue;
    graph_.infos[join].detail = static_cast<std::uint32_t>(graph_.inclusive_joins.size());
    auto& upstream = graph_.inclusive_joins.emplace_back().upstream;
    upstream.assign(graph_.nodes[join].join_need, std::vector<bool>(graph_.nodes.size()));
    for (const WayIn& way : ways_in[join]) {
      std::vector<NodeId> frontier{way.from};
      while (!frontier.empty()) {
        const NodeId node = frontier.back();
        frontier.pop_back();
        if (node == join || upstream[way.inlet][node]) continue;
        upstream[way.inlet][node] = true;
        for (const WayIn& earlier : ways_in[node]) frontier.push_back(earlier.from);
      }
    }
  }
}

LOOMWORK_INLINE void Assembler::refuse() const {
  constexpr std::size_t most_shown = 20;
  const auto rest = [](std::size_t count) {
    return count > most_shown ? " and " + std::to_string(count - most_shown) + " more" : "";
  };
  std::string message = concat({"workflow ", in_quotes(graph_.name), ": "});
  std::string_view separator;
  for (const Problem& problem : problems_ | std::views::take(most_shown)) {
    std::string names;
    for (const NodeId id : problem.nodes | std::views::take(most_shown)) {
      names.append(names.empty() ? "" : ", ").append(in_quotes(graph_.step_name(id)));
    }
    std::string text = problem.text;
    if (!names.empty()) text.replace(text.find("{}"), 2, names + rest(problem.nodes.size()));
    message.append(std::exchange(separator, "; ")).append(text);
  }
  throw DefinitionError{message + rest(problems_.size())};
}

}  // namespace loomwork::detail
