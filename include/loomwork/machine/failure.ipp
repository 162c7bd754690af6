// Applying: where a failure goes, and how the tokens of a scope are brought to a stop.
#pragma once

#include <loomwork/machine/machine.hpp>

// NOLINTBEGIN(misc-no-recursion): a scope that closes leaves its token on the agenda, which ends the chain
namespace loomwork::detail {

template <class Host>
void Machine<Host>::apply(facts::CancelRequested fact) {
  notice({FactKind::cancel_requested});
  if (!is_unwinding(state_.root.state)) scope_life.move(state_.root.state, ScopeEvent::cancel);
  stop_tokens(state_.root, fact.has_timed_out ? Halt::time_out : Halt::cancel);
}

template <class Host>
void Machine<Host>::apply(facts::TerminateRequested /*fact*/) {
  notice({FactKind::terminate_requested});
  const Halt halt = state_.root.state == ScopeState::terminating ? Halt::abort : Halt::terminate;
  scope_life.move(state_.root.state, ScopeEvent::terminate);
  stop_tokens(state_.root, halt);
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
    } else if (token.is_out()) {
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
void Machine<Host>::apply(Token& token, facts::BlockRestarted /*fact*/) {
  notice(FactKind::block_restarted, token);
  const std::string block = graph_.step_name(token.node);
  Fault fault{diagnose(block, std::make_exception_ptr(std::runtime_error{concat(
                                  {"the process ended inside ", in_quotes(block), ", which restarts as a unit"})}))};
  fault.restarts = true;
  notes(*token.inner).fault = std::make_shared<const Fault>(std::move(fault));
  auto& taken = token.inner->notes->taken;
  for (; !taken.empty(); taken.pop_back()) {  // Ahead of those that are kept, and in their old order.
    rarities().signals[taken.back().first].push_front({taken.size() - 1, std::move(taken.back().second)});
    ++state_.rarities->kept_signals;
  }
  stop(*token.inner, ScopeEvent::fail);
}

template <class Host>
bool Machine<Host>::has_retry_left(const Token& token, const Fault& fault) const {
  if (fault.restarts) return true;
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
    const Policy& policy = graph_.policy_of(inner->owner->node);
    if (has_retry_left(*inner->owner, fault) || policy.incident_on_failure ||
        (policy.at_most_once && fault.outcome_unknown))
      return scope;
  }
  // A raise cannot be retried. Its scope is stopped instead, and the token of that scope has the incident.
  return node_of(token).kind == NodeKind::raise && scope != token.scope ? token.scope : nullptr;
}

/// Settles what becomes of a token that has failed, whether at a step, a condition or a whole scope.
template <class Host>
void Machine<Host>::dispose(Token& token, const FaultRef& fault, Effects effects) {
  const Policy& policy = graph_.policy_of(token.node);
  const bool must_not_repeat = fault->needs_operator || (fault->outcome_unknown && policy.at_most_once) ||
                               (effects == Effects::unrepeatable && has_retry_left(token, *fault));
  Scope* failing = nullptr;
  if (token.state != TokenState::stopping) {
    if (!must_not_repeat && has_retry_left(token, *fault)) {
      try_again(token, *fault);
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
  spread(token, fault, failing);
}

template <class Host>
void Machine<Host>::try_again(Token& token, const Fault& fault) {
  if (fault.restarts) {
    restart(token);  // With no backoff, and it uses up no retry.
  } else {
    token.is_out() ? outwait(token) : schedule(token, TokenEvent::retry);
  }
}

/// Ends the token, and stops the scope that fails with it, if one does.
template <class Host>
void Machine<Host>::spread(Token& token, const FaultRef& fault, Scope* failing) {
  Scope& scope = *token.scope;
  const bool scope_has_timed_out = node_of(token).kind == NodeKind::raise && fault->outcome_unknown;
  ++scope.live;
  token.is_out() ? abandon(token) : schedule(token, TokenEvent::withdraw);
  if (failing != nullptr && scope_life.allows(failing->state, ScopeEvent::fail)) {
    notes(*failing).fault = fault;
    for (Scope* each = &scope; each != failing->outer(); each = each->outer())
      notes(*each).skips_own_compensation = !fault->outcome_unknown;
    stop(*failing, ScopeEvent::fail);
    if (scope_has_timed_out) stop_tokens(scope, Halt::time_out);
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

template <class Host>
void Machine<Host>::stop(Scope& scope, ScopeEvent event) {
  scope_life.move(scope.state, event);
  stop_tokens(scope, Halt::cancel);
}

/// Asks every token in the scope to stop, and every scope inside it. Each scope goes on when its last token has gone.
template <class Host>
void Machine<Host>::stop_tokens(Scope& scope, Halt halt) {
  const bool terminates = halt >= Halt::terminate;
  PoolVector<Scope*> pending{&scope};
  while (!pending.empty()) {
    Scope& each = *pending.back();
    pending.pop_back();
    ++each.live;
    for (Token* next = each.tokens; next != nullptr;) {
      Token& token = *std::exchange(next, next->next);
      if (token.state != TokenState::nested) {
        stop_token(token, halt);
      } else if (terminates || !token.inner->shielded) {
        scope_life.move(token.inner->state, terminates ? ScopeEvent::terminate : ScopeEvent::cancel);
        pending.push_back(token.inner);
      }
    }
    if (--each.live == 0) drained(each);
  }
}

template <class Host>
void Machine<Host>::stop_token(Token& token, Halt halt) {
  if (token.role == Role::watcher) {
    drop_watcher(token);
    return;
  }
  if (token.state == TokenState::incident) state_.rarities->incidents.erase(token.visit);
  if (!token.is_out()) {
    withdraw(token);
  } else if (node_of(token).kind == NodeKind::call) {
    token_life.move(token.state, TokenEvent::stop);
    if (state_.rarities) state_.rarities->incidents.erase(token.visit);
    host_.stop_child(token, halt);
  } else if (token.state == TokenState::running || token.state == TokenState::stopping) {
    token_life.move(token.state, TokenEvent::stop);
    host_.stop_attempt(token);
    if (halt == Halt::time_out) note_unknown_outcome(token, {});
    if (halt == Halt::time_out || halt == Halt::abort) abandon(token);
  } else {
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
    case TokenState::waiting:
      if (token.role == Role::ordinary) notice(FactKind::wait_withdrawn, token);
      stop_waiting(token);
      break;
    case TokenState::backing_off:
      notice(FactKind::wait_withdrawn, token);
      host_.stop_timer(token);
      break;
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
  if (node_of(token).kind == NodeKind::activity) --state_.attempts;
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
// NOLINTEND(misc-no-recursion)
