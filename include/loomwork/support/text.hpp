// Joins the pieces of a message.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace loomwork::detail {

inline std::string concat(std::initializer_list<std::string_view> pieces) {
  std::string text;
  for (const std::string_view piece : pieces) text += piece;
  return text;
}

inline std::string in_quotes(std::string_view name) { return concat({"\"", name, "\""}); }

}  // namespace loomwork::detail
