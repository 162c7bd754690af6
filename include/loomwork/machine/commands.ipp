// Deciding: reads the state, the clock and user code, and yields facts.
#pragma once

#include <algorithm>
#include <loomwork/data/variables.hpp>
#include <loomwork/machine/machine.hpp>

namespace loomwork::detail {

class ConditionVariables final : public Variables {
 public:
  ConditionVariables(const Frame& frame, const Graph& graph, NodeId node) noexcept
      : Variables(frame), graph_(graph), node_(node) {}

 private:
  [[nodiscard]] std::string reader() const override { return "the condition of " + in_quotes(graph_.step_name(node_)); }

  const Graph& graph_;
  NodeId node_;
};

template <class Host>
template <class Fact>
inline void Machine<Host>::emit(Fact fact) {
  host_.record(nullptr, std::as_const(fact));
  apply(std::move(fact));
}

template <class Host>
template <class Fact>
inline void Machine<Host>::emit(Token& token, Fact fact) {
  host_.record(&token, std::as_const(fact));
  apply(token, std::move(fact));
}

template <class Host>
template <class Fact>
void Machine<Host>::replay(Token* token, Fact fact) {
  if constexpr (requires { apply(std::move(fact)); }) {
    apply(std::move(fact));
  } else {
    apply(*token, std::move(fact));
  }
  coast();
}

template <class Host>
inline void Machine<Host>::start() {
  emit(facts::Started{});
}

template <class Host>
void Machine<Host>::begin(Token& token) {
  if (token.state != TokenState::abandoned) emit(token, facts::AttemptBegan{});
}

/// The result of an attempt that the flow no longer waits for counts for nothing.
template <class Host>
bool Machine<Host>::drop_if_late(Token& token) {
  if (token.state == TokenState::running || token.state == TokenState::stopping) return false;
  emit(token, facts::AttemptDropped{});
  return true;
}

template <class Host>
inline void Machine<Host>::complete(Token& token, Writes& writes) {
  // A write replaces the frame that snapshots share, so the same frame means that nobody has written.
  const bool can_commit = token.state == TokenState::running &&
                          (writes.empty() || (token.snapshot == state_.variables.get() && !writes.has_updates()));
  if (can_commit || aside().prepare_commit(token, writes)) [[likely]]
    emit(token, facts::StepCompleted{writes.entries()});
}

/// False if the step has been dealt with in another way.
template <class Host>
bool Machine<Host>::prepare_commit(Token& token, Writes& writes) {
  if (drop_if_late(token)) return false;
  std::exception_ptr refusal;
  if (const Entry* other = writes.find_conflict(*token.snapshot, *state_.variables)) {
    refusal = std::make_exception_ptr(WriteConflict{concat(
        {"step ", in_quotes(graph_.step_name(token.node)), " set variable ", in_quotes(other->name.view()),
         ", which step ", in_quotes(graph_.step_name(other->writer)),
         " wrote in the meantime; use ctx.update to change a shared variable, or a local one for each branch"})});
  } else if (writes.has_updates()) {
    // Without the step's own snapshot the values may be unshared, and an update can then work in place.
    if (graph_.policy_of(token.node).compensation == none)
      static_cast<void>(FrameRef::adopt(std::exchange(token.snapshot, nullptr)));
    try {
      writes.resolve(*state_.variables, state_.variables.is_shared() ? nullptr : &state_.variables);
    } catch (...) {
      refusal = std::current_exception();
    }
  }
  if (!refusal) return true;
  refuse(token, std::move(writes).into_values(), std::move(refusal));
  return false;
}

template <class Host>
void Machine<Host>::refuse(Token& token, FrameRef writes, std::exception_ptr reason) {
  Diagnosis diagnosis = diagnose(graph_.step_name(token.node), std::move(reason));
  diagnosis.outcome_unknown = true;
  emit(token, facts::StepLeftInDoubt{make_fault(token, std::move(diagnosis)), std::move(writes)});
}

template <class Host>
void Machine<Host>::fail(Token& token, std::exception_ptr exception) {
  fail(token, diagnose(graph_.step_name(token.node), std::move(exception)));
}

template <class Host>
void Machine<Host>::fail(Token& token, Diagnosis diagnosis) {
  if (drop_if_late(token)) return;
  FaultRef fault = make_fault(token, std::move(diagnosis));
  if (fault->outcome_unknown) {
    emit(token, facts::StepLeftInDoubt{std::move(fault), {}});
  } else {
    emit(token, facts::StepFailed{std::move(fault)});
  }
}

template <class Host>
void Machine<Host>::skip(Token& token) {
  emit(token, facts::AttemptDropped{});
}

template <class Host>
void Machine<Host>::fire(Token& token) {
  if (token.state != TokenState::running && token.state != TokenState::stopping) {
    emit(token, facts::TimerFired{});
    return;
  }
  const std::string limit = describe(graph_.policy_of(token.node).timeout.value_or(Duration{}));
  const TimedOut timed_out{concat({"step ", in_quotes(graph_.step_name(token.node)), " timed out after ", limit})};
  emit(token, facts::StepTimedOut{make_fault(token, token.node, timed_out, true)});
}

template <class Host>
void Machine<Host>::child_stalled(Token& token, Error error) {
  emit(token, facts::ChildStalled{std::make_shared<const Fault>(Fault{{std::move(error)}})});
}

template <class Host>
void Machine<Host>::child_resumed(Token& token) {
  emit(token, facts::ChildResumed{});
}

template <class Host>
Token* Machine<Host>::child_ended(Token& token, Effects effects, bool has_attempts_out) {
  emit(token, facts::ChildEnded{effects, has_attempts_out});
  return has_attempts_out ? state_.rarities->abandoned : nullptr;
}

template <class Host>
SignalOutcome Machine<Host>::signal(const Name& name, Value payload, std::string id) {
  if (!id.empty() && state_.rarities && state_.rarities->signal_ids.contains(id)) return SignalOutcome::repeated;
  if (has_ended(state_.status)) return SignalOutcome::ended;
  const auto known = std::ranges::find(graph_.signals, name, &SignalInfo::name);
  if (known != graph_.signals.end() &&
      (known->payload == nullptr ? !payload.empty() : payload.empty() || payload.type() != *known->payload)) {
    return SignalOutcome::wrong_type;
  }
  if (state_.rarities && state_.rarities->kept_signals >= most_kept_signals) return SignalOutcome::too_many;
  emit(facts::SignalReceived{name, std::move(payload), std::move(id)});
  return SignalOutcome::accepted;
}

template <class Host>
void Machine<Host>::cancel(bool has_timed_out) {
  const ScopeState now = state_.root.state;
  if (now == ScopeState::active || now == ScopeState::finishing || (has_timed_out && is_unwinding(now)))
    emit(facts::CancelRequested{has_timed_out});
}

template <class Host>
void Machine<Host>::terminate() {
  if (!has_ended(state_.status)) emit(facts::TerminateRequested{});
}

template <class Host>
bool Machine<Host>::retry() {
  if (state_.status != Status::incident) return false;
  emit(facts::RetryRequested{});
  return true;
}

template <class Host>
inline bool Machine<Host>::settle() {
  const bool at_rest = (state_.agenda == nullptr && !state_.rarities) || work_through_agenda();
  update_status();
  return at_rest;
}

template <class Host>
bool Machine<Host>::work_through_agenda() {
  for (int budget = decisions_per_turn;; --budget) {
    Token* const token = propagate();
    if (token == nullptr || budget < 0) return token == nullptr;
    budget == 0 ? emit(*token, facts::TokenYielded{}) : decide(*token);
  }
}

template <class Host>
void Machine<Host>::decide(Token& token) {
  const Node& node = node_of(token);
  if (token.state == TokenState::retrying) {
    const Duration delay = backoff(graph_.policy_of(token.node).retry, token.attempt, host_.random());
    emit(token, facts::TimerSet{saturating_add(host_.now(), delay)});
  } else if (node.kind == NodeKind::wait) {
    const EdgeRule& rule = graph_.rules[graph_.edges[graph_.wait_of(token.node).timer].rule];
    emit(token, facts::TimerSet{saturating_add(host_.now(), rule.delay.value_or(Duration{}))});
  } else if (node.kind == NodeKind::raise) {
    raise(token);
  } else {
    choose(token, node);
  }
}

template <class Host>
void Machine<Host>::choose(Token& token, const Node& node) {
  facts::EdgesChosen some;
  std::uint32_t chosen = none;
  try {
    const ConditionVariables variables{*readable(*token.scope), graph_, token.node};
    for (std::uint32_t position = 0; position < node.edge_count; ++position) {
      const Condition& condition = graph_.rules[graph_.edges[node.first_edge + position].rule].condition;
      if (condition && !condition(variables)) continue;
      if (condition && node.kind == NodeKind::choose_some) {
        some.positions.push_back(position);
        continue;
      }
      chosen = position;
      if (condition) break;
    }
    if (chosen == none && some.positions.empty())
      throw std::runtime_error{"no condition holds, and there is no default"};
  } catch (...) {
    emit(token, facts::StepFailed{make_fault(token, diagnose(graph_.step_name(token.node), std::current_exception()))});
    return;
  }
  if (some.positions.empty()) {
    emit(token, facts::EdgeChosen{chosen});
  } else {
    emit(token, std::move(some));
  }
}

template <class Host>
void Machine<Host>::raise(Token& token) {
  const RaiseInfo& info = graph_.raises[graph_.infos[token.node].detail];
  if (info.timed_out == none) {
    emit(token, facts::StepFailed{make_fault(token, token.node, Failure{info.code})});
    return;
  }
  const TimedOut timed_out{
      concat({in_quotes(graph_.step_name(info.timed_out)), " timed out after ", describe(info.timeout)})};
  emit(token, facts::StepFailed{make_fault(token, info.timed_out, timed_out, true)});
}

template <class Host>
template <class E>
FaultRef Machine<Host>::make_fault(const Token& token, NodeId subject, E exception, bool outcome_unknown) const {
  Diagnosis diagnosis = diagnose(graph_.step_name(subject), std::make_exception_ptr(std::move(exception)));
  diagnosis.outcome_unknown = outcome_unknown;
  return make_fault(token, std::move(diagnosis));
}

/// Finds the handler now, while the exception exists: a stored fault no longer has its type.
template <class Host>
FaultRef Machine<Host>::make_fault(const Token& token, Diagnosis diagnosis) const {
  Fault fault{std::move(diagnosis)};
  const auto takes = [&](const Catcher& each) {
    if (each.matches == nullptr) return !each.code || *each.code == fault.error.code;
    return fault.caught_as ? std::ranges::count(*fault.caught_as, each.type) > 0 : each.matches(fault.error.exception);
  };
  for (const Scope* scope = token.scope; scope != nullptr && fault.catcher == none; scope = scope->outer()) {
    const std::vector<Catcher>& catches = graph_.scopes[scope->info].catches;
    const auto found = std::ranges::find_if(catches, takes);
    if (found == catches.end()) continue;
    fault.catcher = scope->info;
    fault.handler = found->handler;
  }
  return std::make_shared<const Fault>(std::move(fault));
}

}  // namespace loomwork::detail
