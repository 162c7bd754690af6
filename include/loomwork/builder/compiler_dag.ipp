// The compiler's handling of a Dag, and the search for a cycle in one.
#pragma once

#include <algorithm>
#include <loomwork/builder/compiler.hpp>
#include <numeric>

// NOLINTBEGIN(misc-no-recursion): the depth is limited by Tally::deepest
namespace loomwork::detail {

LOOMWORK_INLINE void Compiler::add_dag(const Body& body, Flow& flow) {
  const auto skips = [](const Part& part) { return part.modifiers && part.modifiers->skips_dependents; };
  if (std::ranges::none_of(body.parts, skips)) {
    add_dag_nodes(body, flow);
    return;
  }
  // A skipped node's token just ends, so the Dag is a scope, which is over when no token is left.
  Flow nodes = inside(add_scope(flow, Name{"dag"}), flow.inherited);
  assembler_.scope(nodes.scope).may_leave_arrivals = true;
  add_dag_nodes(body, nodes);
  end(nodes);
}

LOOMWORK_INLINE void Compiler::add_dag_nodes(const Body& body, Flow& flow) {
  const NodeId start = funnel(flow);
  std::vector<Placed> placed;
  placed.reserve(body.parts.size());
  for (const Part& part : body.parts) {
    if (part.kind != PartKind::activity || part.modifiers || flow.inherited != Inherited{}) {
      placed.push_back(place(part, flow));
      continue;
    }
    // Most nodes are bare activities, which need no Flow of their own.
    const NodeId node = assembler_.add_activity(flow.scope, part.activity);
    assembler_.name(node, part.name, part.name_is_given);
    Placed& bare = placed.emplace_back();
    bare.entry = bare.exit = bare.named = node;
  }

  bool may_cycle = false;
  for (const auto [before, after] : body.links) {
    assembler_.connect(placed[before].exit, placed[after].entry);
    placed[before].has_dependents = true;
    ++placed[after].before;
    may_cycle = may_cycle || before >= after;
  }
  if (may_cycle) report_cycle(body, placed);

  flow.exits.clear();
  for (const Placed& node : placed) {
    if (node.before == 0) assembler_.connect(start, node.entry);
    if (node.before > 1) assembler_.set_join(node.entry, Join::count, node.before);
    if (!node.has_dependents) flow.exits.push_back({.node = node.exit});
  }
  flow.arrivals = static_cast<std::uint32_t>(flow.exits.size());
}

LOOMWORK_INLINE Compiler::Placed Compiler::place(const Part& part, const Flow& around) {
  const NodeId entry = assembler_.next_node();
  Flow flow{around.scope, around.inherited};
  const bool skips = part.modifiers && part.modifiers->skips_dependents;
  if (!part.modifiers || !part.modifiers->when) {
    if (part.kind != PartKind::activity) add_fork(flow);  // A block's first node may be a loop's, which cannot join.
    const NodeId first = assembler_.next_node();
    add(part, flow);
    const NodeId exit = funnel(flow);
    if (skips) assembler_.report("{} has skips_dependents() but no when()", {std::min(first, exit)});
    return {entry, exit, std::min(first, exit)};
  }
  const NodeId test = assembler_.add(NodeKind::choose_one, flow.scope);
  assembler_.name(test, Name{concat({"when(", part.name.view(), ")"})}, false);
  Flow skipped = flow.from({.edge = assembler_.connect(test, none)});
  flow = flow.from({.edge = assembler_.connect(test, none, {part.modifiers->when})});
  add(part, flow);
  synchronize(flow);
  skips ? end(skipped) : gather(flow, skipped);
  return {entry, funnel(flow), entry + 1};
}

LOOMWORK_INLINE void Compiler::report_cycle(const Body& body, std::span<const Placed> placed) {
  // Links by their first node, so that removing each node with nothing left before it takes linear time.
  std::vector<std::uint32_t> starts(placed.size() + 1);
  for (const Body::Link& link : body.links) ++starts[link.before];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<std::uint32_t> dependents(body.links.size());
  for (const Body::Link& link : body.links) dependents[--starts[link.before]] = link.after;

  std::vector<std::uint32_t> waiting(placed.size());
  std::vector<std::uint32_t> free;
  for (std::uint32_t i = 0; i < placed.size(); ++i) {
    waiting[i] = placed[i].before;
    if (waiting[i] == 0) free.push_back(i);
  }
  while (!free.empty()) {
    const std::uint32_t node = free.back();
    free.pop_back();
    for (std::uint32_t at = starts[node]; at < starts[node + 1]; ++at) {
      if (--waiting[dependents[at]] == 0) free.push_back(dependents[at]);
    }
  }

  // Each node that is left waits for another that is left, so walking back from one comes round to a cycle.
  std::vector<std::uint32_t> waits_for(placed.size(), none);
  std::uint32_t node = none;
  for (const Body::Link& link : body.links) {
    if (waiting[link.before] != 0) waits_for[node = link.after] = link.before;
  }
  if (node == none) return;
  while (std::exchange(waiting[node], 0) != 0) node = waits_for[node];
  std::vector<NodeId> cycle{placed[node].named};
  for (std::uint32_t at = waits_for[node]; at != node; at = waits_for[at]) cycle.push_back(placed[at].named);
  std::ranges::reverse(cycle);
  assembler_.report("a Dag has a cycle through {}", std::move(cycle));
}

}  // namespace loomwork::detail
// NOLINTEND(misc-no-recursion)
