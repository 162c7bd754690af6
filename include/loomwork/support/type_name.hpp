// The name of a type, read at compile time from the compiler's own signature text.
#pragma once

#include <cstddef>
#include <string_view>

namespace loomwork::detail {

template <class T>
constexpr const char* signature_with() {
  return static_cast<const char*>(__PRETTY_FUNCTION__);
}

/// As this compiler spells it: for messages only.
template <class T>
constexpr std::string_view full_type_name() {
  constexpr std::string_view marker = "T = ";
  std::string_view text = signature_with<T>();
  text.remove_prefix(text.find(marker) + marker.size());
  text.remove_suffix(1);
  return text;
}

/// Drops scopes and template arguments, which leaves what every compiler spells alike.
constexpr std::string_view unqualified(std::string_view name) {
  if (name.ends_with('>')) {
    int depth = 0;
    std::size_t end = name.size();
    while (end > 0) {
      const char c = name[--end];
      depth += static_cast<int>(c == '>') - static_cast<int>(c == '<');
      if (depth == 0) break;
    }
    name = name.substr(0, end);
  }
  const std::size_t scope = name.rfind("::");
  return scope == std::string_view::npos ? name : name.substr(scope + 2);
}

}  // namespace loomwork::detail
