// Applying: how tokens are made, move along edges and end.
#pragma once

#include <loomwork/machine/machine.hpp>
#include <ranges>

namespace loomwork::detail {

template <class Host>
void Machine<Host>::apply(facts::Started /*fact*/) {
  notice({FactKind::instance_started});
  populate(state_.root);
}

template <class Host>
void Machine<Host>::apply(Token& token, facts::TokenYielded /*fact*/) {
  unschedule(token);
  Token** bottom = &state_.agenda;
  while (*bottom != nullptr) bottom = &(*bottom)->link;
  *bottom = &token;
  token.link = nullptr;
}

template <class Host>
void Machine<Host>::apply(Token& token, facts::EdgeChosen fact) {
  unschedule(token);
  take(token, graph_.edges_of(node_of(token))[fact.position]);
}

template <class Host>
void Machine<Host>::apply(Token& token, const facts::EdgesChosen& fact) {
  unschedule(token);
  const auto edges = graph_.edges_of(node_of(token));
  PoolVector<Edge> reversed;
  for (const std::uint32_t position : std::views::reverse(fact.positions)) reversed.push_back(edges[position]);
  take(token, reversed);
}

template <class Host>
inline Token& Machine<Host>::spawn(Scope& scope, Role role) {
  Token& token = *new Token{state_, scope};
  token.role = role;
  link(scope.tokens, token);
  if (role != Role::watcher) ++scope.live;
  return token;
}

template <class Host>
inline void Machine<Host>::retire(Token& token) {
  Scope& scope = *token.scope;
  unlink(scope.tokens, token);
  delete &token;
  if (--scope.live == 0) aside().drained(scope);
}

template <class Host>
inline void Machine<Host>::schedule(Token& token, TokenEvent event) {
  token_life.move(token.state, event);
  token.link = std::exchange(state_.agenda, &token);
}

/// Takes the token that a decision is about off the top of the agenda.
template <class Host>
void Machine<Host>::unschedule(Token& token) {
  if (state_.agenda != &token) throw IllegalMove{"a decision is about a token that does not await one"};
  state_.agenda = token.link;
}

template <class Host>
inline void Machine<Host>::place(Token& token, NodeId node) {
  token.node = node;
  token.at = &nodes_[node];
  token.visit = ++state_.serial;
  token.attempt = 1;
}

template <class Host>
inline void Machine<Host>::enter(Token& token, NodeId node) {
  place(token, node);
  restart(token);
}

template <class Host>
inline void Machine<Host>::restart(Token& token) {
  const Node& node = node_of(token);
  if (!node.plain && node.kind != NodeKind::activity) [[unlikely]] {
    schedule(token, TokenEvent::arrive);
    return;
  }
  send_out(token);
  ++state_.attempts;
  host_.start_attempt(token, node);
}

template <class Host>
inline void Machine<Host>::leave(Token& token, const Node& node) {
  if (node.edge_count == 1) {
    take(token, graph_.edges[node.first_edge]);
  } else {
    take(token, std::views::reverse(graph_.edges_of(node)));
  }
}

/// The token itself takes the edge that comes last here, which is the first declared. Hosts start with the newest.
template <class Host>
template <class Edges>
inline void Machine<Host>::take(Token& token, const Edges& reversed) {
  Scope& scope = *token.scope;
  NodeId pending = none;
  for (const Edge& edge : reversed) {
    if (!admits(scope, edge)) continue;
    if (pending != none) enter(spawn(scope), pending);
    pending = edge.target;
  }
  if (pending != none) {
    enter(token, pending);
  } else {
    retire(token);
  }
}

template <class Host>
inline void Machine<Host>::take(Token& token, const Edge& edge) {
  admits(*token.scope, edge) ? enter(token, edge.target) : retire(token);
}

/// Works through the agenda, and returns the token that needs a decision, if it comes to one.
template <class Host>
Token* Machine<Host>::propagate() {
  do {
    while (Token* token = state_.agenda) {
      state_.agenda = token->link;
      if (advance(*token)) continue;
      state_.agenda = token;
      return token;
    }
  } while (state_.rarities && fire_inclusive_join());
  return nullptr;
}

/// False, with nothing changed, if the token needs a decision.
template <class Host>
bool Machine<Host>::advance(Token& token) {
  if (token.state == TokenState::arriving) return visit(token);
  if (token.state == TokenState::retrying) return false;
  if (token.state == TokenState::leaving) {
    leave(token, node_of(token));
  } else if (token.role == Role::watcher) {
    delete &token;
  } else {
    retire(token);
  }
  return true;
}

template <class Host>
bool Machine<Host>::visit(Token& token) {
  const Node& node = node_of(token);
  switch (node.kind) {
    case NodeKind::choose_one:
    case NodeKind::choose_some:
    case NodeKind::raise: return false;
    case NodeKind::wait:
      if (const EdgeId edge = edge_for_kept_signal(token); edge != none) {
        take_kept_signal(token, edge);
      } else if (graph_.wait_of(token.node).timer == none) {
        start_waiting(token);
      } else {
        return false;
      }
      break;
    case NodeKind::call:
      send_out(token);
      notice(FactKind::step_started, token);
      host_.start_child(token);
      break;
    case NodeKind::scope: populate(open(token, nullptr)); break;
    case NodeKind::finish:
      schedule(token, TokenEvent::withdraw);
      stop(*token.scope, ScopeEvent::finish);
      break;
    case NodeKind::seal: seal(*token.scope); [[fallthrough]];
    default:
      if (node.join == Join::inclusive) {
        token_life.move(token.state, TokenEvent::join);
        rarities().joining.push_back(&token);
      } else {
        leave(token, node);
      }
  }
  return true;
}

template <class Host>
inline void Machine<Host>::update_status() {
  const bool has_work = state_.attempts > 0 || state_.agenda != nullptr;
  const bool stalled = state_.rarities && !state_.rarities->incidents.empty();
  if (has_work && !stalled && state_.status == Status::running) [[likely]]
    return;
  if (has_ended(state_.status)) return;
  const InstanceEvent unstalled = has_work ? InstanceEvent::run : InstanceEvent::rest;
  const InstanceEvent event = stalled ? InstanceEvent::stall : unstalled;
  if (instance_life.allows(state_.status, event)) instance_life.move(state_.status, event);
}

}  // namespace loomwork::detail
