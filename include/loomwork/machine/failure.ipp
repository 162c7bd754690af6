// Applying: where a failure goes, and how the tokens of a scope are brought to a stop.
#pragma once

#include <loomwork/machine/machine.hpp>

namespace loomwork::detail {

template <class Host>
void Machine<Host>::apply(facts::CancelRequested /*fact*/) {
  notice({FactKind::cancel_requested});
  stop(state_.root, ScopeEvent::cancel);
}

template <class Host>
void Machine<Host>::apply(facts::TerminateRequested /*fact*/) {
  notice({FactKind::terminate_requested});
  stop(state_.root, ScopeEvent::terminate);
}

template <class Host>
void Machine<Host>::apply(facts::RetryRequested /*fact*/) {
  notice({FactKind::retry_requested});
  for (const auto& entry : std::exchange(rarities().incidents, {})) {
    Token& token = *entry.second.token;
    const bool is_timeout =
        node_of(token).kind == NodeKind::raise && graph_.raises[graph_.infos[token.node].detail].timed_out != none;
    if (token.state != TokenState::incident) {
      host_.retry_child(token);
    } else if (token.is_out) {
      outwait(token);
    } else if (token.role == Role::hold || is_timeout) {
      schedule(token, TokenEvent::withdraw);  // Its scope looks again, or goes on with no time limit.
    } else {
      ++token.attempt;
      restart(token);
    }
  }
}

template <class Host>
bool Machine<Host>::has_retry_left(const Token& token, const Fault& fault) const {
  return fault.retryable && std::cmp_less_equal(token.attempt, graph_.policy_of(token.node).retry.retries);
}

/// The scope that a failure stops: the nearest that deals with it, so that all that is doomed stops at once and is
/// undone in one order. Null if it would reach a sealed scope: it then stays where it is, and retrying goes forward.
template <class Host>
Scope* Machine<Host>::scope_to_fail(const Token& token, const Fault& fault) const {
  Scope* scope = token.scope;
  if (is_unwinding(scope->state)) return scope;  // A finalizer has failed, and the earlier outcome stands.
  for (; !scope->sealed; scope = scope->outer()) {
    const InnerScope* inner = scope->as_inner();
    if (inner == nullptr || scope->shielded || scope->info == fault.catcher) return scope;
    if (has_retry_left(*inner->owner, fault) || graph_.policy_of(inner->owner->node).incident_on_failure) return scope;
  }
  // A raise cannot be retried. Its scope is stopped instead, and the token of that scope has the incident.
  return node_of(token).kind == NodeKind::raise && scope != token.scope ? token.scope : nullptr;
}

/// Settles what becomes of a token that has failed, whether at a step, a condition or a whole scope.
template <class Host>
void Machine<Host>::dispose(Token& token, const FaultRef& fault, bool outcome_unknown) {
  const Policy& policy = graph_.policy_of(token.node);
  const bool must_not_repeat = outcome_unknown && policy.at_most_once;
  Scope* failing = nullptr;
  if (token.state != TokenState::stopping) {
    if (!must_not_repeat && has_retry_left(token, *fault)) {
      token.is_out ? outwait(token) : schedule(token, TokenEvent::retry);
      return;
    }
    if (node_of(token).kind == NodeKind::scope && graph_.infos[token.node].detail == fault->catcher) {
      token_life.move(token.state, TokenEvent::arrive);
      place(token, fault->handler);
      populate(open(token, fault));
      return;
    }
    if (!must_not_repeat && !policy.incident_on_failure) failing = scope_to_fail(token, *fault);
    if (failing == nullptr) {
      stall(token, fault);
      return;
    }
  }
  Scope& scope = *token.scope;
  ++scope.live;
  token.is_out ? abandon(token) : schedule(token, TokenEvent::withdraw);
  if (failing != nullptr && scope_life.allows(failing->state, ScopeEvent::fail)) {
    notes(*failing).fault = fault;
    stop(*failing, ScopeEvent::fail);
  }
  if (--scope.live == 0) drained(scope);
}

template <class Host>
void Machine<Host>::stall(Token& token, FaultRef fault) {
  token_life.move(token.state, TokenEvent::stall);
  notice(FactKind::incident_raised, token, fault->error.message);
  rarities().incidents.emplace(token.visit, Incident{&token, std::move(fault)});
}

template <class Host>
void Machine<Host>::outwait(Token& token) {
  token_life.move(token.state, TokenEvent::outwait);
  host_.start_deadline(token, host_.grace());
}

/// Asks every token in the scope to stop, and every scope inside it. Each scope goes on when its last token has gone.
template <class Host>
void Machine<Host>::stop(Scope& scope, ScopeEvent event) {
  const Halt halt = event == ScopeEvent::terminate ? Halt::terminate : Halt::cancel;
  const bool give_up = scope.state == ScopeState::terminating;
  scope_life.move(scope.state, event);
  PoolVector<Scope*> pending{&scope};
  while (!pending.empty()) {
    Scope& each = *pending.back();
    pending.pop_back();
    ++each.live;
    for (Token* next = each.tokens; next != nullptr;) {
      Token& token = *std::exchange(next, next->next);
      if (token.state != TokenState::nested) {
        stop_token(token, halt, give_up);
      } else if (halt == Halt::terminate || !token.inner->shielded) {
        scope_life.move(token.inner->state, halt == Halt::terminate ? ScopeEvent::terminate : ScopeEvent::cancel);
        pending.push_back(token.inner);
      }
    }
    if (--each.live == 0) drained(each);
  }
}

template <class Host>
void Machine<Host>::stop_token(Token& token, Halt halt, bool give_up) {
  if (token.role == Role::watcher) {
    drop_watcher(token);
    return;
  }
  if (token.state == TokenState::incident) state_.rarities->incidents.erase(token.visit);
  if (!token.is_out) {
    withdraw(token);
  } else if (node_of(token).kind == NodeKind::call) {
    token_life.move(token.state, TokenEvent::stop);
    if (state_.rarities) state_.rarities->incidents.erase(token.visit);
    host_.stop_child(token, halt);
  } else if (token.state == TokenState::running) {
    token_life.move(token.state, TokenEvent::stop);
    host_.stop_attempt(token);
  } else if (token.state != TokenState::stopping || give_up) {
    abandon(token);
  }
}

/// For a token with no attempt out and no scope open.
template <class Host>
void Machine<Host>::withdraw(Token& token) {
  switch (token.state) {
    case TokenState::arriving:
    case TokenState::leaving:
    case TokenState::retrying:
    case TokenState::withdrawn:
      token_life.move(token.state, TokenEvent::withdraw);
      return;  // It is on the agenda already.
    case TokenState::waiting: stop_waiting(token); break;
    case TokenState::joining: std::erase(state_.rarities->joining, &token); break;
    default: host_.stop_timer(token);
  }
  schedule(token, TokenEvent::withdraw);
}

/// Lets the flow go on without an attempt that has not returned. The caller keeps the scope's `live` above zero.
template <class Host>
void Machine<Host>::abandon(Token& token) {
  token_life.move(token.state, TokenEvent::abandon);
  host_.stop_timer(token);
  --state_.attempts;
  --token.scope->live;
  unlink(token.scope->tokens, token);
  link(rarities().abandoned, token);
  for (Scope* scope = token.scope; scope != nullptr; scope = scope->outer()) ++notes(*scope).abandoned;
}

template <class Host>
void Machine<Host>::forget_abandoned(Token& token) {
  unlink(state_.rarities->abandoned, token);
  static_cast<void>(FrameRef::adopt(token.snapshot));
  for (Scope* next = token.scope; next != nullptr;) {
    Scope& scope = *std::exchange(next, next->outer());
    if (--scope.notes->abandoned > 0) continue;
    if (scope.state == ScopeState::closed) {
      delete scope.as_inner();
    } else if (scope.tokens != nullptr && scope.tokens->state == TokenState::held) {
      withdraw(*scope.tokens);
    }
  }
  delete &token;
}

/// Keeps a scope from being undone or repeated while an attempt that it abandoned may still take effect.
template <class Host>
void Machine<Host>::hold(Scope& scope) {
  const auto is_inside = [&](const Token& token) {
    const Scope* each = token.scope;
    while (each != nullptr && each != &scope) each = each->outer();
    return each != nullptr;
  };
  const Token* abandoned = state_.rarities->abandoned;
  while (!is_inside(*abandoned)) abandoned = abandoned->next;
  Token& token = spawn(scope, Role::hold);
  place(token, abandoned->node);
  token_life.move(token.state, TokenEvent::hold);
  host_.start_deadline(token, host_.grace());
}

}  // namespace loomwork::detail
