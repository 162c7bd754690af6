// What goes wrong with a variable: it is not set, or it is not of the type asked for.
#pragma once

#include <loomwork/data/name.hpp>
#include <loomwork/data/value.hpp>
#include <loomwork/support/text.hpp>
#include <stdexcept>
#include <string_view>

namespace loomwork {

class VariableError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

/// `attempted` says who did what, as in `step "Charge" read`.
[[noreturn]] LOOMWORK_COLD inline void throw_unusable(std::string_view attempted, const Name& name, const Value* found,
                                                      const Type& wanted) {
  const std::string start = concat({attempted, " variable ", in_quotes(name.view())});
  if (found == nullptr || found->empty()) throw VariableError{start + ", which is not set"};
  throw VariableError{concat({start, " as ", wanted.name, ", but it holds ", found->type().name})};
}

}  // namespace detail
}  // namespace loomwork
