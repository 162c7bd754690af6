#pragma once

#include <algorithm>
#include <loomwork/builder/compiler.hpp>

// NOLINTBEGIN(misc-no-recursion): the depth is limited by Tally::deepest
namespace loomwork::detail {

LOOMWORK_INLINE Compiler::Compiler(std::string name, int version, Part root)
    : root_(std::move(root)), assembler_(std::move(name), version, root_.body ? root_.body->tally.parts + 4 : 1) {}

LOOMWORK_INLINE Workflow Compiler::compile() && {
  if (root_.body && !root_.body->tally.problems.empty()) {
    for (const std::string& problem : root_.body->tally.problems) assembler_.report(problem);
  } else {
    Flow flow;
    add(root_, flow);
    end(flow);
  }
  return std::move(assembler_).finish();
}

LOOMWORK_INLINE NodeId Compiler::attach(NodeId node, Flow& flow) {
  for (const Exit& exit : flow.exits) {
    if (exit.edge == none) {
      assembler_.connect(exit.node, node);
    } else {
      assembler_.set_target(exit.edge, node);
    }
  }
  if (flow.arrivals > 1) assembler_.set_join(node, Join::count, flow.arrivals);
  flow.arrivals = 1;
  flow.exits.clear();
  flow.exits.push_back({.node = node});
  return node;
}

/// One node that the whole flow passes through, and that takes every edge added to it.
LOOMWORK_INLINE NodeId Compiler::funnel(Flow& flow) {
  return flow.exits.size() == 1 && flow.exits.front().edge == none ? flow.exits.front().node : add_fork(flow);
}

/// Leaves one token a round, so that the flow can merge with an alternative.
LOOMWORK_INLINE void Compiler::synchronize(Flow& flow) {
  if (flow.arrivals > 1) add_fork(flow);
}

/// A scope ends when its tokens do, so the last branches need no join.
LOOMWORK_INLINE void Compiler::end(Flow& flow) {
  const bool is_empty = flow.exits.empty();
  const auto whole_nodes = std::ranges::remove(flow.exits, none, &Exit::edge);
  flow.exits.erase(whole_nodes.begin(), whole_nodes.end());
  flow.arrivals = 1;
  if (is_empty || !flow.exits.empty()) add_fork(flow);
}

LOOMWORK_INLINE void Compiler::gather(Flow& into, const Flow& branch) {
  into.exits.insert(into.exits.end(), branch.exits.begin(), branch.exits.end());
}

LOOMWORK_INLINE NodeId Compiler::add_scope(Flow& flow, const Name& name, bool given) {
  const NodeId node = attach(assembler_.add_scope(flow.scope), flow);
  assembler_.name(node, name, given);
  return node;
}

LOOMWORK_INLINE Compiler::Flow Compiler::inside(NodeId scope, const Inherited& inherited) const {
  return {assembler_.inside(scope), inherited};
}

/// A scope that no edge leads to.
LOOMWORK_INLINE NodeId Compiler::add_detached(const Part& part, ScopeId scope, const Inherited& inherited,
                                              const Name& name) {
  Flow outside{scope};
  const NodeId node = add_scope(outside, name);
  Flow flow = inside(node, inherited);
  add(part, flow);
  end(flow);
  return node;
}

/// One node bears its name.
inline bool is_leaf(const Part& part) {
  return part.kind == PartKind::activity || part.kind == PartKind::call || part.kind == PartKind::wait ||
         part.kind == PartKind::seal;
}

/// An activity that is in flight at a crash runs again anyway, so it is a unit already.
inline bool bears_own_policy(const Part& part, const Modifiers& modifiers) {
  return part.kind == PartKind::activity ||
         (part.kind == PartKind::call && !modifiers.timeout && !modifiers.retry && !modifiers.restarts_as_unit);
}

/// Whether something applies to the part as a whole, rather than to each activity in it.
inline bool needs_scope(const Part& part, const Modifiers& modifiers) {
  return modifiers.retry || modifiers.timeout || modifiers.compensation || modifiers.incident_on_failure ||
         modifiers.restarts_as_unit || (part.name_is_given && !is_leaf(part));
}

LOOMWORK_INLINE void Compiler::add(const Part& part, Flow& flow) {
  const bool is_named_block = part.name_is_given && !is_leaf(part);
  if (part.modifiers || flow.inherited != Inherited{} || is_named_block) {
    add_modified(part, flow);
  } else {
    add_bare(part, flow);
  }
}

LOOMWORK_INLINE void Compiler::add_modified(const Part& part, Flow& flow) {
  const Modifiers unmodified;
  const Modifiers& modifiers = part.modifiers ? *part.modifiers : unmodified;
  const Inherited inherited{modifiers.lane.value_or(flow.inherited.lane),
                            modifiers.at_most_once || flow.inherited.at_most_once,
                            modifiers.timeout || flow.inherited.under_timeout};
  Policy policy{.retry = modifiers.retry.value_or(Retry{.retries = 0}),
                .at_most_once = inherited.at_most_once,
                .incident_on_failure = modifiers.incident_on_failure,
                .restarts_as_unit = modifiers.restarts_as_unit,
                .under_timeout = inherited.under_timeout};
  for (const Declared& variable : modifiers.declared) assembler_.declare(variable);
  const auto compensation_in = [&](ScopeId scope) {
    return modifiers.compensation ? add_detached(*modifiers.compensation, scope, {}, {}) : none;
  };

  NodeId subject = none;
  if (bears_own_policy(part, modifiers)) {
    subject = add_bare(part, flow);
    policy.timeout = modifiers.timeout;
    policy.lane = inherited.lane;
    policy.compensation = compensation_in(flow.scope);
    assembler_.set_policy(subject, policy);
  } else if (needs_scope(part, modifiers)) {
    const bool is_named = part.name_is_given && !is_leaf(part);
    const NodeId scope = add_scope(flow, is_named ? part.name : Name{"block"}, is_named);
    Flow body = inside(scope, inherited);
    const NodeId leaf = add_bare(part, body);
    end(body);
    subject = is_leaf(part) ? leaf : scope;
    if (modifiers.timeout) add_timeout(body.scope, subject, *modifiers.timeout);
    if (part.kind == PartKind::call) {
      // On the call itself, so that a child that completes after it was asked to stop is undone too.
      assembler_.set_policy(leaf, {.compensation = compensation_in(body.scope),
                                   .at_most_once = inherited.at_most_once,
                                   .under_timeout = inherited.under_timeout});
    } else {
      policy.compensation = compensation_in(flow.scope);
    }
    assembler_.set_policy(scope, policy);
    if (part.kind == PartKind::seal) assembler_.report("{} takes no modifier", {leaf});
  } else {
    const Inherited outer = std::exchange(flow.inherited, inherited);
    add_bare(part, flow);
    flow.inherited = outer;
  }
  if (modifiers.timeout && *modifiers.timeout <= Duration::zero())
    assembler_.report("{} has a timeout that is not positive", {subject});
}

LOOMWORK_INLINE void Compiler::add_timeout(ScopeId scope, NodeId subject, Duration timeout) {
  const NodeId timer = assembler_.add_wait(scope, Watch::inside);
  assembler_.connect(timer, assembler_.add_raise(scope, {.timed_out = subject, .timeout = timeout}),
                     {.delay = timeout});
}

/// Ignores the part's modifiers. Returns the node that bears its name, if one does.
LOOMWORK_INLINE NodeId Compiler::add_bare(const Part& part, Flow& flow) {
  NodeId node = none;
  switch (part.kind) {
    case PartKind::activity: node = attach(assembler_.add_activity(flow.scope, part.activity), flow); break;
    case PartKind::call: node = attach(assembler_.add_call(flow.scope, part.body->call), flow); break;
    case PartKind::seal: node = attach(assembler_.add(NodeKind::seal, flow.scope), flow); break;
    case PartKind::choice: node = add_choice(part, flow); break;
    case PartKind::loop: node = add_loop(part, flow); break;
    case PartKind::wait: node = add_wait(part, flow); break;
    case PartKind::attempt: add_attempt(*part.body, flow); break;
    case PartKind::parallel: part.body->quorum ? add_race(*part.body, flow) : add_parallel(*part.body, flow); break;
    case PartKind::dag:
      if (part.body) add_dag(*part.body, flow);
      break;
    case PartKind::sequence:
      if (!part.body) break;
      for (const Part& each : part.body->parts) add(each, flow);
      break;
  }
  // A block's given name goes to its scope.
  if (node != none) assembler_.name(node, part.name, part.name_is_given && is_leaf(part));
  return node;
}

LOOMWORK_INLINE NodeId Compiler::add_choice(const Part& part, Flow& flow) {
  const NodeId choice = attach(assembler_.add(NodeKind::choose_one, flow.scope), flow);
  Flow yes = flow.from({.edge = assembler_.connect(choice, none, part.body->rules.front())});
  flow = flow.from({.edge = assembler_.connect(choice, none)});
  add(part.body->parts.front(), yes);
  synchronize(yes);
  if (part.body->parts.size() > 1) add(part.body->parts[1], flow);
  if (part.body->parts.size() > 2) assembler_.report("{} has more than one else_", {choice});
  synchronize(flow);
  gather(flow, yes);
  return choice;
}

LOOMWORK_INLINE NodeId Compiler::add_loop(const Part& part, Flow& flow) {
  synchronize(flow);
  const NodeId test = attach(assembler_.add(NodeKind::choose_one, flow.scope), flow);
  Flow body = flow.from({.edge = assembler_.connect(test, none, part.body->rules.front())});
  flow = flow.from({.edge = assembler_.connect(test, none)});
  add(part.body->parts.front(), body);
  if (part.body->parts.size() > 1) assembler_.report("{} has more than one do_", {test});
  synchronize(body);
  attach(test, body);
  return test;
}

LOOMWORK_INLINE NodeId Compiler::add_wait(const Part& part, Flow& flow) {
  const NodeId wait = attach(assembler_.add_wait(flow.scope), flow);
  flow.exits.clear();
  for (std::size_t i = 0; i < part.body->parts.size(); ++i) {
    Flow arm = flow.from({.edge = assembler_.connect(wait, none, part.body->rules[i])});
    add(part.body->parts[i], arm);
    synchronize(arm);
    gather(flow, arm);
  }
  return wait;
}

LOOMWORK_INLINE void Compiler::add_parallel(const Body& body, Flow& flow) {
  if (body.parts.empty()) return;
  const NodeId fork = funnel(flow);
  flow.exits.clear();
  flow.arrivals = 0;
  for (const Part& part : body.parts) {
    Flow branch = flow.from({.node = fork});
    add(part, branch);
    gather(flow, branch);
    flow.arrivals += branch.arrivals;
  }
}

/// Each branch is a scope, so that a loser's steps are compensated and a winner's are not.
LOOMWORK_INLINE void Compiler::add_race(const Body& body, Flow& flow) {
  const NodeId scope = add_scope(flow, Name{"race"});
  Flow race = inside(scope, flow.inherited);
  assembler_.scope(race.scope).may_leave_arrivals = true;
  const NodeId fork = add_fork(race);
  race.exits.clear();
  for (const Part& part : body.parts) {
    const NodeId branch = add_detached(part, race.scope, race.inherited, {});
    assembler_.connect(fork, branch);
    race.exits.push_back({.node = branch});
  }
  const int winners = body.quorum.value_or(1);
  if (winners < 1 || std::cmp_greater(winners, body.parts.size())) {
    assembler_.report(concat({"{} cannot have ", std::to_string(winners), " winners among ",
                              std::to_string(body.parts.size()), " branches"}),
                      {scope});
  }
  race.arrivals = static_cast<std::uint32_t>(winners);
  attach(assembler_.add(NodeKind::finish, race.scope), race);
}

LOOMWORK_INLINE void Compiler::add_attempt(const Body& body, Flow& flow) {
  if (body.parts.size() == 1 + body.catches.size()) {
    add_guarded(body, flow);
    return;
  }
  const NodeId scope = add_scope(flow, Name{"finally"});
  Flow guarded = inside(scope, flow.inherited);
  if (body.catches.empty()) {
    add(body.parts.front(), guarded);
  } else {
    add_guarded(body, guarded);
  }
  end(guarded);
  const NodeId finalizer = add_detached(body.parts.back(), guarded.scope, flow.inherited, {});
  assembler_.scope(guarded.scope).finalizer = finalizer;
  if (body.parts.size() > 2 + body.catches.size()) assembler_.report("{} is given more than once", {scope});
}

LOOMWORK_INLINE void Compiler::add_guarded(const Body& body, Flow& flow) {
  const NodeId scope = attach(add_detached(body.parts.front(), flow.scope, flow.inherited, Name{"try"}), flow);
  for (std::size_t i = 0; i < body.catches.size(); ++i) {
    Catcher each = body.catches[i];
    each.handler = add_detached(body.parts[i + 1], flow.scope, flow.inherited, {});
    flow.exits.push_back({.node = each.handler});
    assembler_.scope(assembler_.inside(scope)).catches.push_back(std::move(each));
  }
}

}  // namespace loomwork::detail
// NOLINTEND(misc-no-recursion)
