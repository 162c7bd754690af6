// Values come back from their bytes as they were, and bytes that do not fit are refused with a reason.
#include <array>
#include <cmath>
#include <deque>
#include <filesystem>
#include <forward_list>
#include <functional>
#include <list>
#include <memory>
#include <queue>
#include <set>
#include <span>
#include <stack>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "codec/samples.hpp"
#include "support/catch.hpp"

namespace codec_test {

using namespace samples;
using namespace std::literals;
namespace chrono = std::chrono;

struct Incomplete;
struct Undescribed {
  int number;
};
enum class Unnamed : std::uint8_t { one };
template <class T>
struct Holder {
  T held{};
  BOOST_DESCRIBE_CLASS(Holder, (), (held), (), ())
};
struct WithoutDefault {
  explicit WithoutDefault(int number) : number(number) {}
  int number;
};
BOOST_DESCRIBE_STRUCT(WithoutDefault, (), (number))
struct OnUndescribed : Undescribed {};
BOOST_DESCRIBE_STRUCT(OnUndescribed, (Undescribed), ())
struct Hiding : Line {
  int quantity = 0;
};
BOOST_DESCRIBE_STRUCT(Hiding, (Line), (quantity))
struct LookAlike : std::vector<int> {};
struct BadTree {
  std::vector<BadTree> children;
  int* pointer = nullptr;
};
BOOST_DESCRIBE_STRUCT(BadTree, (), (children, pointer))

template <class... Ts>
constexpr bool none_is_storable = (!storable<Ts> && ...);

static_assert(none_is_storable<int*, const char*, std::string_view, std::span<int>, std::unique_ptr<int>,
                               std::shared_ptr<int>, std::function<void()>, decltype([] {}), std::filesystem::path,
                               long double, chrono::steady_clock::time_point, std::vector<int>::iterator>);
static_assert(none_is_storable<Incomplete, std::vector<Incomplete>, std::optional<Incomplete>, Holder<Incomplete>,
                               std::map<int, std::pair<int, Incomplete>>, std::array<Incomplete, 2>,
                               std::deque<Incomplete>, std::variant<int, Incomplete>>);
static_assert(none_is_storable<Undescribed, Unnamed, Holder<const int>, Holder<std::unique_ptr<int>>, WithoutDefault,
                               OnUndescribed, Hiding, LookAlike, BadTree, std::tuple<int&>>);
static_assert(none_is_storable<std::set<int, std::function<bool(int, int)>>, std::set<Line>, std::variant<int, int>,
                               std::priority_queue<int, std::vector<int>, bool (*)(int, int)>>);

struct Tree {  // NOLINT(misc-no-recursion)
  std::vector<Tree> children;
};
BOOST_DESCRIBE_STRUCT(Tree, (), (children))

class Account : Line {
 public:
  Account() = default;
  Account(Line line, int pin) : Line(std::move(line)), pin_(pin) {}
  bool operator==(const Account&) const = default;

 private:
  int pin_ = 0;
  BOOST_DESCRIBE_CLASS(Account, (Line), (), (), (pin_))
};

struct Grid {
  int cells[2][2]{};        // NOLINT(*-c-arrays)
  unsigned char hash[3]{};  // NOLINT(*-c-arrays)
  bool operator==(const Grid&) const = default;
};
BOOST_DESCRIBE_STRUCT(Grid, (), (cells, hash))

struct LaterLine {
  int quantity = 0;
  std::string colour_of_the_part_as_it_leaves_the_works = "grey";
  Order order;
  std::string part;
};
BOOST_DESCRIBE_STRUCT(LaterLine, (), (quantity, colour_of_the_part_as_it_leaves_the_works, order, part))

struct MoveOnly {
  std::unique_ptr<int> number;
};

}  // namespace codec_test

template <>
struct loomwork::Codec<codec_test::MoveOnly> {
  static std::optional<int> to_stored(const codec_test::MoveOnly& value) {
    return value.number ? std::optional{*value.number} : std::nullopt;
  }
  static codec_test::MoveOnly from_stored(std::optional<int> number) {
    return {number ? std::make_unique<int>(*number) : nullptr};
  }
};

namespace codec_test {

template <class T>
bool extremes_survive() {
  return survives(std::numeric_limits<T>::lowest()) && survives(std::numeric_limits<T>::max());
}

TEST_CASE("numbers survive, and change type only where they fit") {
  CHECK((extremes_survive<bool>() && extremes_survive<char>() && extremes_survive<std::int16_t>()));
  CHECK((extremes_survive<std::int64_t>() && extremes_survive<std::uint64_t>()));
  CHECK((extremes_survive<float>() && extremes_survive<double>()));
  CHECK(std::signbit(stored_then_read_as<double>(-0.0)));
  CHECK(std::isnan(stored_then_read_as<double>(std::nan(""))));
  CHECK(stored_then_read_as<int>(3.0) == 3);
  CHECK(stored_then_read_as<double>(-3) == -3.0);
  CHECK_THROWS_WITH(stored_then_read_as<int>(3.5), test::has("expected an integer"));
  CHECK_THROWS_WITH(stored_then_read_as<std::int8_t>(128), "128 is out of the range -128 to 127");
  CHECK_THROWS_WITH(stored_then_read_as<unsigned>(-1), test::has("out of range"));
  CHECK_THROWS_WITH(stored_then_read_as<std::int64_t>(~std::uint64_t{0}), test::has("out of range"));
  CHECK_THROWS_WITH(stored_then_read_as<std::int64_t>(0x1p63), test::has("out of range"));
  CHECK_THROWS_WITH(stored_then_read_as<float>(1e300), test::has("out of range"));
}

TEST_CASE("an enum is stored by name") {
  CHECK(bytes_of(Stage::paid) == bytes_of("paid"s));
  CHECK(from_bytes<Stage>("\xd9\x04paid") == Stage::paid);
  CHECK(survives(stored_then_read_as<Stage>(9)));
  CHECK_THROWS_WITH(stored_then_read_as<Stage>("lost"s), "\"lost\" is not a value of Stage");
}

TEST_CASE("structs survive with their bases, private members and arrays") {
  CHECK(survives(an_order()));
  CHECK(survives(Order{}));
  CHECK(survives(Account{{"bolt", 3}, 1234}));
  CHECK(survives(Grid{{{1, 2}, {3, 4}}, {5, 6, 7}}));
}

TEST_CASE("a struct may gain, lose and reorder fields") {
  const auto later = stored_then_read_as<LaterLine>(Line{"bolt", 3});
  CHECK((later.part == "bolt" && later.quantity == 3 && later.colour_of_the_part_as_it_leaves_the_works == "grey"));
  CHECK(stored_then_read_as<Line>(LaterLine{4, "red", an_order(), "nut"}) == Line{"nut", 4});
}

TEST_CASE("containers survive") {
  CHECK(survives(std::tuple{u8"é"s, u"wide"s, std::pair{1, 2.5F}, std::tuple{}, std::array<int, 0>{}}));
  CHECK(survives(std::tuple{std::vector{true, false}, std::deque{1, 2}, std::list{1, 2}, std::forward_list{1, 2}}));
  CHECK(survives(std::tuple{std::set{2, 1}, std::multiset{1, 1}, std::unordered_set{1, 2}}));
  CHECK(survives(std::multimap<std::string, int>{{"a", 2}, {"a", 1}}));
  CHECK(survives(std::unordered_map<int, Stage>{{1, Stage::paid}, {2, Stage::open}}));
  CHECK(survives(std::pair{std::stack<int>{{1, 2}}, std::queue<int>{{1, 2}}}));
  CHECK(stored_then_read_as<std::priority_queue<int>>(std::vector{1, 3, 2}).top() == 3);
  CHECK(bytes_of(std::priority_queue<int>{{}, {1, 3}}) == bytes_of(std::vector{3, 1}));
  CHECK(bytes_of(std::array<unsigned char, 1>{7}) == "\xc4\x01\x07");
  CHECK_THROWS_WITH(stored_then_read_as<std::set<int>>(std::vector{1, 1}), "field \"[1]\": the key occurs twice");
  CHECK_THROWS_WITH((stored_then_read_as<std::array<int, 3>>(std::vector{1})), "expected 3 elements, found 1");
}

TEST_CASE("an empty optional inside a full one stays so") {
  using Twice = std::optional<std::optional<int>>;
  CHECK((survives(Twice{}) && survives(Twice{std::in_place}) && survives(Twice{1})));
  CHECK(survives(std::optional<std::monostate>{std::in_place}));
  CHECK(stored_then_read_as<std::optional<MoveOnly>>(std::optional{MoveOnly{}}).has_value());
}

TEST_CASE("a variant's alternatives may be reordered") {
  using Before = std::variant<std::int64_t, std::vector<std::string>, Holder<int>, Holder<bool>>;
  using After = std::variant<Holder<bool>, std::string, std::int64_t>;
  CHECK(std::get<std::int64_t>(stored_then_read_as<After>(Before{5})) == 5);
  CHECK(bytes_of(Before{5}) == bytes_of(std::map<std::string, int>{{"int64", 5}}));
  CHECK_THAT(bytes_of(Before{Holder<int>{}}), test::has("Holder<int32>"));
  CHECK_THROWS_WITH(stored_then_read_as<After>(Before{std::vector<std::string>{}}),
                    "\"vector<string>\" is not an alternative of the variant");
}

TEST_CASE("a Codec serves types that cannot be made empty or copied") {
  CHECK(survives(std::tuple{std::vector{Money{1}}, std::array{Money{2}, Money{3}}, std::variant<int, Money>{Money{4}},
                            std::map<int, Money>{{1, Money{5}}}}));
  CHECK(*stored_then_read_as<std::vector<MoveOnly>>(std::vector{4}).at(0).number == 4);
  CHECK_THROWS_WITH(stored_then_read_as<std::vector<Money>>(std::vector{"1"s}), "field \"[0]\": an amount ends in c");
}

TEST_CASE("a duration changes unit only if that is exact") {
  using Frames = chrono::duration<int, std::ratio<1, 30>>;
  CHECK(bytes_of(1500ms) == bytes_of(std::map<std::string, int>{{"ms", 1500}}));
  CHECK((survives(chrono::nanoseconds::min()) && survives(Frames{7}) && survives(chrono::years{2})));
  CHECK(stored_then_read_as<chrono::seconds>(2min) == 120s);
  CHECK(stored_then_read_as<chrono::milliseconds>(Frames{3}) == 100ms);
  CHECK(stored_then_read_as<chrono::milliseconds>(chrono::duration<double>{1.5}) == 1500ms);
  CHECK(stored_then_read_as<chrono::duration<double>>(1500ms).count() == 1.5);
  CHECK_THROWS_WITH(stored_then_read_as<chrono::seconds>(1500ms), "1500 ms is not a whole number of s");
  CHECK_THROWS_WITH(stored_then_read_as<chrono::nanoseconds>(chrono::hours::max()), test::has("out of range"));
}

TEST_CASE("a time point is the smallest timestamp extension") {
  using Nanos = chrono::sys_time<chrono::nanoseconds>;
  CHECK(bytes_of(Nanos{1s}) == "\xd6\xff\0\0\0\x01"sv);
  CHECK(bytes_of(Nanos{1s + 1ns}) == "\xd7\xff\0\0\0\x04\0\0\0\x01"sv);
  CHECK(bytes_of(Nanos{-1ns}) == "\xc7\x0c\xff\x3b\x9a\xc9\xff\xff\xff\xff\xff\xff\xff\xff\xff"sv);
  CHECK((survives(Nanos::min()) && survives(Nanos::max()) && survives(chrono::sys_seconds::min())));
  CHECK((survives(chrono::sys_days{2027y / 1 / 2}) && survives(2027y / 2 / 31) && survives(-44y / 3 / 15)));
  CHECK_THROWS_WITH(stored_then_read_as<chrono::sys_seconds>(Nanos{1ms}), test::has("not a whole number of s"));
  CHECK_THROWS_WITH(stored_then_read_as<Nanos>(chrono::sys_seconds::max()), test::has("out of range"));
}

TEST_CASE("an error names the path to the fault") {
  using Loose = std::map<std::string, std::vector<std::map<std::string, std::string>>>;
  CHECK_THROWS_WITH(stored_then_read_as<Order>(Loose{{"lines", {{}, {}, {{"quantity", "many"}}}}}),
                    "field \"lines[2].quantity\": expected an integer, found text");
  CHECK_THROWS_WITH(stored_then_read_as<Order>(1), "expected a map, found an integer");
}

TEST_CASE("what encodes within the nesting limit decodes, and nothing deeper does either") {
  Tree tree;
  for (int i = 1; i < 500; ++i) {  // A tree is two levels: its map and its array.
    Tree parent;
    parent.children.push_back(std::move(tree));
    tree = std::move(parent);
  }
  const std::string deepest = bytes_of(tree);
  CHECK(bytes_of(from_bytes<Tree>(deepest)) == deepest);
  CHECK_THROWS_WITH(from_bytes<std::tuple<Tree>>("\x91" + deepest), test::has("more than 1000 levels"));

  std::tuple<Tree> deeper{std::move(tree)};
  Writer out;
  CHECK_THROWS_WITH(loomwork::detail::encode(out, deeper), test::has("more than 1000 levels"));
  out.clear();
  loomwork::detail::encode(out, std::get<0>(deeper));
  CHECK(out.view() == deepest);
}

TEST_CASE("skipping needs no stack") {
  const std::string bytes = std::string(100'000, '\x91') + "\x01\x02";
  Reader in{bytes};
  CHECK(in.skip().size() == 100'001);
  CHECK(in.rest() == "\x02");
}

TEST_CASE("a count that the bytes cannot hold is refused") {
  CHECK_THROWS_AS(Reader{"\xdd\xff\xff\xff\xff\x01"}.array(), CodecError);
  CHECK_THROWS_AS(Reader{"\x82\x01\x01\x01"}.map(), CodecError);
  CHECK_THROWS_AS(Reader{"\xdb\xff\xff\xff\xff"}.text(), CodecError);
  CHECK_THROWS_WITH(Reader{""}.boolean(), "expected a boolean, found the end of the bytes");
}

TEST_CASE("a writer stops at its limit and goes on after a truncation") {
  Writer out;
  out.limit_to(200);
  out.raw(std::string(199, '\x01'));
  out.nil();
  CHECK_THROWS_WITH(out.nil(), test::has("limit of 200 bytes"));
  out.truncate(1);
  Writer moved{std::move(out)};
  moved.limit_to(1000);
  moved.text(std::string(500, 'x'));
  CHECK(moved.size() == 504);
}

}  // namespace codec_test
