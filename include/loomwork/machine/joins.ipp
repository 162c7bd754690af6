// Applying: when arrivals at a node make a token.
// A join's counters are its own and then, if it counts by edge, one for each inlet. Its own counts the arrivals
// (count) or the inlets that are not empty (per_edge), or is 1 while a token rests there (inclusive).
#pragma once

#include <algorithm>
#include <loomwork/machine/machine.hpp>
#include <span>

namespace loomwork::detail {

template <class Host>
inline bool Machine<Host>::admits(Scope& scope, const Edge& edge) {
  const Node& target = nodes_[edge.target];
  if (target.join == Join::merge) return true;
  if (scope.counters == nullptr) [[unlikely]]
    scope.make_counters(graph_);
  std::uint32_t* const counter = scope.counters + target.join_slot;
  if (target.join != Join::count) [[unlikely]]
    return aside().admits_by_edge(counter, target, edge);
  if (++*counter < target.join_need) return false;
  *counter = 0;
  return true;
}

template <class Host>
bool Machine<Host>::admits_by_edge(std::uint32_t* counters, const Node& join, const Edge& edge) {
  std::uint32_t& own = counters[0];
  const std::span inlets{counters + 1, join.join_need};
  const bool was_empty = inlets[graph_.rules[edge.rule].inlet]++ == 0;
  if (join.join == Join::inclusive) return std::exchange(own, 1) == 0;
  if (!was_empty || ++own < inlets.size()) return false;
  for (std::uint32_t& arrivals : inlets) own -= --arrivals == 0 ? 1U : 0U;
  return true;
}

/// BPMN's rule: it waits for a token that can reach an empty inlet, unless that token can also reach a filled one.
template <class Host>
bool Machine<Host>::awaits_more(const Token& token) const {
  const Scope& scope = *token.scope;
  const std::uint32_t* const inlets = scope.counters + node_of(token).join_slot + 1;
  const auto& upstream = graph_.inclusive_joins[graph_.infos[token.node].detail].upstream;
  const auto is_awaited = [&](NodeId at) {
    bool reaches_empty = false;
    for (std::size_t inlet = 0; inlet < upstream.size(); ++inlet) {
      if (!upstream[inlet][at]) continue;
      if (inlets[inlet] > 0) return false;
      reaches_empty = true;
    }
    return reaches_empty;
  };
  for (const Token* other = scope.tokens; other != nullptr; other = other->next) {
    if (other->role == Role::ordinary && is_awaited(other->node)) return true;
  }
  for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
    const Node& node = graph_.nodes[id];
    const bool holds_arrival =
        node.join != Join::merge && graph_.infos[id].scope == scope.info && scope.counters[node.join_slot] > 0;
    if (holds_arrival && is_awaited(id)) return true;
  }
  return false;
}

template <class Host>
bool Machine<Host>::fire_inclusive_join() {
  auto& joining = state_.rarities->joining;
  const auto ready = std::ranges::find_if(joining, [&](const Token* token) { return !awaits_more(*token); });
  if (ready == joining.end()) return false;
  Token& token = **ready;
  joining.erase(ready);
  std::uint32_t* const counters = token.scope->counters + node_of(token).join_slot;
  counters[0] = 0;
  for (std::uint32_t& arrivals : std::span{counters + 1, node_of(token).join_need}) {
    if (arrivals > 1) counters[0] = 1;
    if (arrivals > 0) --arrivals;
  }
  if (counters[0] == 1) enter(spawn(*token.scope), token.node);
  schedule(token, TokenEvent::succeed);
  return true;
}

/// A join of the scope at which an arrival still waits, or `none`.
template <class Host>
NodeId Machine<Host>::unfinished_join(const Scope& scope) const {
  const ScopeInfo& info = graph_.scopes[scope.info];
  const std::span counters{scope.counters, info.counters};
  if (info.may_leave_arrivals || std::ranges::all_of(counters, [](std::uint32_t count) { return count == 0; }))
    return none;
  for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
    const Node& node = graph_.nodes[id];
    if (node.join != Join::merge && graph_.infos[id].scope == scope.info && counters[node.join_slot] > 0) return id;
  }
  return none;
}

}  // namespace loomwork::detail
