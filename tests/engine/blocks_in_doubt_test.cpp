// What holds for a step whose outcome is unknown holds for a block or a child around it.
#include "support/story.hpp"

namespace test {
namespace {

/// The same steps as a block, and as a child.
Fragment wrapped(const Fragment& fragment) {
  return GENERATE(true, false) ? steps().then(fragment) : steps().child(workflow_of(fragment, "child"));
}

}  // namespace

TEST_CASE_METHOD(Stage, "a block that is stopped is undone if, and only if, a step in it took effect") {
  const Instance instance = start(wrapped(step("Charge", defers()).wait_for(go)).with_compensation(step("Refund")));
  instance.cancel();
  const bool succeeds = GENERATE(true, false);
  succeeds ? take("Charge").complete() : take("Charge").fail("stopped");
  CHECK(instance.wait().status() == Status::cancelled);
  CHECK(trace() == (succeeds ? "Charge Refund" : "Charge"));
}

TEST_CASE_METHOD(Stage, "a block that threw is not undone as a whole") {
  finish(wrapped(step("A").then(throwing("B"))).with_compensation(step("Wrong")));
  CHECK(trace() == "A B");
}

TEST_CASE_METHOD(Stage, "a block times out at once, and is undone when its steps have returned") {
  Fragment block = wrapped(step("Charge", defers())).with_timeout(1s);
  const bool is_undoable = GENERATE(true, false);
  if (is_undoable) block.with_compensation(step("Refund"));
  const Instance instance = start(steps().try_(block).catch_<TimedOut>(step("Handler")));
  clock->advance(1s);
  CHECK(trace() == (is_undoable ? "Charge" : "Charge Handler"));
  take("Charge").complete();
  CHECK(instance.wait().status() == Status::completed);
  CHECK(trace() == (is_undoable ? "Charge Refund Handler" : "Charge Handler"));
}

TEST_CASE("run returns when a block times out, while a step in it still blocks") {
  Story story;
  Engine engine;
  CHECK_THROWS_WITH(engine.run(workflow_of(wrapped(story.step("A", story.blocks_until("release"))).with_timeout(10ms))),
                    has("timed out after 10 ms"));
  story.log("release");
}

TEST_CASE_METHOD(Stage, "a retry, a compensation and a finally_ wait for an attempt that timed out further in") {
  Fragment slow = wrapped(step("Slow", defers()).with_timeout(1s));
  const int which = GENERATE(0, 1, 2);
  if (which == 0) start(slow.with_retry({.retries = 1, .delay = 0s}));
  if (which == 1) start(steps().then("Before", nothing).with_compensation(step("Next")).then(slow));
  if (which == 2) start(steps().try_(slow).catch_(steps()).finally_(step("Next")));
  clock->advance(5s);
  CHECK(trace() == "Slow");
  take("Slow").complete();
  settle();
  CHECK(trace() == (which == 0 ? "Slow Slow" : "Slow Next"));
  if (which == 0) take("Slow").complete();
}

TEST_CASE_METHOD(Stage, "retrying a block never repeats unasked what is at_most_once or past a point of no return") {
  const Retry once{.retries = 1, .delay = 0s};
  const int which = GENERATE(0, 1, 2);
  Instance instance;
  if (which == 0) instance = start(wrapped(step("Pay").wait_for(go)).at_most_once().with_timeout(1s).with_retry(once));
  if (which == 1) instance = start(wrapped(step("Pay").at_most_once().wait_for(go).with_timeout(1s)).with_retry(once));
  if (which == 2)
    instance =
        start(wrapped(steps().point_of_no_return().then(step("Pay")).wait_for(go)).with_timeout(1s).with_retry(once));
  clock->advance(1h);
  CHECK(instance.status() == Status::incident);
  CHECK(trace() == "Pay");
}

TEST_CASE_METHOD(Stage, "nothing before a point of no return is undone, whatever block it is in") {
  const Instance instance = start(steps()
                                      .parallel()
                                      .branch(undoable("A").wait_for(go))
                                      .with_timeout(1h)
                                      .branch(steps().sleep_for(1s).then(step("B")).point_of_no_return())
                                      .with_compensation(step("Wrong"))
                                      .join());
  clock->advance(1s);
  instance.cancel();
  CHECK(instance.wait().status() == Status::cancelled);
  CHECK(trace() == "A B");
}

TEST_CASE_METHOD(Stage, "a child that is a compensation knows what it undoes, and why") {
  std::string key;
  const auto undo = [&](Context& ctx) { log(ctx.error().step + (ctx.compensated_key() == key ? " right" : " wrong")); };
  finish(steps()
             .then("A", [&](Context& ctx) { key = ctx.idempotency_key(); })
             .with_compensation(steps().child(workflow_of(steps().then("U", undo), "undo")))
             .then(throwing("B")));
  CHECK(trace() == "B B right");
}

}  // namespace test
