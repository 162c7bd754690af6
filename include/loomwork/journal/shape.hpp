// A graph without its user code, as the store keeps it: once for each version. That is enough to replay an instance's
// facts and to name its steps, so the store can be read without the program that wrote it.
#pragma once

#include <algorithm>
#include <loomwork/graph/workflow.hpp>
#include <loomwork/journal/fields.hpp>
#include <loomwork/support/text.hpp>
#include <set>
#include <string>

namespace loomwork::detail::journal {

/// What a stored instance depends on is its `structure`; its `tuning` may change between one engine and the next.
struct Shape {
  std::string structure;
  std::string tuning;
  friend bool operator==(const Shape&, const Shape&) = default;
};

/// All but the nodes and the edges. `G` is const for a Packer.
template <class Pack, class G>
void pack_tables(const Pack& pack, G& graph) {
  const auto node = [&](auto& id) { return index_of(id, graph.nodes.size()); };
  each_of(pack, graph.scopes, [&](auto& scope) {
    pack(node(scope.node), node(scope.start), node(scope.finalizer), scope.counters, scope.may_leave_arrivals);
    each_of(pack, scope.catches, [&](auto& each) { pack(node(each.handler)); });
    each_of(pack, scope.watchers, [&](auto& watcher) { pack(node(watcher)); });
  });
  each_of(pack, graph.waits, [&](auto& wait) { pack(wait.watch, wait.repeats, index_of(wait.timer), wait.listens); });
  each_of(pack, graph.raises, [&](auto& raise) { pack(raise.code, node(raise.timed_out)); });
  each_of(pack, graph.calls, [&](auto& call) {
    pack(call.name);
    each_of(pack, call.outputs, [&](auto& output) { pack(output.from, output.to); });
  });
}

template <class Pack>
void pack_node(const Pack& pack, auto& node, auto& info, auto& policy) {
  pack(node.kind, node.join, node.join_slot, node.join_need, node.edge_count, info.name, info.ordinal, info.scope,
       info.detail, index_of(policy.compensation), policy.at_most_once, policy.restarts_as_unit);
}

inline void pack_node_and_edges(const Packer& pack, const Graph& graph, NodeId id) {
  pack_node(pack, graph.nodes[id], graph.infos[id], graph.policy_of(id));
  for (const Edge& edge : graph.edges_of(graph.nodes[id])) {
    const EdgeRule& rule = graph.rules[edge.rule];
    pack(edge.target, edge.rule != 0);
    if (edge.rule != 0) pack(rule.delay.has_value(), rule.signal, rule.into, rule.inlet);
  }
}

inline Shape shape_of(const Graph& graph) {
  Writer structure;
  Writer tuning;
  const Packer pack{structure};
  structure.array(graph.nodes.size());
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    pack_node_and_edges(pack, graph, id);
    Packer{tuning}(graph.policy_of(id).retry.retries, graph.policy_of(id).incident_on_failure);
  }
  pack_tables(pack, graph);
  each_of(pack, graph.inclusive_joins, [&](const InclusiveInfo& join) {
    each_of(pack, join.upstream, [&](const std::vector<bool>& reaches) {
      for (const bool each : reaches) pack(each);
    });
  });
  return {std::string{structure.view()}, std::string{tuning.view()}};
}

/// It can take facts, but not run.
inline Workflow graph_of(const Shape& shape, const std::string& name, int version) {
  Graph graph;
  graph.name = name;
  graph.version = version;
  graph.rules.emplace_back();
  Reader structure{shape.structure};
  Reader tuning{shape.tuning};
  const Unpacker unpack{structure};
  const std::size_t nodes = structure.array();
  for (std::size_t id = 0; id < nodes; ++id) {
    Node& node = graph.nodes.emplace_back();
    node.policy = static_cast<std::uint32_t>(id);
    node.first_edge = static_cast<EdgeId>(graph.edges.size());
    Policy& policy = graph.policies.emplace_back();
    pack_node(unpack, node, graph.infos.emplace_back(), policy);
    Unpacker{tuning}(policy.retry.retries, policy.incident_on_failure);
    for (std::uint32_t left = node.edge_count; left > 0; --left) {
      Edge& edge = graph.edges.emplace_back(Edge{unpack.next<NodeId>()});
      Unpacker::require(edge.target < nodes);
      if (!structure.boolean()) continue;
      edge.rule = static_cast<std::uint32_t>(graph.rules.size());
      EdgeRule& rule = graph.rules.emplace_back();
      if (structure.boolean()) rule.delay = Duration{};
      unpack(rule.signal, rule.into, rule.inlet);
    }
  }
  pack_tables(unpack, graph);
  each_of(unpack, graph.inclusive_joins, [&](InclusiveInfo& join) {
    each_of(unpack, join.upstream, [&](std::vector<bool>& reaches) {
      for (std::size_t id = 0; id < nodes; ++id) reaches.push_back(structure.boolean());
    });
  });
  return Workflow{std::move(graph)};
}

/// The names that only `graph` has, or nothing.
inline std::string steps_only_in(const Graph& graph, const Graph& other) {
  constexpr int most_shown = 10;
  std::set<std::string> names;
  for (NodeId id = 0; id < other.nodes.size(); ++id) names.insert(other.step_name(id));
  std::string list;
  int count = 0;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const std::string name = graph.step_name(id);
    if (name.empty() || names.contains(name) || ++count > most_shown) continue;
    list.append(list.empty() ? "" : ", ").append(in_quotes(name));
  }
  return count > most_shown ? concat({list, " and ", std::to_string(count - most_shown), " more"}) : list;
}

/// For graphs whose structures differ.
inline std::string describe_change(const Graph& before, const Graph& now) {
  const std::string added = steps_only_in(now, before);
  const std::string gone = steps_only_in(before, now);
  if (!added.empty() && !gone.empty()) return concat({"it gains ", added, " and loses ", gone});
  if (!added.empty() || !gone.empty()) return added.empty() ? "it loses " + gone : "it gains " + added;
  for (NodeId id = 0; id < std::min(before.nodes.size(), now.nodes.size()); ++id) {
    Writer old_node;
    Writer new_node;
    pack_node_and_edges({old_node}, before, id);
    pack_node_and_edges({new_node}, now, id);
    if (old_node.view() != new_node.view() && !now.step_name(id).empty())
      return concat({"it differs at ", in_quotes(now.step_name(id)), ", in order, modifiers or what follows"});
  }
  return "its blocks, handlers, waits or outputs differ";
}

/// For graphs of one shape: whether an instance of one would run just the same on the other.
inline bool has_same_code(const Graph& a, const Graph& b) {
  const auto same_node = [](const Node& x, const Node& y) { return x.run == y.run && x.object == y.object; };
  const auto same_rule = [](const EdgeRule& x, const EdgeRule& y) {
    return x.condition.call == y.condition.call && x.condition.object == y.condition.object && x.delay == y.delay;
  };
  const auto same_policy = [](const Policy& x, const Policy& y) {
    return x.retry == y.retry && x.timeout == y.timeout && x.lane == y.lane;
  };
  const auto same_catches = [](const ScopeInfo& x, const ScopeInfo& y) {
    return std::ranges::equal(x.catches, y.catches, [](const Catcher& p, const Catcher& q) {
      return p.matches == q.matches && p.code == q.code;
    });
  };
  const auto same_call = [](const CallInfo& x, const CallInfo& y) { return x.graph == y.graph; };
  return std::ranges::equal(a.nodes, b.nodes, same_node) && std::ranges::equal(a.rules, b.rules, same_rule) &&
         std::ranges::equal(a.policies, b.policies, same_policy) &&
         std::ranges::equal(a.scopes, b.scopes, same_catches) && std::ranges::equal(a.calls, b.calls, same_call);
}

}  // namespace loomwork::detail::journal
