// The output of each subcommand. Whatever a store holds, the text is valid UTF-8 whose only control is the line feed.
#pragma once

#include <cstdint>
#include <string>

#include "inspect.hpp"

namespace loomwork::cli {

enum class Format : std::uint8_t { table, json };

[[nodiscard]] std::string render_list(const Page& page, Format format);
[[nodiscard]] std::string render_instance(const Details& details, TimePoint now, Format format);
[[nodiscard]] std::string render_history(const Details& details, Format format);
[[nodiscard]] std::string render_backup(const std::string& from, const std::string& to, std::uintmax_t bytes,
                                        Format format);

}  // namespace loomwork::cli
