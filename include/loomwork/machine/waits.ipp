// Applying: timers, signals, and the watchers that wait for them on behalf of a scope.
#pragma once

#include <algorithm>
#include <loomwork/machine/machine.hpp>
#include <utility>
#include <vector>

namespace loomwork::detail {

template <class Host>
void Machine<Host>::apply(Token& token, facts::TimerSet fact) {
  unschedule(token);
  if (token.state == TokenState::retrying) {
    token_life.move(token.state, TokenEvent::back_off);
    notice(FactKind::retry_scheduled, token);
  } else {
    start_waiting(token);
  }
  token.due = fact.due.time_since_epoch().count();
  host_.start_timer(token, fact.due);
}

template <class Host>
void Machine<Host>::apply(Token& token, facts::TimerFired /*fact*/) {
  if (token.state == TokenState::waiting) {
    notice(FactKind::timer_fired, token);
    stop_waiting(token);
    trigger(token, graph_.wait_of(token.node).timer);
  } else if (token.state == TokenState::backing_off) {
    ++token.attempt;
    restart(token);
  } else {
    stall(
        token,
        make_fault(
            token, token.node,
            TimedOut{concat(
                {"step ", in_quotes(graph_.step_name(token.node)),
                 " timed out and has not returned within the grace period, so it cannot be retried or undone yet"})}));
  }
}

template <class Host>
void Machine<Host>::apply(facts::SignalReceived&& fact) {
  notice({.kind = FactKind::signal_received, .detail = fact.name.view()});
  if (!fact.id.empty()) rarities().signal_ids.insert(std::move(fact.id));
  for (Token* token = state_.listeners; token != nullptr;
       token = token->link == state_.listeners ? nullptr : token->link) {
    const EdgeId edge = edge_for_signal(*token, fact.name);
    if (edge == none) continue;
    stop_waiting(*token);
    take_signal(*token, edge, std::move(fact.payload));
    return;
  }
  rarities().signals[fact.name].push_back({++state_.serial, std::move(fact.payload)});
  ++state_.rarities->kept_signals;
}

template <class Host>
EdgeId Machine<Host>::edge_for_signal(const Token& token, const Name& name) const {
  const Node& node = node_of(token);
  for (EdgeId edge = node.first_edge; edge < node.first_edge + node.edge_count; ++edge) {
    const EdgeRule& rule = graph_.rules[graph_.edges[edge].rule];
    if (!rule.delay && rule.signal == name) return edge;
  }
  return none;
}

/// The edge for the oldest kept signal that this wait can take.
template <class Host>
EdgeId Machine<Host>::edge_for_kept_signal(const Token& token) const {
  if (!state_.rarities || state_.rarities->kept_signals == 0) return none;
  const Node& node = node_of(token);
  std::pair<Serial, EdgeId> oldest{state_.serial + 1, none};
  for (EdgeId edge = node.first_edge; edge < node.first_edge + node.edge_count; ++edge) {
    const EdgeRule& rule = graph_.rules[graph_.edges[edge].rule];
    const auto kept = state_.rarities->signals.find(rule.signal);
    if (!rule.delay && kept != state_.rarities->signals.end())
      oldest = std::min(oldest, {kept->second.front().order, edge});
  }
  return oldest.second;
}

template <class Host>
void Machine<Host>::take_kept_signal(Token& token, EdgeId edge) {
  Rarities& kept = *state_.rarities;
  const auto queue = kept.signals.find(graph_.rules[graph_.edges[edge].rule].signal);
  Value payload = std::move(queue->second.front().payload);
  queue->second.pop_front();
  if (queue->second.empty()) kept.signals.erase(queue);
  --kept.kept_signals;
  take_signal(token, edge, std::move(payload));
}

template <class Host>
void Machine<Host>::take_signal(Token& token, EdgeId edge, Value payload) {
  const EdgeRule& rule = graph_.rules[graph_.edges[edge].rule];
  notice(FactKind::signal_taken, token, rule.signal.view());
  InnerScope* unit = nullptr;
  for (InnerScope* scope = token.scope->as_inner(); scope != nullptr; scope = scope->parent->as_inner()) {
    if (scope->state == ScopeState::active && graph_.policy_of(scope->owner->node).restarts_as_unit) unit = scope;
  }
  if (unit != nullptr) notes(*unit).taken.emplace_back(rule.signal, payload);
  if (!rule.into.empty()) write(token, rule.into, std::move(payload));
  trigger(token, edge);
}

template <class Host>
void Machine<Host>::start_waiting(Token& token) {
  token_life.move(token.state, TokenEvent::wait);
  if (token.role == Role::ordinary) notice(FactKind::wait_started, token);
  if (graph_.wait_of(token.node).listens) state_.add_listener(token);
}

template <class Host>
void Machine<Host>::stop_waiting(Token& token) {
  const WaitInfo& wait = graph_.wait_of(token.node);
  if (wait.timer != none) host_.stop_timer(token);
  if (!wait.listens) return;
  token.previous_listener->link = token.link;
  token.link->previous_listener = token.previous_listener;
  if (state_.listeners == &token) state_.listeners = token.link == &token ? nullptr : token.link;
}

template <class Host>
void Machine<Host>::trigger(Token& token, EdgeId edge) {
  const WaitInfo& wait = graph_.wait_of(token.node);
  if (wait.watch == Watch::no) {
    take(token, graph_.edges[edge]);
    return;
  }
  Scope& scope = *token.scope;
  schedule(token, TokenEvent::arrive);
  if (token.attempt++ > wait.repeats) drop_watcher(token);
  if (wait.watch == Watch::interrupt) {
    notes(scope).diversion = edge;
    stop(scope, ScopeEvent::interrupt);
    return;
  }
  Scope& where = wait.watch == Watch::inside ? scope : *scope.outer();
  if (admits(where, graph_.edges[edge])) enter(spawn(where), graph_.edges[edge].target);
}

/// The scope may close before the agenda comes to the watcher, so the two part now.
template <class Host>
void Machine<Host>::drop_watcher(Token& token) {
  withdraw(token);
  unlink(std::exchange(token.scope, nullptr)->tokens, token);
}

template <class Host>
void Machine<Host>::report_unused_signals() {
  std::vector<std::pair<Serial, std::string_view>> unused;
  for (const auto& [name, queue] : state_.rarities->signals) {
    for (const KeptSignal& signal : queue) unused.emplace_back(signal.order, name.view());
  }
  std::ranges::sort(unused);
  for (const auto& signal : unused) notice({.kind = FactKind::signal_unused, .detail = signal.second});
  state_.rarities->signals.clear();
  state_.rarities->kept_signals = 0;
}

}  // namespace loomwork::detail
