#pragma once

#include <loomwork/machine/state.hpp>
#include <set>
#include <vector>

namespace loomwork::detail {

LOOMWORK_INLINE const Error* State::error() const noexcept {
  if (status == Status::failed) return root.notes ? &root.notes->fault->error : nullptr;  // A purged one has none.
  return status == Status::incident ? &rarities->incidents.begin()->second.fault->error : nullptr;
}

LOOMWORK_INLINE std::vector<Token*> State::all_tokens() const {
  std::vector<Token*> found;
  const auto add_list = [&](Token* first) {
    for (Token* token = first; token != nullptr; token = token->next) found.push_back(token);
  };
  add_list(root.tokens);
  for (std::size_t i = 0; i < found.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows
    if (found[i]->state == TokenState::nested) add_list(found[i]->inner->tokens);
  }
  if (rarities) add_list(rarities->abandoned);
  return found;
}

LOOMWORK_INLINE void State::drop_tokens() noexcept {
  for (Token* token = agenda; token != nullptr;) {
    Token* const below = token->link;
    if (token->scope == nullptr) delete token;  // A dropped watcher, which is in no scope's list.
    token = below;
  }
  std::set<InnerScope*> scopes;
  for (Token* token : all_tokens()) {
    InnerScope* scope = token->state == TokenState::nested ? token->inner : token->scope->as_inner();
    while (scope != nullptr && scopes.insert(scope).second) scope = scope->parent->as_inner();
    if (token->is_out()) static_cast<void>(FrameRef::adopt(token->snapshot));
    delete token;
  }
  for (InnerScope* scope : scopes) {
    scope->drop_counters(*graph);
    delete scope;
  }
  root.drop_counters(*graph);
}

}  // namespace loomwork::detail
