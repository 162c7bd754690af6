// Applying: how an attempt goes out with its snapshot, and what its return does to the variables and the undo log.
#pragma once

#include <algorithm>
#include <loomwork/machine/machine.hpp>

namespace loomwork::detail {

template <class Host>
inline void Machine<Host>::send_out(Token& token) {
  token_life.move(token.state, TokenEvent::start);
  token.outing = Outing::ready;
  token.attachment = nullptr;
  token.snapshot = FrameRef{readable(*token.scope)}.release();
}

template <class Host>
inline void Machine<Host>::take_back(Token& token) {
  if (!token.is_out()) [[unlikely]]
    throw IllegalMove{"a token with no attempt out cannot take a result"};
  token.outing = Outing::none;
  static_cast<void>(FrameRef::adopt(token.snapshot));
  const Node& node = node_of(token);
  if (node.plain) [[likely]] {
    --state_.attempts;
  } else if (node.kind == NodeKind::activity) {
    --state_.attempts;
    host_.stop_timer(token);
  } else if (state_.rarities) {
    state_.rarities->incidents.erase(token.visit);
  }
}

template <class Host>
inline FrameRef& Machine<Host>::readable(Scope& scope) {
  return !scope.compensating ? state_.variables : aside().current_view_of(scope);
}

template <class Host>
FrameRef& Machine<Host>::view_of(Scope& scope) {
  InnerScope* compensation = scope.as_inner();
  while (!compensation->view) compensation = compensation->parent->as_inner();
  return compensation->view;
}

/// A compensation reads old values, but conflicts only with what is written from now on: so it gets today's versions.
template <class Host>
FrameRef& Machine<Host>::current_view_of(Scope& scope) {
  FrameRef& view = view_of(scope);
  for (const Entry& newest : state_.variables->entries()) {
    const Entry* seen = view->find(newest.name);
    if ((seen != nullptr ? seen->version : 0) != newest.version) view.edit(newest.name).version = newest.version;
  }
  return view;
}

template <class Host>
inline void Machine<Host>::write(Token& token, const Name& name, Value value) {
  if (token.scope->compensating) [[unlikely]]
    view_of(*token.scope).edit(name).value = value;
  Entry& entry = state_.variables.edit(name);
  entry.value = std::move(value);
  entry.writer = token.node;
  ++entry.version;
}

/// The step has taken effect, or may have.
template <class Host>
void Machine<Host>::note_effect(Token& token, const FrameRef& variables) {
  const Policy& policy = graph_.policy_of(token.node);
  if (policy.compensation != none) {
    note_undo(token, variables);
  } else {
    token.scope->effects |= policy.at_most_once ? Effects::unrepeatable : Effects::some;
  }
}

/// Replaces the entry from an earlier attempt of the same step: one step is undone once.
template <class Host>
void Machine<Host>::note_undo(Token& token, FrameRef variables) {
  PoolVector<Undo>& undo = notes(*token.scope).undo;
  if (std::exchange(token.has_undo_entry, false)) {
    const auto earlier = std::ranges::find(undo.rbegin(), undo.rend(), token.visit, &Undo::visit);
    if (earlier != undo.rend()) undo.erase(std::next(earlier).base());
  }
  undo.push_back(
      {++state_.serial, token.visit, token.node, graph_.policy_of(token.node).compensation, std::move(variables)});
}

template <class Host>
void Machine<Host>::note_unknown_outcome(Token& token, FrameRef writes) {
  if (graph_.policy_of(token.node).compensation == none) {
    note_effect(token, {});
    return;
  }
  FrameRef variables = FrameRef::copy_of(*token.snapshot);
  for (Entry& entry : writes.edit_all()) variables.edit(entry.name).value = std::move(entry.value);
  note_undo(token, std::move(variables));
  token.has_undo_entry = true;
}

template <class Host>
void Machine<Host>::apply(Token& token, facts::AttemptBegan /*fact*/) {
  token.outing = Outing::begun;
  notice(FactKind::step_started, token);
  if (const auto& timeout = graph_.policy_of(token.node).timeout) host_.start_deadline(token, *timeout);
}

template <class Host>
void Machine<Host>::apply(Token& token, facts::AttemptLost /*fact*/) {
  token.outing = Outing::ready;
  note_unknown_outcome(token, {});
  notice(FactKind::step_interrupted, token);
}

template <class Host>
inline void Machine<Host>::apply(Token& token, facts::StepCompleted fact) {
  const Node& node = node_of(token);
  take_back(token);
  if (!fact.writes.empty()) {
    for (Entry& entry : fact.writes) write(token, entry.name, std::move(entry.value));
  }
  notice(FactKind::step_completed, token);
  if (node.plain) [[likely]] {
    token.scope->effects |= Effects::some;
  } else {
    aside().note_effect(token, readable(*token.scope));
  }
  if (token.state == TokenState::running) [[likely]] {
    leave(token, node);
  } else {
    schedule(token, TokenEvent::withdraw);
  }
}

template <class Host>
void Machine<Host>::apply(Token& token, const facts::StepFailed& fact) {
  token.is_out() ? take_back(token) : unschedule(token);
  const bool was_stopped = token.state == TokenState::stopping;
  notice(was_stopped ? FactKind::step_cancelled : FactKind::step_failed, token, fact.fault->error.message);
  dispose(token, fact.fault);
}

template <class Host>
void Machine<Host>::apply(Token& token, facts::StepLeftInDoubt&& fact) {
  note_unknown_outcome(token, std::move(fact.writes));
  take_back(token);
  notice(FactKind::step_failed, token, fact.fault->error.message);
  dispose(token, fact.fault);
}

template <class Host>
void Machine<Host>::apply(Token& token, const facts::StepTimedOut& fact) {
  note_unknown_outcome(token, {});
  notice(FactKind::step_timed_out, token, fact.fault->error.message);
  host_.stop_attempt(token);
  dispose(token, fact.fault);
}

template <class Host>
void Machine<Host>::apply(Token& token, facts::AttemptDropped /*fact*/) {
  if (token.state == TokenState::abandoned) {
    forget_abandoned(token);
    return;
  }
  take_back(token);
  if (token.state == TokenState::overdue) {
    schedule(token, TokenEvent::retry);
  } else if (token.state != TokenState::incident) {
    notice(FactKind::step_cancelled, token);
    schedule(token, TokenEvent::withdraw);
  }
}

template <class Host>
void Machine<Host>::apply(Token& token, facts::ChildStalled&& fact) {
  notice(FactKind::incident_raised, token, fact.fault->error.message);
  rarities().incidents.insert_or_assign(token.visit, Incident{&token, std::move(fact.fault)});
}

template <class Host>
void Machine<Host>::apply(Token& token, facts::ChildEnded fact) {
  if (graph_.policy_of(token.node).compensation == none) token.scope->effects |= fact.effects;
  if (!fact.has_attempts_out) return;
  Token& stand_in = spawn(*token.scope);
  place(stand_in, token.node);
  send_out(stand_in);
  abandon(stand_in);
}

template <class Host>
void Machine<Host>::apply(Token& token, facts::ChildResumed /*fact*/) {
  rarities().incidents.erase(token.visit);
}

}  // namespace loomwork::detail
