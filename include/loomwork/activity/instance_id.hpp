// The identity of an instance.
#pragma once

#include <charconv>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

namespace loomwork {

/// Holds random bits drawn when the engine opens, so no id comes back in a later process. With a store it begins with
/// the time, so ids sort by when their instances started.
struct InstanceId {
  std::uint64_t origin = 0;
  std::uint64_t serial = 0;

  friend auto operator<=>(const InstanceId&, const InstanceId&) = default;
};

/// 32 hexadecimal digits.
inline std::string to_string(const InstanceId& id) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const std::uint64_t word : {id.origin, id.serial}) {
    for (unsigned shift = 64; shift != 0; shift -= 4) text += digits[(word >> (shift - 4)) % 16];
  }
  return text;
}

/// Reads what `to_string` writes; empty for any other text.
inline std::optional<InstanceId> parse_instance_id(std::string_view text) {
  constexpr std::size_t digits = 16;
  const auto read = [&](std::size_t from, std::uint64_t& word) {
    const char* const first = &text[from];
    return std::from_chars(first, first + digits, word, 16).ptr == first + digits;
  };
  InstanceId id;
  if (text.size() != 2 * digits || !read(0, id.origin) || !read(digits, id.serial)) return std::nullopt;
  return id;
}

template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const InstanceId& id) {
  return out << to_string(id);
}

}  // namespace loomwork

template <>
struct std::hash<loomwork::InstanceId> {
  std::size_t operator()(const loomwork::InstanceId& id) const noexcept { return id.origin ^ id.serial; }
};
