// Deciding what becomes of the work that a process left unfinished.
#pragma once

#include <loomwork/machine/machine.hpp>
#include <vector>

namespace loomwork::detail {

template <class Host>
bool Machine<Host>::recover(Token& token, bool may_have_run) {
  const bool is_wanted = token.state == TokenState::running;
  if (!may_have_run || (!is_wanted && token.state != TokenState::stopping)) {
    if (!is_wanted) skip(token);
    return is_wanted;
  }
  if (is_wanted && !graph_.policy_of(token.node).at_most_once) {
    emit(token, facts::AttemptLost{});
    return true;
  }
  refuse(token, {},
         std::make_exception_ptr(std::runtime_error{
             concat({"step ", in_quotes(graph_.step_name(token.node)),
                     " was under way when its process ended, so whether it took effect is unknown"})}));
  return false;
}

template <class Host>
std::vector<Serial> Machine<Host>::restart_blocks() {
  const auto restarts = [&](const Token& token) {
    return token.state == TokenState::nested && token.inner->state == ScopeState::active &&
           graph_.policy_of(token.node).restarts_as_unit;
  };
  std::vector<Token*> blocks;
  std::vector<const Scope*> scopes{&state_.root};
  while (!scopes.empty()) {
    Token* token = scopes.back()->tokens;
    for (scopes.pop_back(); token != nullptr; token = token->next) {
      if (restarts(*token)) {
        blocks.push_back(token);
      } else if (token->state == TokenState::nested) {
        scopes.push_back(token->inner);
      }
    }
  }
  std::vector<Serial> visits;
  for (Token* block : blocks) {  // A restart fails no scope outside its block, so the others stay as they are.
    visits.push_back(block->visit);
    emit(*block, facts::BlockRestarted{});
    coast();
  }
  return visits;
}

template <class Host>
void Machine<Host>::blame(Token& token, const std::string& message) {
  Diagnosis diagnosis = diagnose(graph_.step_name(token.node), std::make_exception_ptr(std::runtime_error{message}));
  diagnosis.needs_operator = true;
  if (token.is_out()) {
    diagnosis.outcome_unknown = true;
    fail(token, std::move(diagnosis));
  } else {
    emit(token, facts::StepFailed{make_fault(token, std::move(diagnosis))});
  }
}

}  // namespace loomwork::detail
