#include <thread>

#include "support/story.hpp"

namespace test {

TEST_CASE_METHOD(Stage, "backoff over many attempts is capped and never overflows") {
  const TimePoint began = clock->now();
  std::vector<TimePoint> times;
  const auto fails = [&](Context& ctx) {
    times.push_back(ctx.now());
    throw std::runtime_error{"down"};
  };
  const Instance instance = start(
      steps().then("A", fails).with_retry({.retries = 199, .delay = 1s, .factor = 2, .max_delay = 60s, .jitter = 0}));
  clock->advance(11'642s);
  CHECK(instance.status() == Status::waiting);
  clock->advance(1s);
  CHECK(instance.status() == Status::failed);
  CHECK(instance.history().back().time - began == 11'643s);
  REQUIRE(times.size() == 200);
  for (std::size_t i = 1; i < times.size(); ++i) CHECK(times[i] - times[i - 1] == (i <= 6 ? 1s * (1 << (i - 1)) : 60s));
}

TEST_CASE_METHOD(Stage, "with_retry(3) is three more attempts, and a Failure gets none") {
  const Instance technical = start(throwing("A").with_retry(3));
  const Instance business = start(step("B", [](Context&) { throw Failure{"declined"}; }).with_retry(3));
  clock->advance(1h);
  CHECK(count("A") == 4);
  CHECK(count("B") == 1);
  CHECK(technical.status() == Status::failed);
}

TEST_CASE_METHOD(Stage, "jitter shortens each delay by up to its fraction") {
  const Instance instance =
      start(throwing("A").with_retry({.retries = 50, .delay = 10min, .factor = 1, .jitter = 0.25}));
  clock->advance(24h);
  std::set<Duration> delays;
  std::optional<TimePoint> last;
  for (const Fact& fact : instance.history()) {
    if (fact.kind == FactKind::step_started && last) delays.insert(fact.time - *last);
    if (fact.kind == FactKind::step_started) last = fact.time;
  }
  CHECK(delays.size() > 40);
  CHECK(*delays.begin() >= 450s);
  CHECK(*delays.rbegin() <= 600s);
}

TEST_CASE_METHOD(Stage, "retrying a block undoes it first") {
  const Instance instance =
      start(steps().then(undoable("A").then(throwing("B"))).with_retry({.retries = 1, .delay = 1s}));
  CHECK(trace() == "A B undo-A");
  clock->advance(1s);
  CHECK(trace() == "A B undo-A A B undo-A");
  CHECK(instance.status() == Status::failed);
}

TEST_CASE_METHOD(Stage, "a timeout fails the step at once, and its late result is dropped") {
  const Instance instance =
      start(steps().try_(step("A", defers()).with_timeout(5s)).catch_<TimedOut>(step("Handler")).wait_for(go));
  const Deferred a = take("A");
  clock->advance(5s - 1ns);
  CHECK_FALSE(a.stop_token().stop_requested());
  clock->advance(1ns);
  CHECK(a.stop_token().stop_requested());
  CHECK(trace() == "A Handler");
  a.set(x, 1);
  a.complete();
  instance.signal(go);
  CHECK(instance.wait().find(x) == nullptr);
}

TEST_CASE("run returns on a timeout while the activity still blocks") {
  Story story;
  Engine engine{{.threads = 1, .max_threads = 1}};
  CHECK_THROWS_WITH(engine.run(workflow_of(story.step("A", story.blocks_until("release")).with_timeout(10ms))),
                    has("step \"A\" timed out after 10 ms"));
  story.log("release");
}

TEST_CASE_METHOD(Stage, "two attempts never overlap, each has the whole timeout, and the step is undone once") {
  const Instance instance = start(step("A", defers())
                                      .with_timeout(5s)
                                      .with_retry({.retries = 1, .delay = 0s})
                                      .with_compensation(step("undo-A"))
                                      .then(throwing("Z")));
  clock->advance(9s);
  CHECK(trace() == "A");
  take("A").complete();
  clock->advance(4s);
  CHECK(trace() == "A A");
  const bool succeeds = GENERATE(true, false);
  succeeds ? take("A").complete() : take("A").fail("refused");
  CHECK(instance.wait().status() == Status::failed);
  CHECK(trace() == (succeeds ? "A A Z undo-A" : "A A undo-A"));
}

TEST_CASE_METHOD(Stage, "undoing waits for an attempt that timed out, and past the grace period that is an incident") {
  const Instance instance =
      start(undoable("Before").then(step("A", defers()).with_timeout(5s).with_compensation(step("undo-A"))));
  clock->advance(14s);
  CHECK(trace() == "Before A");
  if (GENERATE(true, false)) {
    clock->advance(1s);
    CHECK_THAT(instance.wait().error().message, has("\"A\" timed out and has not returned"));
    instance.retry();
    CHECK(instance.status() == Status::waiting);
  }
  take("A").complete();
  CHECK(instance.wait().status() == Status::failed);
  CHECK(trace() == "Before A undo-A undo-Before");
}

TEST_CASE_METHOD(Stage, "a retry that waits past the grace period is an incident") {
  const Instance instance = start(step("A", defers()).with_timeout(5s).with_retry({.retries = 1, .delay = 0s}));
  clock->advance(15s);
  CHECK(instance.status() == Status::incident);
  take("A").complete();
  instance.retry();
  take("A").complete();
  CHECK(instance.wait().status() == Status::completed);
}

TEST_CASE_METHOD(Stage, "at_most_once makes an unknown outcome an incident, and still retries a known one") {
  const Instance instance =
      start(steps().then(step("A", defers()).with_timeout(5s).with_retry({.delay = 0s})).at_most_once());
  take("A").fail("refused");
  clock->advance(5s);
  take("A").complete();
  clock->advance(1h);
  CHECK(instance.status() == Status::incident);
  CHECK(trace() == "A A");
}

TEST_CASE_METHOD(Stage, "a wait or a block can time out") {
  const Instance wait = start(steps().wait_for(go).with_timeout(1h));
  const Instance block = start(steps().then("Checkout", undoable("A").sleep_for(2h)).with_timeout(1h));
  const Instance in_time =
      start(steps().then(steps().sleep_for(1min)).with_timeout(1h).sleep_for(std::chrono::hours::max()));
  clock->advance(1h);
  CHECK(wait.wait().error().message == "\"wait_for(go)\" timed out after 1 h");
  CHECK(block.wait().error().step == "Checkout");
  CHECK(trace() == "A undo-A");
  CHECK(in_time.status() == Status::waiting);
}

TEST_CASE_METHOD(Stage, "sleeps follow UTC and timeouts do not, and a jump back repeats nothing") {
  const Instance sleeper = start(steps().sleep_for(1h).then(step("Woke")).wait_for(go));
  const Instance timed = start(step("A", defers()).with_timeout(1min));
  clock->jump(1h);
  CHECK(count("Woke") == 1);
  CHECK(timed.status() == Status::running);
  clock->jump(-5h);
  clock->advance(1min);
  CHECK(timed.status() == Status::failed);
  clock->advance(10h);
  CHECK(count("Woke") == 1);
  take("A").complete();
}

TEST_CASE_METHOD(Stage, "the manual clock times out an activity that blocks") {
  const Instance instance = start(step("A", block_until_stopped).with_timeout(1h));
  clock->advance(1h);
  CHECK(instance.status() == Status::failed);
}

TEST_CASE_METHOD(Stage, "many timers fire in order, whichever are stopped") {
  std::vector<Instance> instances;
  for (int i = 0; i < 300; ++i) instances.push_back(start(steps().sleep_for(1s * (1 + (i * 37 % 300)))));
  const TimePoint began = clock->now();
  for (std::size_t i = 0; i < instances.size(); i += 3) instances[i].cancel();
  clock->advance(300s);
  for (std::size_t i = 0; i < instances.size(); ++i)
    REQUIRE(instances[i].history().back().time - began == 1s * (i % 3 == 0 ? 0 : 1 + (static_cast<int>(i) * 37 % 300)));
}

}  // namespace test
