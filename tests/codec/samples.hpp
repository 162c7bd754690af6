// The types and helpers that the codec tests share.
#pragma once

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>
#include <chrono>
#include <loomwork/codec/codec.hpp>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace samples {

using loomwork::CodecError;
using loomwork::detail::Reader;
using loomwork::detail::storable;
using loomwork::detail::Writer;

template <class T>
std::string bytes_of(const T& value) {
  static_assert(storable<T>);
  Writer out;
  loomwork::detail::encode(out, value);
  return std::string{out.view()};
}

template <class T>
T from_bytes(std::string_view bytes) {
  static_assert(storable<T>);
  Reader in{bytes};
  T value = loomwork::detail::decode<T>(in);
  if (!in.at_end()) throw CodecError{"bytes are left over"};
  return value;
}

template <class To, class From>
To stored_then_read_as(const From& value) {
  return from_bytes<To>(bytes_of(value));
}

template <class T>
bool survives(const T& value) {
  return stored_then_read_as<T>(value) == value;
}

enum class Stage : std::uint8_t { open, paid };
BOOST_DESCRIBE_ENUM(Stage, open, paid)

/// Has no default constructor.
struct Money {
  explicit Money(int cents) : cents(cents) {}
  int cents;
  bool operator==(const Money&) const = default;
};

struct Line {
  std::string part;
  int quantity = 1;
  bool operator==(const Line&) const = default;
};
BOOST_DESCRIBE_STRUCT(Line, (), (part, quantity))

struct Order {
  std::uint64_t id = 0;
  Stage stage = Stage::open;
  std::vector<Line> lines;
  std::optional<Money> total;
  std::map<std::string, double> rates;
  std::variant<std::monostate, int, Line> extra;
  std::vector<std::byte> scan;
  std::chrono::sys_time<std::chrono::milliseconds> placed;
  std::chrono::year_month_day due{};
  std::chrono::milliseconds patience{};
  bool operator==(const Order&) const = default;
};
BOOST_DESCRIBE_STRUCT(Order, (), (id, stage, lines, total, rates, extra, scan, placed, due, patience))

inline Order an_order() {
  using namespace std::chrono_literals;
  const auto day = 2027y / 1 / 2;
  return {7,
          Stage::paid,
          {{"bolt", 300}, {"nut", -2}},
          Money{1999},
          {{"vat", 0.2}},
          Line{"gift", 1},
          {std::byte{1}, std::byte{2}, std::byte{255}, std::byte{0}},
          std::chrono::sys_days{day} + 3h + 4min + 5s + 60ms,
          day,
          1500ms};
}

}  // namespace samples

template <>
struct loomwork::Codec<samples::Money> {
  static std::string to_stored(const samples::Money& money) { return std::to_string(money.cents) + "c"; }
  static samples::Money from_stored(const std::string& text) {
    if (!text.ends_with('c')) throw std::invalid_argument{"an amount ends in c"};
    return samples::Money{std::stoi(text)};
  }
};
