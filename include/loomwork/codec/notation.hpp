// The parts of the stored forms that need no template: how times, dates, ids, decimals and bytes are spelled.
// Every function that reads throws CodecError on what it cannot take.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <loomwork/codec/msgpack.hpp>
#include <string>
#include <string_view>

namespace loomwork::detail {

[[noreturn, gnu::cold]] void refuse_range(std::int64_t value, std::int64_t lowest, std::int64_t highest);
[[noreturn, gnu::cold]] void refuse_range(std::uint64_t value, std::uint64_t highest);
[[noreturn, gnu::cold]] void refuse_count(std::size_t expected, std::size_t found, std::string_view things);

/// Consumes the head of a map that has exactly one entry, and returns its key.
std::string_view read_only_key(Reader& in);
float read_float(Reader& in);

/// The length of a tick: `num / den` seconds, in lowest terms.
struct Period {
  std::int64_t num;
  std::int64_t den;

  friend bool operator==(Period, Period) = default;
};

void write_unit(Writer& out, Period period);
/// Consumes a duration, and returns the bytes of its count in ticks of `period`; they may lie in `scratch`.
std::string_view read_ticks(Reader& in, Period period, bool must_be_whole, Writer& scratch);

inline constexpr std::int8_t timestamp_extension = -1;

/// Both count from 1970, and require a period that is whole seconds, or whole nanoseconds that divide a second.
void write_time(Writer& out, std::int64_t ticks, Period period);
std::int64_t read_time(Reader& in, Period period);
/// ISO 8601 in UTC, from the bytes of a timestamp extension.
std::string text_of_timestamp(std::string_view bytes);

void write_date(Writer& out, std::chrono::year_month_day date);
std::chrono::year_month_day read_date(Reader& in);

inline constexpr std::size_t uuid_size = 16;

void write_uuid(Writer& out, const std::uint8_t* bytes);
void read_uuid(Reader& in, std::uint8_t* bytes);

/// Returns text that is certainly a number, as Boost's parser is lenient.
std::string read_decimal(Reader& in);

std::string base64_of(std::string_view bytes);
/// From JSON it also takes base64, and the result then lies in `scratch`.
std::string_view read_bytes(Reader& in, std::string& scratch);

}  // namespace loomwork::detail
