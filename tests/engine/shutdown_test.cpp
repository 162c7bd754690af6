#include <atomic>
#include <future>
#include <thread>

#include "support/story.hpp"

namespace test {

TEST_CASE("destroying an engine finishes all that can run by itself") {
  std::atomic<int> completed = 0;
  {
    Engine engine;
    const Workflow inner = workflow_of(steps().then("Inner", nothing));
    const Workflow workflow = workflow_of(steps().then("A", [&](Context&) { engine.run(inner); }).child(inner));
    for (int i = 0; i < 2000; ++i)
      engine.submit(workflow, {},
                    [&](const Result& result) { completed += static_cast<int>(result.status() == Status::completed); });
  }
  CHECK(completed == 2000);
}

TEST_CASE("stopping cancels and undoes what waits, and tells each waiter") {
  Story story;
  auto engine = std::make_unique<Engine>();
  const Workflow waits = workflow_of(story.undoable("A").wait_for(go));
  const Instance instance = engine->start(waits);
  engine->submit(workflow_of(steps().sleep_for(1h)), {},
                 [&](const Result& result) { story.log(std::string{to_string(result.status())}); });
  auto waiter = std::async(std::launch::async, [&] { return instance.wait(); });
  auto runner = std::async(std::launch::async, [&, pointer = engine.get()] { return pointer->run(waits); });
  story.await("A", 2);
  engine.reset();
  CHECK_THROWS_AS(waiter.get(), EngineStopped);
  CHECK_THROWS_AS(runner.get(), EngineStopped);
  CHECK(story.count("undo-A") == 2);
  CHECK(story.count("cancelled") == 1);
  CHECK(instance.status() == Status::cancelled);
  CHECK_THROWS_AS(instance.signal(go), InstanceEnded);
}

TEST_CASE("past the grace period a running step is asked to stop, and is undone if it succeeds") {
  Story story;
  Engine engine;
  engine.start(workflow_of(story.undoable("A", block_until_stopped).then(story.step("Z"))));
  story.await("A");
  engine.stop(0s);
  CHECK(story.trace() == "A undo-A");
}

TEST_CASE("a stopped engine starts nothing, and its handles stay good") {
  Engine engine;
  const Workflow workflow = workflow_of(steps().then("A", sets(x, 1)));
  const Instance ended = engine.start(workflow, {}, Key{"k"});
  engine.stop();
  engine.stop();
  CHECK_THROWS_AS(engine.run(workflow), EngineStopped);
  CHECK_THROWS_AS(engine.start(workflow), EngineStopped);
  CHECK_THROWS_AS(engine.submit(workflow), EngineStopped);
  CHECK(ended.wait().get(x) == 1);
  CHECK(engine.stats().threads == 0);
  engine.wait_idle();
}

TEST_CASE("what will not be cancelled is terminated, and a late answer is harmless") {
  Story story;
  Instance unanswered;
  Instance endless;
  {
    Engine engine{{.grace = 0s}};
    unanswered = engine.start(workflow_of(steps().child(workflow_of(story.step("A", story.defers()), "child"))));
    endless = engine.start(
        workflow_of(steps().try_(steps().wait_for(go)).finally_(steps().while_(always).do_("Spin", nothing))));
    story.await("A");
  }
  CHECK(unanswered.status() == Status::terminated);
  CHECK(endless.status() == Status::terminated);
  CHECK_NOTHROW(story.take("A").complete());
}

TEST_CASE("a caller that submit holds back is told when the engine stops") {
  Story story;
  Engine engine{{.max_active = 1}};
  const Workflow workflow = workflow_of(story.step("A", story.blocks_until("told")));
  engine.submit(workflow);
  const std::jthread held_back{[&] {
    try {
      engine.submit(workflow);
    } catch (const EngineStopped&) {
      story.log("told");
    }
  }};
  story.await("A");
  engine.stop();
  CHECK(story.trace() == "A told");
}

TEST_CASE("a compensation that must be retried still runs during a shutdown") {
  Story story;
  const auto flaky = [](Context& ctx) { ctx.attempt() == 1 ? throw std::runtime_error{"busy"} : void(); };
  Engine{}.start(workflow_of(story.undoable("A")
                                 .then("B", nothing)
                                 .with_compensation(story.step("U", flaky).with_retry({.delay = 20ms}))
                                 .wait_for(go)));
  CHECK(story.trace() == "A U U undo-A");
}

TEST_CASE("a compensation that runs until it is asked to stop does not hold a shutdown up for ever") {
  Story story;
  Engine engine;
  const Instance instance = engine.start(workflow_of(
      steps().then("A", nothing).with_compensation(story.step("U", block_until_stopped)).then(story.throwing("B"))));
  story.await("U");
  engine.stop(0s);
  CHECK(has_ended(instance.status()));
}

TEST_CASE("wait_idle returns once the engine has stopped, though a deferred step was never answered") {
  Story story;
  Engine engine;
  engine.start(workflow_of(story.step("A", story.defers())));
  auto idle = std::async(std::launch::async, [&] { engine.wait_idle(); });
  engine.stop(0s);
  CHECK_NOTHROW(idle.get());
}

TEST_CASE("an engine is freed even if a kept instance holds a handle on it") {
  const auto observer = std::make_shared<Observer>();
  {
    Story story;
    Engine engine{{.observers = {observer}}};
    const auto runs_failing = [&](Context&) { engine.run(workflow_of(story.throwing("Inner"))); };
    CHECK(engine.start(workflow_of(steps().then("Outer", runs_failing)), Key{"k"}).wait().status() == Status::failed);
  }
  CHECK(observer.use_count() == 1);
}

}  // namespace test
