// What a step can know of why it is running: its key, the key of what it undoes, and the failure that led to it.
// All of it stays unchanged while the step is out. A child inherits the last two from its call.
#pragma once

#include <loomwork/runtime/runtime.hpp>
#include <string>

namespace loomwork::detail {

inline std::string key_of(const Runtime& runtime, const Actor& actor, NodeId node, Serial visit) {
  return concat({to_string(runtime.id_of(actor)), "/", actor.graph->step_name(node), "/", std::to_string(visit)});
}

/// Empty outside a compensation.
inline std::string compensated_key_of(const Runtime& runtime, const Token& token) {
  const Actor& actor = Actor::of(token);
  for (const InnerScope* scope = token.scope->as_inner(); scope != nullptr; scope = scope->parent->as_inner()) {
    if (scope->undone.step != none) return key_of(runtime, actor, scope->undone.step, scope->undone.visit);
  }
  return actor.is_child ? actor.notes->compensated_key : std::string{};
}

/// Null if no failure led here.
inline const FaultRef* cause_of(const Token& token) {
  for (const InnerScope* scope = token.scope->as_inner(); scope != nullptr; scope = scope->parent->as_inner()) {
    if (scope->cause) return &scope->cause;
  }
  const Actor& actor = Actor::of(token);
  return actor.is_child && actor.notes->cause ? &actor.notes->cause : nullptr;
}

}  // namespace loomwork::detail
