// The identity of an instance.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>

namespace loomwork {

/// Random bits drawn when the engine opens, and a serial number: no id comes back in a later process.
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

template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const InstanceId& id) {
  return out << to_string(id);
}

}  // namespace loomwork

template <>
struct std::hash<loomwork::InstanceId> {
  std::size_t operator()(const loomwork::InstanceId& id) const noexcept { return id.origin ^ id.serial; }
};
