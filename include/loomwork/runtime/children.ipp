// The letters between an instance and its children. A call's token has the child, with a reference, as its attachment;
// a parent cannot end before its children have, so a child needs no reference to it.
#pragma once

#include <loomwork/runtime/surroundings.hpp>
#include <loomwork/runtime/turn.hpp>

namespace loomwork::detail {

LOOMWORK_INLINE const Graph* Turn::find_child_graph(const CallInfo& call) const {
  if (call.graph) return call.graph.get();
  if (call.name == actor_.graph->name) return actor_.graph;
  const auto found = runtime().newest_by_name.find(call.name);
  return found != runtime().newest_by_name.end() ? found->second : nullptr;
}

inline std::uint32_t generation_of(const Actor& actor) { return actor.is_child ? actor.notes->generation : 0; }

LOOMWORK_INLINE void Turn::start_child(Token& token) const {
  constexpr std::uint32_t deepest = 100'000;  // Endless recursion fails here, rather than when memory runs out.
  const CallInfo& call = actor_.graph->calls[actor_.graph->infos[token.node].detail];
  const Graph* const graph = find_child_graph(call);
  if (graph == nullptr) {
    fail_later(token, std::make_exception_ptr(DefinitionError{concat(
                          {"no workflow is named ", in_quotes(call.name), ": add it to the engine's .workflows"})}));
    return;
  }
  if (generation_of(actor_) >= deepest) {
    fail_later(token, std::make_exception_ptr(UsageError{"child workflows nest more than 100,000 deep"}));
    return;
  }
  Actor& child = create_actor(worker_, *graph, FrameRef::copy_of(*token.snapshot));
  child.is_child = true;
  try {
    if (worker_.is_stored) actor_.ledger().open_child(token, child);
  } catch (const std::exception&) {
    worker_.release(child);
    fail_later(token, std::current_exception());
    return;
  }
  adopt_child(token, child);
}

LOOMWORK_INLINE void Turn::adopt_child(Token& token, Actor& child) const {
  child.depth = actor_.depth;
  ActorNotes& notes = child.note();
  notes.parent = &actor_;
  notes.call = &token;
  notes.head = actor_.graph->policy_of(token.node).under_timeout ? &child : actor_.head();
  notes.generation = generation_of(actor_) + 1;
  notes.compensated_key = compensated_key_of(runtime(), token);
  if (const FaultRef* cause = cause_of(token)) notes.cause = *cause;
  token.attachment = share(child).release();
  owe_turn(child, true);
}

LOOMWORK_INLINE void Turn::stop_child(Token& token, Halt halt) const {
  if (token.attachment == nullptr) return;
  write_to_kin(
      *static_cast<Actor*>(token.attachment),
      [halt](Turn child) {
        child.actor_.notes->parent_knows_of_incident = false;
        halt >= Halt::terminate ? child.machine().terminate() : child.machine().cancel(halt == Halt::time_out);
      },
      halt >= Halt::terminate);
}

LOOMWORK_INLINE void Turn::retry_child(Token& token) const {
  write_to_kin(*static_cast<Actor*>(token.attachment), [](Turn child) {
    child.actor_.notes->parent_knows_of_incident = false;
    child.machine().retry();
  });
}

/// Gives an ended child's result to the token that called it.
inline void answer_call(Turn parent, Token& token, const Actor& child) {
  const Graph& graph = *parent.actor().graph;
  const bool has_effects = child.root.effects != Effects::none;
  if (child.status == Status::failed) {
    Diagnosis diagnosis = *child.root.notes->fault;  // NOLINT(*-slicing): the handler is the child's
    diagnosis.outcome_unknown = diagnosis.outcome_unknown && has_effects;
    parent.machine().fail(token, std::move(diagnosis));
    return;
  }
  if (child.status != Status::completed) {
    const std::string status{to_string(child.status)};
    Diagnosis diagnosis = diagnose(
        graph.step_name(token.node),
        std::make_exception_ptr(Failure{status, concat({"child ", in_quotes(child.graph->name), " was ", status})}));
    diagnosis.outcome_unknown = has_effects;
    parent.machine().fail(token, std::move(diagnosis));
    return;
  }
  Writes writes;
  for (const CallInfo::Output& output : graph.calls[graph.infos[token.node].detail].outputs) {
    const Value* const value = child.variables->value_of(output.from);
    writes.set(output.to, value != nullptr ? *value : Value{});
  }
  parent.worker().is_stored ? parent.actor().ledger().complete(parent, token, writes)
                            : parent.machine().complete(token, writes);
}

LOOMWORK_INLINE void Turn::take_child_result(Token& call, bool has_attempts_out) const {
  Actor& child = *static_cast<Actor*>(std::exchange(call.attachment, nullptr));
  child.notes->stand_in = machine().child_ended(call, child.root.effects, has_attempts_out);
  answer_call(*this, call, child);
  if (worker_.is_stored) write_to_kin(child, [kept = share(child)](Turn) { kept->ledger().close_child(); });
  worker_.release(child);
}

LOOMWORK_INLINE void Turn::report_attempts_back() const {
  write_to_kin(*actor_.notes->parent,
               [child = share(actor_)](Turn parent) { parent.machine().skip(*child->notes->stand_in); });
}

LOOMWORK_INLINE void Turn::report_to_parent(bool has_just_ended) const {
  ActorNotes& notes = *actor_.notes;
  Token* const call = notes.call;
  if (has_just_ended) {
    write_to_kin(*notes.parent, [call, has_attempts_out = actor_.has_abandoned()](Turn parent) {
      parent.take_child_result(*call, has_attempts_out);
    });
    return;
  }
  const bool has_incident = actor_.status == Status::incident;
  if (has_ended(actor_.status) || std::exchange(notes.parent_knows_of_incident, has_incident) == has_incident) return;
  if (has_incident) {
    write_to_kin(*notes.parent,
                 [call, error = *actor_.error()](Turn parent) { parent.machine().child_stalled(*call, error); });
  } else {
    write_to_kin(*notes.parent, [call](Turn parent) { parent.machine().child_resumed(*call); });
  }
}

}  // namespace loomwork::detail
