#include <memory>
#include <thread>

#include "support/story.hpp"

namespace test {
namespace {

struct AddConstant {
  explicit AddConstant(std::unique_ptr<int> constant) : constant(std::move(constant)) {}
  void operator()(Context& ctx) const { ctx.set(x, ctx.get(x) + *constant); }
  std::unique_ptr<int> constant;
};

struct Double {
  void operator()(Context& ctx) const { ctx.set(x, 2 * ctx.get(x)); }
};

void negate(Context& ctx) { ctx.set(x, -ctx.get(x)); }
std::string repeat(const std::string& word, int times) { return times == 2 ? word + word : word; }

}  // namespace

TEST_CASE_METHOD(Stage, "an activity is a type with constructor arguments, or any callable") {
  CHECK(finish(steps().then<AddConstant>(std::make_unique<int>(4)).then<Double>().then("negate", negate), {x = 1})
            .get(x) == -10);
}

TEST_CASE_METHOD(Stage, "call binds a function to variables") {
  const Result result = finish(steps()
                                   .then(call(repeat, text, x).into(text))
                                   .then("Log", call([&](const std::string& word) { log(word); }, text)),
                               {text = "ab", x = 2});
  CHECK(result.get(text) == "abab");
  CHECK(trace() == "abab");
}

TEST_CASE_METHOD(Stage, "a registry supplies activities by name") {
  Registry registry;
  registry.add<Double>().add<AddConstant>("add three", std::make_unique<int>(3)).add("negate", negate);
  Fragment from_data;
  for (const char* name : {"add three", "Double", "Double", "negate"}) from_data.then(registry[name]);
  CHECK(finish(from_data, {x = 1}).get(x) == -16);
  CHECK(registry.names() == std::vector<std::string>{"Double", "add three", "negate"});
  CHECK_THROWS_WITH(workflow_of(steps().then(registry["Tripel"])),
                    has("the registry has no activity named \"Tripel\""));
  CHECK_THROWS_AS(registry.add("negate", negate), UsageError);
}

TEST_CASE_METHOD(Stage, "whatever an activity throws fails its step") {
  // NOLINTBEGIN(*-exception-baseclass)
  CHECK(finish(step("A", [](Context&) { throw "a literal"; })).error().message == "a literal");
  CHECK(finish(step("A", [](Context&) { throw std::string{"a string"}; })).error().message == "a string");
  CHECK_THAT(finish(step("A", [](Context&) { throw 7; })).error().message, has("not a std::exception"));
  CHECK(finish(steps().while_([](const Variables&) -> bool { throw 7; }).do_(steps())).error().step == "while");
  // NOLINTEND(*-exception-baseclass)
  const Error error = finish(step("A", [](Context&) { throw Failure{"declined", "no funds"}; })).error();
  CHECK(error.code == "declined");
  CHECK(error.message == "no funds");
}

TEST_CASE_METHOD(Stage, "a deferred step commits the writes of its activity and its handle together") {
  const auto activity = [&](Context& ctx) {
    ctx.set(x, 1);
    ctx.set(text, "erased later");
    defers()(ctx);
  };
  const Instance instance = start(step("A", activity).then(step("Z")), {y = 1});
  CHECK(instance.status() == Status::running);
  CHECK(trace() == "A");
  std::jthread{[handle = take("A")] {
    handle.update(x, add_one);
    handle.update(y, add_one);
    handle.erase(text);
    handle.complete();
  }}.join();
  const Result result = instance.wait();
  CHECK(result.get(x) == 2);
  CHECK(result.get(y) == 2);
  CHECK(result.find(text) == nullptr);
}

TEST_CASE_METHOD(Stage, "a deferred step may be answered before its activity returns") {
  const auto activity = [](Context& ctx) {
    ctx.defer().complete();
    ctx.set(x, 1);
  };
  CHECK(finish(step("A", activity)).get(x) == 1);
}

TEST_CASE_METHOD(Stage, "a deferred step fails by its handle, or when the last copy is dropped") {
  const Instance instance = start(step("A", defers()));
  SECTION("fail") {
    take("A").fail(Failure{"declined"});
    CHECK(instance.wait().error().code == "declined");
  }
  SECTION("drop") {
    std::optional<Deferred> copy = Deferred{take("A")};
    CHECK(instance.status() == Status::running);
    copy.reset();
    CHECK_THAT(instance.wait().error().message, has("\"A\" was dropped"));
  }
}

TEST_CASE_METHOD(Stage, "answering a deferred step twice is an error and changes nothing") {
  const Instance instance = start(step("A", defers()).then(step("Z")));
  const Deferred handle = take("A");
  handle.complete();
  CHECK_THROWS_WITH(handle.complete(), has("\"A\" was already completed"));
  CHECK_THROWS_AS(handle.fail("late"), UsageError);
  CHECK_THROWS_AS(handle.set(x, 1), UsageError);
  CHECK(instance.wait().status() == Status::completed);
  CHECK(trace() == "A Z");
  CHECK_THROWS_AS(Deferred{}.complete(), UsageError);
}

TEST_CASE_METHOD(Stage, "an activity that throws after deferring fails without its handle") {
  const auto activity = [&](Context& ctx) {
    defers()(ctx);
    throw std::runtime_error{"boom"};
  };
  CHECK(finish(step("A", activity)).error().message == "boom");
  CHECK_NOTHROW(take("A").complete());
}

TEST_CASE_METHOD(Stage, "an idempotency key is the same for each attempt and differs for all else") {
  std::vector<std::string> keys;
  const auto flaky = [&](Context& ctx) {
    keys.push_back(ctx.idempotency_key());
    if (ctx.attempt() == 1) throw std::runtime_error{"again"};
    ctx.update(x, add_one);
  };
  const Fragment twice = steps()
                             .while_([](const Variables& vars) { return vars.get(x) < 2; })
                             .do_("A", flaky)
                             .with_retry({.retries = 1, .delay = 0s});
  finish(twice, {x = 0});
  finish(twice, {x = 0});
  Engine{}.run(workflow_of(twice), {x = 0});
  REQUIRE(keys.size() == 12);
  for (std::size_t i = 0; i < keys.size(); i += 2) CHECK(keys[i] == keys[i + 1]);
  CHECK(std::set(keys.begin(), keys.end()).size() == 6);
}

TEST_CASE_METHOD(Stage, "a context tells its instance and the engine's time") {
  clock->advance(1h);
  InstanceId id;
  TimePoint time;
  const auto activity = [&](Context& ctx) {
    id = ctx.instance_id();
    time = ctx.now();
  };
  CHECK(finish(step("A", activity)).id() == id);
  CHECK(time == clock->now());
}

TEST_CASE("TestContext calls one activity alone") {
  TestContext ctx{x = 21};
  Double{}(ctx);
  CHECK(ctx.get(x) == 42);

  const Deferred handle = ctx.defer();
  ctx.request_stop();
  CHECK(handle.stop_token().stop_requested());
  CHECK_FALSE(ctx.take_answer());
  handle.set(y, 1);
  handle.complete();
  CHECK(ctx.take_answer());
  CHECK(ctx.get(y) == 1);
}

TEST_CASE("replace swaps one activity and leaves the original alone") {
  const Workflow real = WorkflowBuilder{"w"}.then<Double>().then<Double>().build();
  Engine engine;
  CHECK(engine.run(replace(real, "Double#2", negate), {x = 1}).get(x) == -2);
  CHECK(engine.run(real, {x = 1}).get(x) == 4);
  CHECK_THROWS_WITH(replace(real, "Charge", negate), has("no activity named \"Charge\""));
}

}  // namespace test
