// Boost's types are stored although the codecs, included first, know none of their headers.
#include "codec/samples.hpp"
// Keeps the line above in its place.
#include <boost/array.hpp>
#include <boost/circular_buffer.hpp>
#include <boost/container/flat_map.hpp>
#include <boost/container/small_vector.hpp>
#include <boost/container/static_vector.hpp>
#include <boost/optional/optional.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/uuid/uuid.hpp>

#include "support/catch.hpp"

// At -O3, g++ 12 sees an overlap that is not there in Boost's parser of decimals.
#pragma GCC diagnostic push
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wrestrict"
#endif
#include <boost/multiprecision/cpp_dec_float.hpp>
#pragma GCC diagnostic pop

namespace boost_types_test {

using namespace samples;
using namespace std::literals;

static_assert(!storable<boost::circular_buffer<int>>, "its capacity would be lost");

TEST_CASE("a uuid is its canonical text") {
  const std::string text = "01234567-89ab-cdef-0123-456789abcdef";
  const auto id = stored_then_read_as<boost::uuids::uuid>(text);
  CHECK(*(id.begin() + 5) == 0xab);
  CHECK(bytes_of(id) == bytes_of(text));
  CHECK_THROWS_WITH(stored_then_read_as<boost::uuids::uuid>(std::string(36, '0')), test::has("is not a UUID"));
}

TEST_CASE("a decimal keeps every digit") {
  using Decimal = boost::multiprecision::cpp_dec_float_50;
  CHECK(bytes_of(Decimal{"19.99"}) == bytes_of("19.99"s));
  CHECK((stored_then_read_as<Decimal>(19.99) == Decimal{"19.99"}));
  for (const char* text : {"0", "1", "-1e-30", "7e400", "1234567.1", "inf"}) {
    for (const int divisor : {1, 3, 7, 7000}) {
      CAPTURE(text, divisor);
      CHECK(survives(Decimal{Decimal{text} / divisor}));
    }
  }
  for (const char* bad : {"", "1.2.3", "1e", "12 euros"})
    CHECK_THROWS_WITH(stored_then_read_as<Decimal>(std::string{bad}), test::has("is not a decimal number"));
}

TEST_CASE("Boost's containers survive") {
  CHECK(survives(boost::container::small_vector<int, 2>{1, 2, 3}));
  CHECK(survives(boost::container::flat_map<int, Line>{{1, {"bolt", 2}}}));
  CHECK(survives(boost::unordered_flat_map<std::string, int>{{"a", 1}}));
  CHECK(survives(boost::array<int, 2>{1, 2}));
  CHECK(survives(boost::optional<int>{1}));
  CHECK_THROWS_WITH((stored_then_read_as<boost::container::static_vector<int, 1>>(std::vector{1, 2})),
                    "expected 1 elements at most, found 2");
}

}  // namespace boost_types_test
