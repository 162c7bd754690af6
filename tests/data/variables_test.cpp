#include <array>
#include <memory>
#include <string>
#include <vector>

#include "support/story.hpp"

namespace test {

constinit const Var<int> constant_and_long{"a_name_that_is_too_long_to_lie_in_place"};

TEST_CASE_METHOD(Stage, "an attempt reads the variables as they were when it became ready") {
  const auto late_reader = [&](Context& ctx) {
    await("After");
    ctx.set(y, ctx.get(x));
  };
  const Result result = finish(steps()
                                   .parallel()
                                   .branch(step("Reader", late_reader))
                                   .branch(step("Writer", sets(x, 2)).then(step("After")))
                                   .join(),
                               {x = 1});
  CHECK(result.get(x) == 2);
  CHECK(result.get(y) == 1);
}

TEST_CASE("an attempt reads its own writes, and what it read stays good") {
  TestContext ctx{x = 1, text = "first"};
  const int& original = ctx.get(x);
  ctx.set(x, 2);
  const int& second = ctx.get(x);
  ctx.set(x, 3);
  ctx.update(x, add_one);
  ctx.update(text, [](std::string& words, const std::string& more) { words += more; }, std::string{" and more"});
  const std::string& words = ctx.get(text);
  ctx.erase(text);
  for (int i = 0; i < 50; ++i) ctx.set(Var<int>{"filler " + std::to_string(i)}, i);
  CHECK(original == 1);
  CHECK(second == 2);
  CHECK(ctx.get(x) == 4);
  CHECK(words == "first and more");
  CHECK(ctx.find(text) == nullptr);
}

TEST_CASE_METHOD(Stage, "the writes of a failed attempt vanish") {
  const auto writes_then_throws = [](Context& ctx) {
    ctx.set(x, 2);
    ctx.update(y, add_one);
    ctx.erase(text);
    throw std::runtime_error{"boom"};
  };
  const Result result = finish(step("A", writes_then_throws), {x = 1, y = 1, text = "kept"});
  CHECK(result.status() == Status::failed);
  CHECK(result.get(x) == 1);
  CHECK(result.get(y) == 1);
  CHECK(result.get(text) == "kept");
}

TEST_CASE_METHOD(Stage, "setting what another step wrote meanwhile is a WriteConflict, and is never retried") {
  const int kind = GENERATE(0, 1, 2);
  const auto first = [kind](Context& ctx) {
    if (kind == 0) ctx.set(x, 1);
    if (kind == 1) ctx.update(x, add_one);
    if (kind == 2) ctx.erase(x);
  };
  const auto second = [&](Context& ctx) {
    await("After");
    ctx.set(y, 5);
    ctx.set(x, 2);
  };
  const Result result = finish(steps()
                                   .parallel()
                                   .branch(step("First", first).then(step("After")))
                                   .branch(step("Second", second).with_retry(3))
                                   .join()
                                   .with_retry(2),
                               {x = 0});
  CHECK(result.error().step == "Second");
  CHECK_THAT(result.error().message,
             has("\"Second\"") && has("\"First\"") && has("\"x\"") && has("update") && has("local"));
  CHECK_THROWS_AS(std::rethrow_exception(result.error().exception), WriteConflict);
  CHECK(count("Second") == 1);
  CHECK(result.find(y) == nullptr);
}

TEST_CASE("updates from parallel branches all count") {
  auto branches = WorkflowBuilder{"sum"}.parallel();
  for (int i = 1; i <= 200; ++i) {
    branches.branch("add " + std::to_string(i),
                    [i](Context& ctx) { ctx.update(x, [](int& sum, int term) { sum += term; }, i); });
  }
  CHECK(Engine{{.threads = 4}}.run(branches.join().build(), {x = 0}).get(x) == 20'100);
}

TEST_CASE_METHOD(Stage, "an update that throws commits nothing of its step") {
  const auto activity = [](Context& ctx) {
    ctx.set(y, 1);
    ctx.update(x, add_one);
    ctx.update(text, [](std::string& words) {
      words = "half done";
      throw 42;  // NOLINT(*-exception-baseclass)
    });
  };
  const Result result = finish(step("A", activity), {x = 1, text = "whole"});
  CHECK(result.error().step == "A");
  CHECK(result.get(x) == 1);
  CHECK(result.find(y) == nullptr);
  CHECK(result.get(text) == "whole");
}

TEST_CASE_METHOD(Stage, "a variable that is unset or of another type is an error that names it and the step") {
  const Var<double> x_as_double{"x"};
  CHECK_THAT(finish(step("A", [](Context& ctx) { static_cast<void>(ctx.get(y)); })).error().message,
             has("step \"A\" read variable \"y\", which is not set"));
  CHECK_THAT(
      finish(step("A", [&](Context& ctx) { static_cast<void>(ctx.find(x_as_double)); }), {x = 1}).error().message,
      has("\"x\" as double, but it holds int"));
  CHECK_THAT(finish(step("A", [](Context& ctx) { ctx.update(y, add_one); })).error().message,
             has("cannot update variable \"y\", which is not set"));
  CHECK_THAT(finish(steps().if_([](const Variables& vars) { return vars.get(y) > 0; }).do_(steps())).error().message,
             has("the condition of \"if\" read variable \"y\""));
  CHECK_THROWS_AS(finish(steps()).get(x), VariableError);
}

TEST_CASE_METHOD(Stage, "a variable's identity is its name, however long and wherever made") {
  const auto activity = [](Context& ctx) {
    const Var<int> made_now{std::string{constant_and_long.name()}};
    ctx.set(made_now, ctx.get(made_now) + 1);
    ctx.set(Var<int>{std::string(300, 'n')}, 7);
  };
  const Result result = finish(step("A", activity), {constant_and_long = 1});
  CHECK(result.get(constant_and_long) == 2);
  CHECK(result.get(Var<int>{std::string(300, 'n')}) == 7);
  CHECK(result.find(Var<int>{std::string(299, 'n')}) == nullptr);
}

TEST_CASE_METHOD(Stage, "hundreds of variables keep their values") {
  const auto var = [](int i) {
    return Var<int>{std::string(static_cast<std::size_t>(i % 20), 'v') + std::to_string(i)};
  };
  Inputs inputs;
  for (int i = 0; i < 300; ++i) inputs.add(var(i) = i);
  const auto doubles = [&](Context& ctx) {
    for (int i = 0; i < 300; ++i) ctx.set(var(i + 150), 2 * ctx.get(var(i)));
  };
  const Result result = finish(step("A", doubles), inputs);
  for (int i = 0; i < 450; ++i) REQUIRE(result.get(var(i)) == (i % 150) << (i / 150));
}

struct CountsCopies {
  explicit CountsCopies(int& copies) : copies(&copies) {}
  CountsCopies(const CountsCopies& other) : copies(other.copies), turns(other.turns) { ++*copies; }
  CountsCopies(CountsCopies&&) = default;
  CountsCopies& operator=(const CountsCopies&) = delete;
  CountsCopies& operator=(CountsCopies&&) = delete;
  ~CountsCopies() = default;
  int* copies;
  int turns = 0;
};

TEST_CASE_METHOD(Stage, "values are shared, not copied, and a noexcept update works in place", "[in memory]") {
  const Var<CountsCopies> big{"big"};
  int copies = 0;
  const Fragment loop =
      steps().while_([&](const Variables& vars) { return vars.get(big).turns < 100; }).do_("Turn", [&](Context& ctx) {
        ctx.update(big, [](CountsCopies& value) noexcept { ++value.turns; });
      });
  const Result result =
      finish(steps().parallel().branch(step("A", sets(x, 1))).branch(step("B", sets(y, 1))).join().then(loop),
             {big = CountsCopies{copies}});
  CHECK(result.get(big).turns == 100);
  CHECK(copies == 0);
}

TEST_CASE_METHOD(Stage, "a value may be move-only or over-aligned", "[in memory]") {
  struct alignas(128) Wide {
    int number;
  };
  const Var<std::unique_ptr<int>> owner{"owner"};
  const Var<Wide> wide{"wide"};
  const Result result = finish(step("A", [&](Context& ctx) { ctx.set(wide, Wide{*ctx.get(owner)}); }),
                               {owner = std::make_unique<int>(5)});
  CHECK(result.get(wide).number == 5);
  CHECK(std::bit_cast<std::uintptr_t>(result.find(wide)) % alignof(Wide) == 0);
}

}  // namespace test
