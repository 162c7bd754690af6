// Values as JSON, and our bytes against those of nlohmann's own MessagePack.
#include <loomwork/json.hpp>
#include <random>

#include "codec/samples.hpp"
#include "support/catch.hpp"

namespace json_test {

using namespace samples;
using namespace std::literals;
using loomwork::as_json;
using loomwork::parse_as;
using loomwork::detail::json_of_bytes;
using nlohmann::json;

bool agrees(const json& value) {
  std::string theirs;
  json::to_msgpack(value, theirs);
  const std::string ours = bytes_of(value);
  return ours == theirs && from_bytes<json>(theirs) == value && json::from_msgpack(ours) == value &&
         Reader{ours}.skip() == ours;
}

TEST_CASE("numbers are encoded as nlohmann does at every boundary") {
  for (unsigned bit = 0; bit < 64; ++bit) {
    for (const std::uint64_t near : {(1ULL << bit) - 1, 1ULL << bit, (1ULL << bit) + 1}) {
      CAPTURE(near);
      CHECK((agrees(near) && agrees(static_cast<std::int64_t>(0 - near)) && agrees(static_cast<double>(near))));
    }
  }
  CHECK(agrees({nullptr, true, false, 0.1, 0.5, -1e300, 1e-45, 1e-300}));
}

TEST_CASE("lengths are encoded as nlohmann does at every boundary") {
  std::vector<std::size_t> sizes{255, 256, 65'535, 65'536};
  for (std::size_t size = 0; size <= 33; ++size) sizes.push_back(size);
  for (const std::size_t size : sizes) {
    CAPTURE(size);
    std::string text;
    json object = json::object();
    for (std::size_t i = 0; i < size; ++i) {
      text += static_cast<char>('a' + (i % 26));
      object[std::to_string(i)] = i;
    }
    const std::vector<std::uint8_t> bytes(text.begin(), text.end());
    CHECK((agrees(text) && agrees(bytes) && agrees(object)));
    CHECK((agrees(json::binary(bytes)) && agrees(json::binary(bytes, 200))));
    CHECK(parse_as<std::vector<std::uint8_t>>(as_json(bytes)) == bytes);
  }
}

TEST_CASE("a struct has the JSON one would write for it") {
  const json expected = json::parse(R"({
    "id": 7, "stage": "paid", "lines": [{"part": "bolt", "quantity": 300}, {"part": "nut", "quantity": -2}],
    "total": "1999c", "rates": {"vat": 0.2}, "extra": {"Line": {"part": "gift", "quantity": 1}}, "scan": "AQL/AA==",
    "placed": "2027-01-02T03:04:05.060Z", "due": "2027-01-02", "patience": {"ms": 1500}})");
  CHECK(as_json(an_order()) == expected);
  CHECK(parse_as<Order>(expected) == an_order());
  CHECK(parse_as<Order>(as_json(Order{})) == Order{});
  CHECK(survives(std::optional<json>{std::in_place}));
}

TEST_CASE("text stands for bytes and times only in JSON") {
  CHECK_THROWS_WITH(stored_then_read_as<std::vector<std::byte>>("AQ=="s), "expected bytes, found text");
  CHECK_THROWS_WITH(stored_then_read_as<std::chrono::sys_seconds>("2027-01-02T03:04:05Z"s),
                    "expected a timestamp, found text");
  CHECK_THROWS_WITH(parse_as<Order>({{"scan", "A?=="}}), R"(field "scan": "A?==" is not base64)");
  CHECK_THROWS_WITH(parse_as<Order>({{"due", "2027-02-31"}}), test::has("is not a date"));
}

TEST_CASE("a time may have any offset and any year") {
  using Time = std::chrono::sys_seconds;
  CHECK(as_json(parse_as<Time>("2027-01-01T00:30:00+01:00")) == "2026-12-31T23:30:00Z");
  CHECK(as_json(parse_as<Time>("2026-12-31T23:30:00.000-01:00")) == "2027-01-01T00:30:00Z");
  for (const Time time : {Time::min(), Time{-1s}, Time{}, Time::max()}) CHECK((parse_as<Time>(as_json(time)) == time));
  for (const char* bad : {"", "2027-01-02", "2027-01-02T03:04:05", "2027-02-30T03:04:05Z", "2027-01-02T24:00:00Z"})
    CHECK_THROWS_WITH(parse_as<Time>(bad), test::has("is not a time"));
}

TEST_CASE("bytes become JSON with no type at hand") {
  CHECK(json_of_bytes("\x81\x01\xc3") == json{{"1", true}});
  CHECK_THROWS_WITH(json_of_bytes("\x01\x02"), "more bytes follow the value");
  const std::string deepest = std::string(1000, '\x91') + "\x01";
  CHECK(bytes_of(json_of_bytes(deepest)) == deepest);
  CHECK_THROWS_WITH(json_of_bytes("\x91" + deepest), test::has("more than 1000 levels"));
}

/// Any exception but CodecError fails the test.
int readers_that_accept(std::string_view damaged, Reader::Source source) {
  const std::vector<char> exact(damaged.begin(), damaged.end());  // So that a sanitizer sees one byte too far.
  const auto accepts = [&](auto read) {
    try {
      Reader in{{exact.data(), exact.size()}, source};
      read(in);
      return 1;
    } catch (const CodecError&) {
      return 0;
    }
  };
  return accepts([](Reader& in) { return loomwork::detail::decode<Order>(in); }) +
         accepts([](Reader& in) { return in.skip(); }) + accepts([](Reader& in) { return json_of_bytes(in.rest()); });
}

TEST_CASE("damaged bytes are read or refused, and nothing else") {
  std::mt19937 random{2027};
  for (const Reader::Source source : {Reader::Source::msgpack, Reader::Source::json}) {
    const std::string whole = source == Reader::Source::json ? bytes_of(as_json(an_order())) : bytes_of(an_order());
    REQUIRE(readers_that_accept(whole, source) == 3);
    for (std::size_t size = 0; size < whole.size(); ++size)
      CHECK(readers_that_accept(whole.substr(0, size), source) == 0);
    for (int round = 0; round < 5000; ++round) {
      std::string damaged = whole;
      for (int i = 0; i <= round % 3; ++i) {
        const std::size_t at = random() % damaged.size();
        damaged[at] = static_cast<char>(random());
      }
      CAPTURE(round);
      REQUIRE_NOTHROW(readers_that_accept(damaged, source));
    }
  }
}

}  // namespace json_test
