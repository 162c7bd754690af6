// Turns the builder's tree into nodes and edges, with no more plumbing than the tree needs: forks and joins ride on
// the steps beside them, and a block becomes a scope only if something applies to it as a whole.
#pragma once

#include <boost/container/small_vector.hpp>
#include <loomwork/builder/part.hpp>
#include <loomwork/graph/assembler.hpp>
#include <span>
#include <string>
#include <vector>

namespace loomwork::detail {

class Compiler {
 public:
  Compiler(std::string name, int version, Part root);
  [[nodiscard]] Workflow compile() &&;

 private:
  /// A node that takes every edge, or an edge that has no target yet.
  struct Exit {
    NodeId node = none;
    EdgeId edge = none;
  };
  /// What a block hands down to the activities inside it.
  struct Inherited {
    Lane lane = Lane::worker;
    bool at_most_once = false;
    bool under_timeout = false;
    bool operator==(const Inherited&) const = default;
  };
  /// The loose ends that the next node takes up. With none, that node starts the scope.
  struct Flow {
    ScopeId scope = root_scope;
    Inherited inherited{};
    std::uint32_t arrivals = 1;  // How many tokens come through the exits in one round.
    boost::container::small_vector<Exit, 2> exits{};

    [[nodiscard]] Flow from(Exit exit) const { return {scope, inherited, 1, {exit}}; }
  };

  NodeId attach(NodeId node, Flow& flow);
  NodeId add_fork(Flow& flow) { return attach(assembler_.add(NodeKind::fork, flow.scope), flow); }
  NodeId funnel(Flow& flow);
  void synchronize(Flow& flow);
  void end(Flow& flow);
  static void gather(Flow& into, const Flow& branch);
  NodeId add_scope(Flow& flow, const Name& name, bool given = false);
  [[nodiscard]] Flow inside(NodeId scope, const Inherited& inherited) const;
  NodeId add_detached(const Part& part, ScopeId scope, const Inherited& inherited, const Name& name);

  void add(const Part& part, Flow& flow);
  void add_modified(const Part& part, Flow& flow);
  void add_timeout(ScopeId scope, NodeId subject, Duration timeout);
  NodeId add_bare(const Part& part, Flow& flow);
  NodeId add_choice(const Part& part, Flow& flow);
  NodeId add_loop(const Part& part, Flow& flow);
  NodeId add_wait(const Part& part, Flow& flow);
  void add_parallel(const Body& body, Flow& flow);
  void add_race(const Body& body, Flow& flow);
  void add_attempt(const Body& body, Flow& flow);
  void add_guarded(const Body& body, Flow& flow);

  /// Where one node of a Dag begins and ends in the graph.
  struct Placed {
    NodeId entry = none;
    NodeId exit = none;
    NodeId named = none;
    std::uint32_t before = 0;
    bool has_dependents = false;
  };
  void add_dag(const Body& body, Flow& flow);
  void add_dag_nodes(const Body& body, Flow& flow);
  Placed place(const Part& part, const Flow& around);
  void report_cycle(const Body& body, std::span<const Placed> placed);

  Part root_;
  Assembler assembler_;
};

}  // namespace loomwork::detail
