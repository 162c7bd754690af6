#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <loomwork/codec/notation.hpp>
#include <loomwork/support/text.hpp>
#include <numeric>
#include <optional>

namespace loomwork::detail {
namespace notation {

inline constexpr std::int64_t nanos_per_second = 1'000'000'000;
inline constexpr std::int64_t seconds_per_day = 86'400;
/// The calendar repeats after this many days, which takes it beyond the years that <chrono> knows.
inline constexpr std::int64_t days_per_400_years = 146'097;
inline constexpr std::string_view hex_digits = "0123456789abcdef";
inline constexpr std::string_view base64_digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/// Takes a text apart. After one miss it stays failed, so a parser checks once, at the end.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool take(char c) {
    if (!rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    return true;
  }
  void expect(char c) { require(take(c)); }
  void require(bool condition) { is_good_ = is_good_ && condition; }
  /// 1 or -1.
  int sign() { return !take('+') && take('-') ? -1 : 1; }
  std::string_view digits() {
    const std::string_view found = rest_.substr(0, rest_.find_first_not_of("0123456789"));
    rest_.remove_prefix(found.size());
    return found;
  }
  /// Of `fewest` to `most` digits, which is at most 18.
  std::int64_t number(std::size_t fewest, std::size_t most) {
    const std::string_view found = digits();
    require(found.size() >= fewest && found.size() <= most);
    std::int64_t value = 0;
    for (const char c : found.substr(0, most)) value = 10 * value + (c - '0');
    return value;
  }
  [[nodiscard]] bool matched() const { return is_good_ && rest_.empty(); }

 private:
  std::string_view rest_;
  bool is_good_ = true;
};

struct Floored {
  std::int64_t quotient;
  std::int64_t remainder;  // Never negative.
};

inline Floored divide(std::int64_t value, std::int64_t by) {
  return value % by < 0 ? Floored{(value / by) - 1, (value % by) + by} : Floored{value / by, value % by};
}

/// Undoes divide(), also where `quotient * by` alone would overflow.
inline std::optional<std::int64_t> multiply(Floored parts, std::int64_t by) {
  if (parts.quotient < 0) parts = {parts.quotient + 1, parts.remainder - by};
  std::int64_t value = 0;
  if (__builtin_mul_overflow(parts.quotient, by, &value) || __builtin_add_overflow(value, parts.remainder, &value))
    return std::nullopt;
  return value;
}

struct NamedUnit {
  std::string_view name;
  Period period;
};

inline constexpr std::array<NamedUnit, 8> units{{{"ms", {1, 1'000}},
                                                 {"s", {1, 1}},
                                                 {"ns", {1, nanos_per_second}},
                                                 {"us", {1, 1'000'000}},
                                                 {"min", {60, 1}},
                                                 {"h", {3'600, 1}},
                                                 {"d", {seconds_per_day, 1}},
                                                 {"w", {7 * seconds_per_day, 1}}}};

inline std::string name_of(Period period) {
  for (const NamedUnit& unit : units) {
    if (unit.period == period) return std::string{unit.name};
  }
  return concat({std::to_string(period.num), "/", std::to_string(period.den), "s"});
}

inline Period period_named(std::string_view name) {
  for (const NamedUnit& unit : units) {
    if (unit.name == name) return unit.period;
  }
  Period period{};
  const char* const end = name.data() + name.size();
  // NOLINTNEXTLINE(*-stringview-data-usage): `end` bounds it
  const char* at = std::from_chars(name.data(), end, period.num).ptr;
  if (at != end && *at == '/') at = std::from_chars(at + 1, end, period.den).ptr;
  if (period.num <= 0 || period.den <= 0 || std::string_view{at, end} != "s") refuse_text(name, "a unit of time");
  const std::int64_t common = std::gcd(period.num, period.den);
  return {period.num / common, period.den / common};
}

/// Writes the count that is next in `in` as ticks of `to`: exactly, if it is an integer and must stay one.
inline void convert_ticks(Reader& in, Period from, Period to, bool must_be_whole, Writer& out) {
  const std::int64_t nums = std::gcd(from.num, to.num);
  const std::int64_t dens = std::gcd(from.den, to.den);
  const std::array<std::int64_t, 2> above{from.num / nums, to.den / dens};
  const std::array<std::int64_t, 2> below{from.den / dens, to.num / nums};
  if (!must_be_whole || in.peek() == Reader::Kind::real) {
    out.real(in.real() * (static_cast<double>(above[0]) * static_cast<double>(above[1])) /
             (static_cast<double>(below[0]) * static_cast<double>(below[1])));
    return;
  }
  const std::int64_t count = in.integer();
  const auto refuse_as = [&](std::string_view why) {
    refuse(concat({std::to_string(count), " ", name_of(from), why, name_of(to)}));
  };
  std::int64_t ticks = count;
  for (const std::int64_t divisor : below) {
    if (ticks % divisor != 0) refuse_as(" is not a whole number of ");
    ticks /= divisor;
  }
  for (const std::int64_t factor : above) {
    if (__builtin_mul_overflow(ticks, factor, &ticks)) refuse_as(" is out of range in ");
  }
  out.integer(ticks);
}

/// Seconds since 1970, and nanoseconds.
inline Floored unpack_timestamp(std::string_view bytes) {
  const auto word = [](std::string_view part) {
    std::uint64_t value = 0;
    for (const char c : part) value = value << 8 | static_cast<std::uint8_t>(c);
    return value;
  };
  Floored time{};
  if (bytes.size() == 4 || bytes.size() == 8) {
    time = {static_cast<std::int64_t>(word(bytes) & 0x3'ffff'ffff), static_cast<std::int64_t>(word(bytes) >> 34)};
  } else if (bytes.size() == 12) {
    time = {static_cast<std::int64_t>(word(bytes.substr(4))), static_cast<std::int64_t>(word(bytes.substr(0, 4)))};
  } else {
    refuse("a timestamp has 4, 8 or 12 bytes");
  }
  if (time.remainder >= nanos_per_second) refuse("a timestamp has more nanoseconds than a second");
  return time;
}

inline std::string padded(std::int64_t number, std::size_t width) {
  std::string text = std::to_string(number);
  return text.size() < width ? text.insert(0, width - text.size(), '0') : text;
}

struct Date {
  std::int64_t year;
  unsigned month;
  unsigned day;
};

inline std::string text_of(Date date) {
  const std::string_view above_zero = date.year > 9999 ? "+" : "";
  return concat({date.year < 0 ? "-" : above_zero, padded(std::abs(date.year), 4), "-", padded(date.month, 2), "-",
                 padded(date.day, 2)});
}

inline Date scan_date(Scanner& scanner) {
  const int sign = scanner.sign();
  const std::int64_t year = sign * scanner.number(4, 12);
  scanner.expect('-');
  const auto month = static_cast<unsigned>(scanner.number(2, 3));
  scanner.expect('-');
  const auto day = static_cast<unsigned>(scanner.number(2, 3));
  scanner.require(month <= 0xff && day <= 0xff);
  return {year, month, day};
}

/// `hh:mm`, in seconds.
inline std::int64_t scan_hours_and_minutes(Scanner& scanner) {
  const std::int64_t hours = scanner.number(2, 2);
  scanner.expect(':');
  const std::int64_t minutes = scanner.number(2, 2);
  scanner.require(hours < 24 && minutes < 60);
  return (hours * 3600) + (minutes * 60);
}

inline Floored parse_timestamp(std::string_view text) {
  namespace chrono = std::chrono;
  Scanner scanner{text};
  const Date date = scan_date(scanner);
  const Floored era = divide(date.year, 400);
  const chrono::year_month_day in_era{chrono::year{static_cast<int>(era.remainder)}, chrono::month{date.month},
                                      chrono::day{date.day}};
  scanner.expect('T');
  std::int64_t seconds = scan_hours_and_minutes(scanner);
  scanner.expect(':');
  const std::int64_t second = scanner.number(2, 2);
  seconds += second;
  std::int64_t nanos = 0;
  if (scanner.take('.')) {
    const std::string_view fraction = scanner.digits();
    scanner.require(!fraction.empty() && fraction.find_first_not_of('0', 9) == std::string_view::npos);
    for (std::size_t i = 0; i < 9; ++i) nanos = 10 * nanos + (i < fraction.size() ? fraction[i] - '0' : 0);
  }
  if (!scanner.take('Z')) {
    const bool is_west = scanner.take('-');
    if (!is_west) scanner.expect('+');
    seconds += (is_west ? 1 : -1) * scan_hours_and_minutes(scanner);
  }
  if (!scanner.matched() || second >= 60 || !in_era.ok()) refuse_text(text, "a time such as 2027-01-02T03:04:05Z");
  Floored days = divide(seconds, seconds_per_day);
  days.quotient += (era.quotient * days_per_400_years) + chrono::sys_days{in_era}.time_since_epoch().count();
  const std::optional<std::int64_t> total = multiply(days, seconds_per_day);
  if (!total) refuse("the time is out of range");
  return {*total, nanos};
}

inline bool has_dash_before(std::size_t uuid_byte) { return uuid_byte >= 4 && uuid_byte <= 10 && uuid_byte % 2 == 0; }

inline std::string parse_base64(std::string_view text) {
  static constexpr auto values = [] {
    std::array<std::uint8_t, 256> table{};
    table.fill(0xff);
    for (std::uint8_t i = 0; i < 64; ++i) table[static_cast<std::uint8_t>(base64_digits[i])] = i;
    return table;
  }();
  const std::string_view digits = text.substr(0, text.find_last_not_of('=') + 1);
  const std::size_t padding = text.size() - digits.size();
  if (digits.size() % 4 == 1 || padding > 2 || (padding > 0 && text.size() % 4 != 0)) refuse_text(text, "base64");
  std::string bytes;
  bytes.reserve((digits.size() / 4 * 3) + 2);
  unsigned bits = 0;
  unsigned held = 0;
  for (const char c : digits) {
    const unsigned value = values[static_cast<std::uint8_t>(c)];
    if (value >= 64) refuse_text(text, "base64");
    bits = bits << 6 | value;
    held += 6;
    if (held >= 8) bytes += static_cast<char>(bits >> (held -= 8));
  }
  return bytes;
}

}  // namespace notation

LOOMWORK_INLINE void refuse_range(std::int64_t value, std::int64_t lowest, std::int64_t highest) {
  refuse(concat(
      {std::to_string(value), " is out of the range ", std::to_string(lowest), " to ", std::to_string(highest)}));
}

LOOMWORK_INLINE void refuse_range(std::uint64_t value, std::uint64_t highest) {
  refuse(concat({std::to_string(value), " is out of the range 0 to ", std::to_string(highest)}));
}

LOOMWORK_INLINE void refuse_count(std::size_t expected, std::size_t found, std::string_view things) {
  refuse(concat({"expected ", std::to_string(expected), " ", things, ", found ", std::to_string(found)}));
}

LOOMWORK_INLINE std::string_view read_only_key(Reader& in) {
  if (const std::size_t count = in.map(); count != 1) refuse_count(1, count, "entry in the map");
  return in.text();
}

LOOMWORK_INLINE float read_float(Reader& in) {
  // From here on a double would round to infinity.
  constexpr double too_large = 0x1.ffffffp127;
  const double value = in.real();
  if (std::isfinite(value) && std::abs(value) >= too_large) refuse("the number is out of range for a float");
  return static_cast<float>(value);
}

LOOMWORK_INLINE void write_unit(Writer& out, Period period) { out.text(notation::name_of(period)); }

LOOMWORK_INLINE std::string_view read_ticks(Reader& in, Period period, bool must_be_whole, Writer& scratch) {
  const Period found = notation::period_named(read_only_key(in));
  in.enter();
  in.leave();
  if (found == period) return in.skip();
  notation::convert_ticks(in, found, period, must_be_whole, scratch);
  return scratch.view();
}

LOOMWORK_INLINE void write_time(Writer& out, std::int64_t ticks, Period period) {
  auto [seconds, fraction] = notation::divide(ticks, period.den);
  if (__builtin_mul_overflow(seconds, period.num, &seconds)) refuse("the time is out of range for a timestamp");
  const auto nanos = static_cast<std::uint32_t>(fraction * (notation::nanos_per_second / period.den));
  const bool is_wide = seconds >> 34 != 0;
  const std::uint64_t tail = static_cast<std::uint64_t>(seconds) | (is_wide ? 0 : std::uint64_t{nanos} << 34);
  // Each of the three encodings is an end of these bytes.
  std::array<char, 12> bytes{};
  const std::uint32_t first = big_endian(nanos);
  const std::uint64_t second = big_endian(tail);
  std::memcpy(bytes.data(), &first, sizeof first);
  std::memcpy(bytes.data() + sizeof first, &second, sizeof second);
  const std::size_t unused = tail >> 32 == 0 ? 8 : 4;
  out.extension(timestamp_extension, std::string_view{bytes.data(), bytes.size()}.substr(is_wide ? 0 : unused));
}

LOOMWORK_INLINE std::int64_t read_time(Reader& in, Period period) {
  notation::Floored time{};
  if (in.is_from_json() && in.peek() == Reader::Kind::text) {
    time = notation::parse_timestamp(in.text());
  } else {
    if (in.peek() != Reader::Kind::extension) in.mismatch("a timestamp");
    const Reader::Extension extension = in.extension();
    if (extension.type != timestamp_extension) refuse("expected a timestamp, found another extension");
    time = notation::unpack_timestamp(extension.bytes);
  }
  const std::int64_t nanos_per_tick = notation::nanos_per_second / period.den;
  if (time.quotient % period.num != 0 || time.remainder % nanos_per_tick != 0)
    refuse(concat({"the time is not a whole number of ", notation::name_of(period)}));
  const auto ticks = notation::multiply({time.quotient / period.num, time.remainder / nanos_per_tick}, period.den);
  if (!ticks) refuse(concat({"the time is out of range in ", notation::name_of(period)}));
  return *ticks;
}

LOOMWORK_INLINE std::string text_of_timestamp(std::string_view bytes) {
  using notation::padded;
  const auto [seconds, nanos] = notation::unpack_timestamp(bytes);
  const auto [days, second] = notation::divide(seconds, notation::seconds_per_day);
  const auto [era, day] = notation::divide(days, notation::days_per_400_years);
  const std::chrono::year_month_day date{std::chrono::sys_days{std::chrono::days{day}}};
  std::string fraction = concat({".", padded(nanos, 9)});
  while (fraction.ends_with("000")) fraction.resize(fraction.size() - 3);
  return concat({notation::text_of({(era * 400) + int{date.year()}, unsigned{date.month()}, unsigned{date.day()}}), "T",
                 padded(second / 3600, 2), ":", padded(second / 60 % 60, 2), ":", padded(second % 60, 2),
                 nanos == 0 ? std::string_view{} : fraction, "Z"});
}

LOOMWORK_INLINE void write_date(Writer& out, std::chrono::year_month_day date) {
  out.text(notation::text_of({int{date.year()}, unsigned{date.month()}, unsigned{date.day()}}));
}

LOOMWORK_INLINE std::chrono::year_month_day read_date(Reader& in) {
  namespace chrono = std::chrono;
  const std::string_view text = in.text();
  notation::Scanner scanner{text};
  const auto [year, month, day] = notation::scan_date(scanner);
  const chrono::year_month_day date{chrono::year{static_cast<int>(year)}, chrono::month{month}, chrono::day{day}};
  // A program may hold 31 February and must get it back; from outside it is a mistake. All zeros is a date not set.
  scanner.require(int{date.year()} == year && (date.ok() || !in.is_from_json() || text == "0000-00-00"));
  if (!scanner.matched()) refuse_text(text, "a date such as 2027-01-02");
  return date;
}

LOOMWORK_INLINE void write_uuid(Writer& out, const std::uint8_t* bytes) {
  std::array<char, 36> text{};
  std::size_t at = 0;
  for (std::size_t i = 0; i < uuid_size; ++i) {
    if (notation::has_dash_before(i)) text[at++] = '-';
    text[at++] = notation::hex_digits[bytes[i] / 16U];
    text[at++] = notation::hex_digits[bytes[i] % 16U];
  }
  out.text({text.data(), text.size()});
}

LOOMWORK_INLINE void read_uuid(Reader& in, std::uint8_t* bytes) {
  const std::string_view text = in.text();
  if (text.size() != 36) refuse_text(text, "a UUID");
  const char* at = text.data();
  for (std::size_t i = 0; i < uuid_size; ++i, at += 2) {
    if (notation::has_dash_before(i) && *at++ != '-') refuse_text(text, "a UUID");
    if (std::from_chars(at, at + 2, bytes[i], 16).ptr != at + 2) refuse_text(text, "a UUID");
  }
}

LOOMWORK_INLINE std::string read_decimal(Reader& in) {
  if (in.peek() == Reader::Kind::integer)
    return in.peek_negative() ? std::to_string(in.integer()) : std::to_string(in.natural());
  if (in.peek() == Reader::Kind::real) {  // The shortest text that gives this double: 19.99 as it was typed.
    std::array<char, 32> text{};
    const double value = in.real();
    return std::isnan(value) ? "nan" : std::string{text.data(), std::to_chars(text.begin(), text.end(), value).ptr};
  }
  const std::string_view text = in.text();
  if (text == "nan" || text == "inf" || text == "-inf") return std::string{text};
  notation::Scanner scanner{text};
  scanner.sign();
  scanner.require(!scanner.digits().empty());
  if (scanner.take('.')) scanner.require(!scanner.digits().empty());
  if (scanner.take('e') || scanner.take('E')) {
    scanner.sign();
    scanner.number(1, 18);
  }
  if (!scanner.matched()) refuse_text(text, "a decimal number");
  return std::string{text};
}

LOOMWORK_INLINE std::string base64_of(std::string_view bytes) {
  std::string text;
  text.reserve((bytes.size() + 2) / 3 * 4);
  unsigned bits = 0;
  unsigned held = 0;
  for (const char c : bytes) {
    bits = bits << 8 | static_cast<std::uint8_t>(c);
    for (held += 8; held >= 6; held -= 6) text += notation::base64_digits[(bits >> (held - 6)) & 63];
  }
  if (held > 0) text += notation::base64_digits[(bits << (6 - held)) & 63];
  while (text.size() % 4 != 0) text += '=';
  return text;
}

LOOMWORK_INLINE std::string_view read_bytes(Reader& in, std::string& scratch) {
  if (!in.is_from_json() || in.peek() != Reader::Kind::text) return in.binary();
  return scratch = notation::parse_base64(in.text());
}

}  // namespace loomwork::detail
