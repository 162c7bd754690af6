// Makes a Graph from nodes and edges given in any order, and validates it. Every front end goes through it.
#pragma once

#include <cstddef>
#include <loomwork/graph/graph.hpp>
#include <loomwork/graph/workflow.hpp>
#include <string>
#include <vector>

namespace loomwork::detail {

class Assembler {
 public:
  Assembler(std::string name, int version, std::size_t expected_nodes = 0);

  /// The first node added to a scope is its start.
  NodeId add(NodeKind kind, ScopeId scope);
  NodeId add_activity(ScopeId scope, const Activity& activity);
  NodeId add_call(ScopeId scope, CallInfo call);
  NodeId add_raise(ScopeId scope, RaiseInfo raise);
  NodeId add_wait(ScopeId scope, Watch watch = Watch::no, std::uint32_t repeats = 0);
  NodeId add_scope(ScopeId scope);

  /// A given name must be unique; any other gets `#n` when it repeats.
  void name(NodeId node, const Name& name, bool given);
  void set_policy(NodeId node, const Policy& policy);
  void declare(Declared variable) { graph_.declared.push_back(std::move(variable)); }
  /// `need` matters to Join::count alone.
  void set_join(NodeId node, Join join, std::uint32_t need = 1);

  /// Edges leave a node in the order that they are added. A target of `none` must be set before `finish`.
  EdgeId connect(NodeId from, NodeId to);
  EdgeId connect(NodeId from, NodeId to, EdgeRule rule);
  void set_target(EdgeId edge, NodeId to) { edges_[edge].edge.target = to; }

  [[nodiscard]] ScopeId inside(NodeId scope_node) const { return graph_.infos[scope_node].detail; }
  [[nodiscard]] ScopeInfo& scope(ScopeId scope) { return graph_.scopes[scope]; }
  [[nodiscard]] NodeId next_node() const { return static_cast<NodeId>(graph_.nodes.size()); }

  /// Records a problem; `{}` in the text stands for the final names of `nodes`.
  void report(std::string problem, std::vector<NodeId> nodes = {});

  /// Throws DefinitionError with every problem found.
  [[nodiscard]] Workflow finish() &&;

 private:
  struct LooseEdge {
    NodeId source = none;
    Edge edge;
  };
  struct Problem {
    std::string text;
    std::vector<NodeId> nodes;
  };

  void number_repeated_names();
  void sort_edges();
  void place_joins();
  void describe_waits();
  void trace_inclusive_joins();
  [[noreturn]] void refuse() const;

  Graph graph_;
  std::vector<LooseEdge> edges_;
  std::vector<NodeId> given_names_;
  std::vector<Problem> problems_;
};

}  // namespace loomwork::detail
