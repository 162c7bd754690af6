// Moves a state at rest from one graph to another, by the names of its steps. It refuses wherever it would have to
// guess.
#pragma once

#include <algorithm>
#include <loomwork/graph/workflow.hpp>
#include <loomwork/machine/state.hpp>
#include <loomwork/support/text.hpp>
#include <map>
#include <ranges>
#include <set>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

namespace loomwork::detail {

class CannotMove : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Which node of one graph stands for which of another.
class StepMap {
 public:
  /// Throws DefinitionError if a name that is given is not there.
  StepMap(const Graph& from, const Graph& to, const std::vector<std::pair<std::string, std::string>>& given)
      : from(from),
        to(to),
        old_nodes_(by_name(from)),
        new_nodes_(by_name(to)),
        was_sealed_(past_seals(from)),
        is_sealed_(past_seals(to)) {
    for (const auto& [before, after] : given) {
      for (const auto& [name, graph, nodes] : {std::tuple{&before, &from, &old_nodes_}, {&after, &to, &new_nodes_}}) {
        if (!nodes->contains(*name))
          throw DefinitionError{
              concat({"version ", std::to_string(graph->version), " has no step ", in_quotes(*name)})};
      }
      given_[before] = after;
    }
    for (const Graph* graph : {&from, &to}) {
      for (const NodeInfo& info : graph->infos) {
        if (info.ordinal > 1) repeated_.emplace(info.name.view());
      }
    }
    for (const ScopeInfo& scope : to.scopes) for_undoing.insert(scope.finalizer);
    for (const Policy& policy : to.policies) for_undoing.insert(policy.compensation);
  }

  [[nodiscard]] NodeId operator()(NodeId node) const {
    const std::string name = from.step_name(node);
    const auto given = given_.find(name);
    if (given == given_.end() && repeated_.contains(from.infos[node].name.view())) {
      throw CannotMove{
          concat({"several steps are called ", in_quotes(from.infos[node].name.view()),
                  ", so it is not certain which one ", in_quotes(name), " becomes: say so in Migration::steps"})};
    }
    const auto found = new_nodes_.find(given != given_.end() ? given->second : name);
    if (found == new_nodes_.end()) throw CannotMove{concat({"the new version has no step ", in_quotes(name)})};
    if (to.nodes[found->second].kind != from.nodes[node].kind)
      throw CannotMove{concat({in_quotes(name), " is another kind of step in the new version"})};
    return found->second;
  }
  [[nodiscard]] bool crosses_seal(NodeId before, NodeId after) const {
    return was_sealed_[before] != is_sealed_[after];
  }
  /// For what only messages use.
  [[nodiscard]] NodeId or_first(NodeId node) const {
    const auto found = node < from.nodes.size() ? new_nodes_.find(from.step_name(node)) : new_nodes_.end();
    return found != new_nodes_.end() ? found->second : 0;
  }

  const Graph& from;
  const Graph& to;
  std::set<NodeId> for_undoing;  // The compensations and finalizers of `to`.

 private:
  using Nodes = std::unordered_map<std::string, NodeId>;
  static Nodes by_name(const Graph& graph) {
    Nodes nodes;
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      if (!graph.infos[id].name.empty()) nodes[graph.step_name(id)] = id;
    }
    return nodes;
  }

  /// For each node, whether a point of no return leads to it.
  static std::vector<bool> past_seals(const Graph& graph) {
    std::vector<bool> is_past(graph.nodes.size());
    std::vector<bool> is_left(graph.nodes.size());
    std::vector<std::pair<NodeId, bool>> next;  // Each is entered, or only left.
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      if (graph.nodes[id].kind == NodeKind::seal) next.emplace_back(id, false);
    }
    while (!next.empty()) {
      const auto [id, enters] = next.back();
      next.pop_back();
      if (id == none || (enters ? is_past : is_left)[id]) continue;
      (enters ? is_past : is_left)[id] = true;
      if (enters && graph.nodes[id].kind == NodeKind::scope)
        next.emplace_back(graph.scopes[graph.infos[id].detail].start, true);
      for (const Edge& edge : graph.edges_of(graph.nodes[id])) next.emplace_back(edge.target, true);
      next.emplace_back(graph.scopes[graph.infos[id].scope].node, false);
    }
    return is_past;
  }

  Nodes old_nodes_;
  Nodes new_nodes_;
  std::vector<bool> was_sealed_;
  std::vector<bool> is_sealed_;
  std::map<std::string, std::string> given_;
  std::set<std::string, std::less<>> repeated_;
};

/// Making one changes nothing, and throws CannotMove with the reason.
class Move {
 public:
  Move(const StepMap& steps, State& state) : steps_(steps), to_(steps.to), state_(state) {
    if (state.agenda != nullptr || state.attempts > 0 || state.has_abandoned())
      throw CannotMove{"it is running a step; try again when it waits"};
    const std::vector<Token*> tokens = state.all_tokens();
    for (Token* token : tokens) {
      if (token->state != TokenState::nested && token->role != Role::watcher) place_leaf(*token);
    }
    for (Token* token : tokens) {
      if (token->role == Role::watcher) place_watcher(*token);
    }
    for (auto& [scope, target] : scopes_) {
      plan_undo(*scope);
      count_arrivals(*scope, target);
    }
  }

  /// The caller keeps the new graph alive.
  void apply() && {
    for (const auto& [token, node] : nodes_) {
      token->node = node;
      token->at = &to_.nodes[node];
    }
    for (const auto& [undo, step] : undone_) {
      undo->step = step;
      undo->runs = to_.policy_of(step).compensation;
    }
    for (auto& [scope, target] : scopes_) {
      scope->drop_counters(steps_.from);
      scope->info = target.info;
      if (target.counters.empty()) continue;
      const std::span counters = scope->make_counters(to_);
      for (const auto& [slot, count] : target.counters) counters[slot] = count;
    }
    state_.variables = FrameRef::copy_of(*state_.variables);
    for (Entry& entry : state_.variables.edit_all()) entry.writer = steps_.or_first(entry.writer);
    state_.graph = &to_;
  }

 private:
  struct Target {
    ScopeId info;
    std::map<std::uint32_t, std::uint32_t> counters{};
  };

  [[nodiscard]] std::string name_of(const Token& token) const { return in_quotes(steps_.from.step_name(token.node)); }

  /// A step that an instance rests at says where each block around it is, so those need no names.
  void place_leaf(Token& token) {
    const bool is_at_rest = token.role == Role::ordinary && token.at->kind != NodeKind::raise &&
                            (token.state == TokenState::waiting || token.state == TokenState::backing_off ||
                             token.state == TokenState::incident || token.state == TokenState::running);
    if (!is_at_rest || token.at->kind == NodeKind::scope)
      throw CannotMove{"it is stopping, or stuck at a block or a join"};
    NodeId node = steps_(token.node);
    require_same_wait(token, node);
    if (steps_.crosses_seal(token.node, node))
      throw CannotMove{name_of(token) + " is on the other side of a point of no return in the new version"};
    const auto called = [](const Graph& graph, NodeId call) { return graph.calls[graph.infos[call].detail].name; };
    if (token.at->kind == NodeKind::call && called(steps_.from, token.node) != called(to_, node))
      throw CannotMove{name_of(token) + " calls another workflow in the new version"};
    for (Token* each = &token;;) {
      Scope& scope = *each->scope;
      const ScopeId info = to_.infos[node].scope;
      if (scope.state != ScopeState::active || scope.shielded)
        throw CannotMove{"it is being stopped, undone or finalized"};
      nodes_[each] = node;
      node = to_.scopes[info].node;
      if (scopes_.try_emplace(&scope, Target{info}).first->second.info != info ||
          (scope.as_inner() == nullptr) != (info == root_scope) ||
          (info != root_scope && steps_.for_undoing.contains(node)))
        throw CannotMove{name_of(token) + " lies in other blocks in the new version"};
      if (info == root_scope) return;
      each = scope.as_inner()->owner;
    }
  }

  void place_watcher(Token& token) {
    const std::vector<NodeId>& before = steps_.from.scopes[token.scope->info].watchers;
    const std::vector<NodeId>& after = to_.scopes[scopes_.at(token.scope).info].watchers;
    if (before.size() != after.size()) throw CannotMove{"a block that it is in gains or loses a timeout"};
    const NodeId node = after[static_cast<std::size_t>(std::ranges::find(before, token.node) - before.begin())];
    require_same_wait(token, node);
    nodes_[&token] = node;
  }

  /// A timer that is set keeps its time.
  void require_same_wait(const Token& token, NodeId node) const {
    if (token.at->kind != NodeKind::wait) return;
    const WaitInfo& before = steps_.from.wait_of(token.node);
    const WaitInfo& after = to_.wait_of(node);
    if ((before.timer == none) != (after.timer == none) || before.listens != after.listens ||
        before.watch != after.watch)
      throw CannotMove{name_of(token) + " gains or loses its timer or its signals in the new version"};
    for (const Edge& edge : to_.edges_of(to_.nodes[node])) {
      const EdgeRule& rule = to_.rules[edge.rule];
      if (!rule.delay && state_.rarities && state_.rarities->signals.contains(rule.signal))
        throw CannotMove{
            concat({name_of(token), " would take signal ", in_quotes(rule.signal.view()), ", which was sent before"})};
    }
  }

  void plan_undo(Scope& scope) {
    if (steps_.from.scopes[scope.info].watchers.size() != to_.scopes[scopes_.at(&scope).info].watchers.size())
      throw CannotMove{"a block that it is in gains or loses a timeout"};
    if (!scope.notes) return;
    for (Undo& undo : scope.notes->undo) {
      const NodeId step = undo.step != none ? steps_(undo.step) : none;
      if (step == none || to_.policy_of(step).compensation == none) {
        throw CannotMove{concat({in_quotes(undo.step != none ? steps_.from.step_name(undo.step) : "finally"),
                                 " may have to be undone, and has no compensation in the new version"})};
      }
      undone_.emplace_back(&undo, step);
    }
  }

  /// One way on from a node. Every way leads to the same joins, and the one with no condition leaves a loop.
  [[nodiscard]] std::span<const Edge> way_on(NodeId id) const {
    const Node& node = to_.nodes[id];
    const std::span<const Edge> edges = to_.edges_of(node);
    if (node.kind != NodeKind::choose_one && node.kind != NodeKind::wait) return edges;
    const auto plain = std::ranges::find_if(edges, [&](const Edge& edge) { return !to_.rules[edge.rule].condition; });
    return plain != edges.end() ? std::span{plain, 1} : edges.first(std::min<std::size_t>(edges.size(), 1));
  }

  /// Sends the scope's tokens through the new graph on paper. What a join would still lack has arrived already.
  void count_arrivals(const Scope& scope, Target& target) const {
    std::set<NodeId> starts;
    for (Token* token = scope.tokens; token != nullptr; token = token->next) {
      if (token->role == Role::ordinary && !starts.insert(nodes_.at(token)).second)
        throw CannotMove{"two of its branches would be at one step"};
    }
    std::map<NodeId, std::uint32_t> arrivals;
    for (std::vector<NodeId> frontier{starts.begin(), starts.end()}; !frontier.empty();) {
      const NodeId node = frontier.back();
      frontier.pop_back();
      for (const Edge& edge : way_on(node)) {
        if (starts.contains(edge.target))
          throw CannotMove{concat(
              {in_quotes(to_.step_name(edge.target)), " would run twice, as another of its branches leads there"})};
        if (arrivals[edge.target]++ == 0) frontier.push_back(edge.target);
      }
    }
    const bool is_lenient = to_.scopes[target.info].may_leave_arrivals;
    for (const auto& [id, count] : arrivals) {
      const Node& node = to_.nodes[id];
      const bool is_counted = node.join == Join::merge || node.join == Join::count;
      const std::uint32_t need = node.join == Join::count ? node.join_need : 1;
      if (!is_counted || (is_lenient ? count < need || has_arrivals(scope) : count > need))
        throw CannotMove{"its branches do not meet in the new version as they would in the old"};
      if (count < need) target.counters[node.join_slot] = need - count;
    }
  }

  [[nodiscard]] bool has_arrivals(const Scope& scope) const {
    const std::size_t count = scope.counters != nullptr ? steps_.from.scopes[scope.info].counters : 0;
    return std::ranges::any_of(std::span{scope.counters, count}, [](std::uint32_t arrivals) { return arrivals > 0; });
  }

  const StepMap& steps_;
  const Graph& to_;
  State& state_;
  std::map<Token*, NodeId> nodes_;
  std::map<Scope*, Target, std::less<>> scopes_;
  std::vector<std::pair<Undo*, NodeId>> undone_;
};

}  // namespace loomwork::detail
