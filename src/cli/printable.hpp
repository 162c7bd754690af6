// Makes any bytes safe to show on a terminal, and measures them in its columns.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace loomwork::cli {
namespace unicode {

struct Character {
  char32_t code;  // The byte itself, if it is not valid.
  std::size_t size;
  bool is_valid;
};

/// Requires some text.
inline Character first_in(std::string_view text) {
  const auto byte = [&](std::size_t at) -> char32_t { return static_cast<unsigned char>(text[at]); };
  if (byte(0) < 0x80) return {byte(0), 1, true};
  const Character invalid{byte(0), 1, false};
  const std::size_t size = 2U + (byte(0) >= 0xE0 ? 1U : 0U) + (byte(0) >= 0xF0 ? 1U : 0U);
  if (byte(0) < 0xC2 || byte(0) > 0xF4 || text.size() < size) return invalid;
  char32_t code = byte(0) & (0x7FU >> size);
  for (std::size_t at = 1; at < size; ++at) {
    if ((byte(at) & 0xC0U) != 0x80) return invalid;
    code = (code << 6U) | (byte(at) & 0x3FU);
  }
  constexpr std::array<char32_t, 3> least{0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code < least[size - 2] || code > 0x10FFFF || is_surrogate ? invalid : Character{code, size, true};
}

using Range = std::pair<char32_t, char32_t>;

/// Controls, and what breaks a line or turns the text around.
inline constexpr auto commands = std::to_array<Range>(
    {{0, 0x1F}, {0x7F, 0x9F}, {0x61C, 0x61C}, {0x200E, 0x200F}, {0x2028, 0x202E}, {0x2066, 0x2069}});
// The common cases only: wcwidth() needs a locale that may not be installed, and a miss merely shifts a column.
inline constexpr auto widthless = std::to_array<Range>({{0x300, 0x36F}, {0x200B, 0x200D}, {0xFE00, 0xFE0F}});
inline constexpr auto wide = std::to_array<Range>(
    {{0x2E80, 0xA4CF}, {0xAC00, 0xD7A3}, {0xF900, 0xFAFF}, {0xFF00, 0xFF60}, {0x1F300, 0x1FAFF}, {0x20000, 0x3FFFD}});

bool is_in(const auto& ranges, char32_t code) {
  return std::ranges::any_of(ranges, [&](const Range& range) { return range.first <= code && code <= range.second; });
}

inline std::string escaped(char32_t code) {
  if (code == '\n') return "\\n";
  if (code == '\t') return "\\t";
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text = code <= 0xFF ? "\\x" : "\\u";
  for (unsigned shift = code <= 0xFF ? 8 : 16; shift != 0; shift -= 4) text += digits[(code >> (shift - 4)) % 16];
  return text;
}

}  // namespace unicode

inline std::size_t columns_of(std::string_view text) {
  std::size_t columns = 0;
  while (!text.empty()) {
    const unicode::Character next = unicode::first_in(text);
    if (!unicode::is_in(unicode::widthless, next.code)) columns += unicode::is_in(unicode::wide, next.code) ? 2U : 1U;
    text.remove_prefix(next.size);
  }
  return columns;
}

/// One line of valid UTF-8 that commands nothing. If it would take more than `most` columns, it ends in an ellipsis.
inline std::string printable(std::string_view text, std::size_t most = std::string::npos) {
  std::string shown;
  std::size_t columns = 0;
  std::size_t cut = 0;  // The longest part that leaves room for the ellipsis.
  while (!text.empty()) {
    const unicode::Character next = unicode::first_in(text);
    const bool is_safe = next.is_valid && !unicode::is_in(unicode::commands, next.code);
    const std::string piece = is_safe ? std::string{text.substr(0, next.size)} : unicode::escaped(next.code);
    columns += std::max<std::size_t>(columns_of(piece), 1);  // Or combining marks could make it any length.
    if (columns > most) return shown.substr(0, cut) + "…";
    shown += piece;
    if (columns < most) cut = shown.size();
    text.remove_prefix(next.size);
  }
  return shown;
}

}  // namespace loomwork::cli
