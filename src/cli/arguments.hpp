// Turns the text of arguments into values. Each function throws std::invalid_argument, saying what would be right.
#pragma once

#include <algorithm>
#include <boost/mp11/algorithm.hpp>
#include <charconv>
#include <filesystem>
#include <loomwork/codec/notation.hpp>
#include <loomwork/runtime/queries.hpp>
#include <loomwork/support/text.hpp>
#include <stdexcept>
#include <string>
#include <string_view>

namespace loomwork::cli {

[[noreturn]] inline void refuse(std::string_view argument, std::string_view text, std::string_view wanted) {
  throw std::invalid_argument{detail::concat({argument, ": ", detail::in_quotes(text), " is not ", wanted})};
}

inline InstanceId id_from(std::string_view argument, std::string_view text) {
  if (const auto id = parse_instance_id(text)) return *id;
  refuse(argument, text, "an instance id, which is 32 hexadecimal digits");
}

inline std::string status_names() {
  std::string names;
  boost::mp11::mp_for_each<boost::describe::describe_enumerators<Status>>(
      [&](auto each) { names.append(names.empty() ? "" : ", ").append(each.name); });
  return names;
}

inline Status status_from(std::string_view argument, std::string_view text) {
  std::optional<Status> status;
  boost::mp11::mp_for_each<boost::describe::describe_enumerators<Status>>([&](auto each) {
    if (text == each.name) status = each.value;
  });
  if (!status) refuse(argument, text, "a status; use one of " + status_names());
  return *status;
}

inline std::size_t count_from(std::string_view argument, const std::string& text) {
  std::size_t count = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count == 0)
    refuse(argument, text, "a whole number from 1 up");
  return count;
}

/// A date is its midnight, and a time with no offset is in UTC.
inline TimePoint time_from(std::string_view argument, const std::string& text) {
  for (const char* left_out : {"", "Z", ":00Z", "T00:00:00Z"}) {
    detail::Writer out;
    out.text(text + left_out);
    detail::Reader in{out.view(), detail::Reader::Source::json};
    try {
      return TimePoint{Duration{detail::read_time(in, {1, Duration::period::den})}};
    } catch (const CodecError&) {
      continue;
    }
  }
  refuse(argument, text, "a time such as 2027-01-02 or 2027-01-02T15:04:05Z, in the years 1678 to 2261");
}

/// Says nothing of a URL but its scheme, as the rest may hold a password.
inline std::filesystem::path file_from(std::string_view argument, const std::string& text) {
  const std::size_t scheme = text.find("://");
  if (scheme == std::string::npos || text.find('/') < scheme) return text;
  throw std::invalid_argument{
      detail::concat({argument, ": ", text.substr(0, scheme),
                      ":// stores are not supported by this build; give the path of a SQLite file"})};
}

}  // namespace loomwork::cli
