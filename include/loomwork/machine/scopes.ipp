// Applying: how a scope opens, and what it does once its last token is gone: compensate, finalize, close.
#pragma once

#include <algorithm>
#include <iterator>
#include <loomwork/machine/machine.hpp>

// NOLINTBEGIN(misc-no-recursion): a scope that closes leaves its token on the agenda, which ends the chain
namespace loomwork::detail {

template <class Host>
InnerScope& Machine<Host>::open(Token& token, FaultRef cause) {
  token_life.move(token.state, TokenEvent::open);
  token.inner = new InnerScope{token, graph_.infos[token.node].detail};
  token.inner->cause = std::move(cause);
  token.inner->compensating = token.scope->compensating;
  return *token.inner;
}

template <class Host>
void Machine<Host>::populate(Scope& scope) {
  const ScopeInfo& info = graph_.scopes[scope.info];
  enter(spawn(scope), info.start);
  for (const NodeId watcher : info.watchers) enter(spawn(scope, Role::watcher), watcher);
}

/// Called each time that the scope's last token has gone. It starts the next thing to do, or else closes the scope.
template <class Host>
void Machine<Host>::drained(Scope& scope) {
  const bool goes_on =
      is_unwinding(scope.state) ? unwind(scope) : scope.state != ScopeState::terminating && wind_up(scope);
  if (goes_on) return;
  scope.drop_counters(graph_);
  if (InnerScope* inner = scope.as_inner()) {
    close(*inner);
  } else {
    close_root();
  }
}

template <class Host>
bool Machine<Host>::wind_up(Scope& scope) {
  const NodeId join = scope.counters != nullptr && scope.state == ScopeState::active ? unfinished_join(scope) : none;
  if (join != none) [[unlikely]] {
    Token& token = spawn(scope, Role::hold);
    place(token, join);
    stall(token, make_fault(token, join,
                            std::runtime_error{concat(
                                {"join ", in_quotes(graph_.step_name(join)), " waits for a token that cannot come"})}));
    return true;
  }
  while (scope.tokens != nullptr) drop_watcher(*scope.tokens);
  const NodeId finalizer = graph_.scopes[scope.info].finalizer;
  if (finalizer == none || scope.finalized) return false;
  if (scope.notes && scope.notes->abandoned > 0) {
    hold(scope);
  } else {
    scope.finalized = true;
    run_shielded(scope, {0, 0, none, finalizer, {}});
  }
  return true;
}

template <class Host>
bool Machine<Host>::unwind(Scope& scope) {
  ScopeNotes& log = notes(scope);
  InnerScope* const inner = scope.as_inner();
  if (inner != nullptr) undo_as_a_whole(*inner);
  const NodeId finalizer = graph_.scopes[scope.info].finalizer;
  if (finalizer != none && !std::exchange(scope.finalized, true)) {
    // Dated from when the scope opened, it comes after the compensations inside it and before all older ones.
    log.undo.push_back({inner->owner->visit, 0, none, finalizer, {}});
    log.undo_is_sorted = false;
  }
  // The scope that began the unwinding does all of it, so that there is one order and one compensation at a time.
  if (inner != nullptr && scope.state == ScopeState::cancelling && is_unwinding(inner->parent->state)) return false;

  if (!std::exchange(log.undo_is_sorted, true)) std::ranges::sort(log.undo, {}, &Undo::order);
  const bool repeats =
      inner != nullptr && scope.state == ScopeState::failing && has_retry_left(*inner->owner, *log.fault);
  if (log.abandoned > 0 && (repeats || !log.undo.empty())) {
    hold(scope);
    return true;
  }
  if (log.undo.empty()) return false;
  Undo last = std::move(log.undo.back());
  log.undo.pop_back();
  run_shielded(scope, std::move(last));
  return true;
}

/// A block that was stopped or timed out may have taken effect, as a step may. If only its own compensation can undo
/// what was done, that takes the place of those inside.
template <class Host>
void Machine<Host>::undo_as_a_whole(InnerScope& scope) {
  const Token& owner = *scope.owner;
  const NodeId compensation = graph_.policy_of(owner.node).compensation;
  if (compensation == none || scope.effects == Effects::none || scope.sealed || scope.notes->skips_own_compensation)
    return;
  scope.notes->skips_own_compensation = true;
  scope.effects = Effects::none;
  std::erase_if(scope.notes->undo, [](const Undo& undo) { return static_cast<bool>(undo.variables); });
  // Dated from when the block opened, it comes after the finalizers inside.
  scope.notes->undo.push_back({owner.visit, owner.visit, owner.node, compensation, readable(scope)});
  scope.notes->undo_is_sorted = false;
}

template <class Host>
void Machine<Host>::run_shielded(Scope& scope, Undo undo) {
  Token& token = spawn(scope);
  place(token, undo.runs);
  InnerScope& inner = open(token, scope.notes ? scope.notes->fault : nullptr);
  inner.shielded = true;
  if (undo.variables) {
    notice({FactKind::compensation_started, undo.step});
    inner.sealed = inner.compensating = true;
    inner.undone = {undo.step, undo.visit};
    inner.view = std::move(undo.variables);
  }
  populate(inner);
}

template <class Host>
void Machine<Host>::hand_up_undo(InnerScope& scope) {
  if (!scope.notes || scope.notes->undo.empty()) return;
  ScopeNotes& outer = notes(*scope.parent);
  PoolVector<Undo>& undo = scope.notes->undo;
  if (scope.parent->sealed)
    std::erase_if(undo, [&](const Undo& each) { return each.variables && each.order < outer.sealed_at; });
  if (undo.size() > outer.undo.size()) undo.swap(outer.undo);
  std::ranges::move(undo, std::back_inserter(outer.undo));
  undo.clear();
  outer.undo_is_sorted = false;
}

template <class Host>
void Machine<Host>::close(InnerScope& scope) {
  Token& token = *scope.owner;
  const ScopeState outcome = scope.state;
  scope_life.move(scope.state, ScopeEvent::close);
  const bool has_completed = outcome == ScopeState::active || outcome == ScopeState::finishing;
  const bool is_undone_whole = has_completed && !scope.sealed && graph_.policy_of(token.node).compensation != none;
  if (!is_undone_whole && !scope.compensating) scope.parent->effects |= scope.effects;
  switch (outcome) {
    case ScopeState::active:
    case ScopeState::finishing:
      if (is_undone_whole) {
        note_undo(token, readable(*token.scope));
      } else if (!is_unwinding(scope.parent->state)) {
        hand_up_undo(scope);
      }
      schedule(token, TokenEvent::succeed);
      break;
    case ScopeState::failing: dispose(token, scope.notes->fault, scope.effects); break;
    case ScopeState::diverting: {
      const Edge& edge = graph_.edges[scope.notes->diversion];
      schedule(token, TokenEvent::withdraw);
      if (admits(*token.scope, edge)) enter(spawn(*token.scope), edge.target);
      break;
    }
    default: hand_up_undo(scope); schedule(token, TokenEvent::withdraw);
  }
  if (!scope.notes || scope.notes->abandoned == 0) delete &scope;
}

template <class Host>
void Machine<Host>::close_root() {
  Scope& root = state_.root;
  InstanceEvent event = InstanceEvent::complete;
  if (root.state == ScopeState::failing) event = InstanceEvent::fail;
  if (root.state == ScopeState::cancelling) event = InstanceEvent::cancel;
  if (root.state == ScopeState::terminating) event = InstanceEvent::terminate;
  scope_life.move(root.state, ScopeEvent::close);
  instance_life.move(state_.status, event);
  if (root.notes) root.notes->undo.clear();
  if (state_.rarities) report_unused_signals();
  if (host_.wants_notices()) notice({.kind = FactKind::instance_ended, .detail = to_string(state_.status)});
}

template <class Host>
void Machine<Host>::seal(Scope& scope) {
  for (Scope* each = &scope; each != nullptr; each = each->shielded ? nullptr : each->outer()) {
    each->sealed = true;
    each->effects = Effects::unrepeatable;
    notes(*each).undo.clear();
    each->notes->sealed_at = ++state_.serial;
  }
}

}  // namespace loomwork::detail
// NOLINTEND(misc-no-recursion)
