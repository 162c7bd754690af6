// Encoding a megabyte of described structs, directly and by way of nlohmann::json.
#include <boost/describe/class.hpp>
#include <loomwork/codec/codec.hpp>
#include <nlohmann/json.hpp>

#include "../harness.hpp"
#include "scratch.hpp"

namespace bench {
namespace {

struct Line {
  std::string part;
  std::string customer;
  int quantity = 0;
  double price = 0;
  bool shipped = false;
};
BOOST_DESCRIBE_STRUCT(Line, (), (part, customer, quantity, price, shipped))
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Line, part, customer, quantity, price, shipped)

std::vector<Line> lines() {
  std::vector<Line> all;
  for (int i = 0; i < 13'000; ++i) {
    const auto seed = static_cast<std::uint64_t>(i);
    all.push_back({random_text(seed, 10), random_text(~seed, 14), i % 1000, i * 0.37, i % 3 == 0});
  }
  return all;
}

template <class Encode>
double milliseconds_of(const Encode& size_of_encoded) {
  const std::vector<Line> all = lines();
  return 1e3 * median_seconds_of(11, [&] { require(size_of_encoded(all) > 950'000, "a megabyte"); });
}

}  // namespace

void add_encoding() {
  add("stored_encoding/loomwork", [] {
    return milliseconds_of([](const std::vector<Line>& all) {
      loomwork::detail::Writer out;
      loomwork::detail::encode(out, all);
      benchmark::DoNotOptimize(out.view().back());
      return out.size();
    });
  });
  add("stored_encoding/nlohmann", [] {
    return milliseconds_of([](const std::vector<Line>& all) { return nlohmann::json::to_msgpack(all).size(); });
  });
}

}  // namespace bench
