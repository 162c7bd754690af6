#include "support/story.hpp"

namespace test {

TEST_CASE("one branch throws: the others are asked to stop, and the engine goes on") {
  Story story;
  const auto until_stopped = [&](Context& ctx) {
    block_until_stopped(ctx);
    story.log("stopped");
  };
  const auto throws_late = [&](Context&) {
    story.await("B");
    story.await("C");
    throw std::runtime_error{"boom"};
  };
  Engine engine{{.threads = 4}};
  const Workflow workflow = workflow_of(steps()
                                            .parallel()
                                            .branch(story.step("A", throws_late))
                                            .branch(story.step("B", until_stopped))
                                            .branch(story.step("C", until_stopped))
                                            .join()
                                            .then(story.step("Z")));
  const Result result = engine.start(workflow).wait();
  CHECK(result.status() == Status::failed);
  CHECK(result.error().step == "A");
  CHECK(result.error().message == "boom");
  CHECK(story.count("stopped") == 2);
  CHECK(story.count("Z") == 0);
  CHECK(engine.run(workflow_of(story.step("Next"))).status() == Status::completed);
}

TEST_CASE_METHOD(Stage, "run throws InstanceFailed, which says where and why") {
  CHECK_THROWS_WITH(engine.run(workflow_of(throwing("A"))), has("of \"test\" failed at step \"A\": boom"));
  try {
    engine.run(
        workflow_of(step("A", [](Context& ctx) { ctx.attempt() == 1 ? throw std::runtime_error{"down"} : void(); })
                        .incident_on_failure(),
                    "stalling"));
    FAIL("it completed");
  } catch (const InstanceFailed& failed) {
    CHECK(failed.status() == Status::incident);
    failed.instance().retry();
    CHECK(failed.instance().wait().status() == Status::completed);
  }
}

TEST_CASE_METHOD(Stage, "completed steps are undone in reverse, and the one that threw is not") {
  const Workflow saga = SagaBuilder{"trip"}
                            .activity(undoable("A"))
                            .activity(step("B"))
                            .with_compensation(step("UB1").sleep_for(5s).then(step("UB2")))
                            .activity(throwing("C"))
                            .with_compensation(step("undo-C"))
                            .on_complete(step("Done"))
                            .build();
  const Instance instance = engine.start(saga);
  settle();
  CHECK(trace() == "A B C UB1");
  clock->advance(5s);
  CHECK(trace() == "A B C UB1 UB2 undo-A");
  CHECK(instance.wait().error().step == "C");
}

TEST_CASE_METHOD(Stage, "compensation follows the order of completion across branches and blocks, one at a time") {
  const auto held = [&](const std::string& name) -> Fragment {
    return step(name, defers()).with_compensation(step("undo-" + name, defers()));
  };
  const Instance instance = start(
      steps().parallel().branch(held("A").then(held("C")).wait_for(go)).with_timeout(1h).branch(held("B")).join());
  for (const char* name : {"A", "B", "C"}) {
    take(name).complete();
    settle();
  }
  instance.cancel();
  int undone = 0;
  for (const char* name : {"undo-C", "undo-B", "undo-A"}) {
    settle();
    CHECK(count("undo-A") + count("undo-B") + count("undo-C") == ++undone);
    take(name).complete();
  }
  CHECK(instance.wait().status() == Status::cancelled);
}

TEST_CASE_METHOD(Stage, "a compensation reads the variables as its step left them, and its writes count") {
  std::string key;
  const auto undo_first = [&](Context& ctx) {
    log("x=" + std::to_string(ctx.get(x)) + (ctx.find(y) == nullptr ? "" : " and y") + " " + ctx.error().step);
    ctx.set(x, -1);
    ctx.set(text, ctx.compensated_key() == key && ctx.idempotency_key() != key ? "keys are right" : "keys are wrong");
  };
  const auto first = [&](Context& ctx) {
    key = ctx.idempotency_key();
    ctx.set(x, 1);
  };
  const auto undo_second = [&](Context& ctx) { log("x=" + std::to_string(ctx.get(x))); };
  const Result result = finish(steps()
                                   .then("A", first)
                                   .with_compensation(steps().then("U1", undo_first).then("U2", undo_second))
                                   .then("B", sets(x, 2))
                                   .then("C", sets(y, 3))
                                   .then(throwing("D")));
  CHECK(trace() == "D x=1 D x=-1");
  CHECK(result.get(x) == -1);
  CHECK(result.get(y) == 3);
  CHECK(result.get(text) == "keys are right");
}

TEST_CASE_METHOD(Stage, "running steps are awaited before anything is undone") {
  const bool succeeds = GENERATE(true, false);
  const auto undo = [&](Context& ctx) { log(std::to_string(ctx.get(x))); };
  const Instance instance =
      start(undoable("A").then(step("B", defers()).with_compensation("undo-B", undo)).then(step("Z")));
  const Deferred b = take("B");
  instance.cancel();
  settle();
  CHECK(b.stop_token().stop_requested());
  CHECK(trace() == "A B");
  b.set(x, 7);
  succeeds ? b.complete() : b.fail("stopped");
  CHECK(instance.wait().status() == Status::cancelled);
  CHECK(trace() == (succeeds ? "A B 7 undo-A" : "A B undo-A"));
}

TEST_CASE_METHOD(Stage, "a step that returned but could not commit is undone, and its compensation sees what it set") {
  const auto undo = [&](Context& ctx) { log("undo " + std::to_string(ctx.get(y))); };
  const auto uncommittable = [](Context& ctx) {
    ctx.set(y, 5);
    ctx.update(x, add_one);
  };
  const Result result = finish(step("A", uncommittable).with_compensation("U", undo));
  CHECK(trace() == "A undo 5");
  CHECK(result.find(y) == nullptr);
}

TEST_CASE_METHOD(Stage, "a compensation that fails for good is an incident, and retry goes on from it") {
  const auto flaky = [](Context& ctx) { ctx.attempt() < 3 ? throw std::runtime_error{"bank is down"} : void(); };
  const Instance instance = start(undoable("A")
                                      .then(step("B"))
                                      .with_compensation(step("U", flaky).with_retry({.retries = 1, .delay = 0s}))
                                      .then(throwing("C")));
  const Result stuck = instance.wait();
  CHECK(stuck.status() == Status::incident);
  CHECK(stuck.error().step == "U");
  instance.cancel();
  instance.retry();
  CHECK(instance.wait().error().step == "C");
  CHECK(trace() == "A B C U U U undo-A");
  CHECK_THROWS_WITH(instance.retry(), has("it has no incident, and is failed"));
}

TEST_CASE_METHOD(Stage, "terminate awaits running steps but undoes nothing; a second time it does not wait") {
  const Instance instance = start(steps().try_(undoable("A").then(step("B", defers()))).finally_(step("Finally")));
  const Deferred b = take("B");
  instance.terminate();
  CHECK(b.stop_token().stop_requested());
  CHECK(instance.status() == Status::running);
  GENERATE(true, false) ? b.complete() : instance.terminate();
  CHECK(instance.wait().status() == Status::terminated);
  CHECK(trace() == "A B");
}

TEST_CASE_METHOD(Stage, "cancelling drops timers and waits, and touches no other instance") {
  const Fragment waits =
      steps().parallel().branch(steps().sleep_for(1h).then(step("Late"))).branch(steps().wait_for(go)).join();
  const Instance cancelled = start(waits);
  const Instance other = start(waits);
  cancelled.cancel();
  CHECK(cancelled.status() == Status::cancelled);
  const std::size_t facts = cancelled.history().size();
  clock->advance(2h);
  cancelled.cancel();
  CHECK(cancelled.history().size() == facts);
  CHECK(trace() == "Late");
  CHECK(other.status() == Status::waiting);
}

TEST_CASE_METHOD(Stage, "past the point of no return nothing earlier is undone, and a failure is an incident") {
  const auto flaky = [](Context& ctx) { ctx.attempt() == 1 ? throw Failure{"bounced"} : void(); };
  const Instance instance = start(undoable("A")
                                      .point_of_no_return()
                                      .try_(throwing("Handled"))
                                      .catch_(step("Handler"))
                                      .then(undoable("B"))
                                      .then(step("C", flaky)));
  CHECK(instance.wait().error().step == "C");
  CHECK(instance.status() == Status::incident);
  const bool retries = GENERATE(true, false);
  retries ? instance.retry() : instance.cancel();
  CHECK(instance.wait().status() == (retries ? Status::completed : Status::cancelled));
  CHECK(trace() == (retries ? "A Handled Handler B C C" : "A Handled Handler B C undo-B"));
}

TEST_CASE_METHOD(Stage, "an incident in one branch leaves the others going") {
  const Instance instance = start(steps()
                                      .parallel()
                                      .branch(throwing("A").incident_on_failure())
                                      .branch(steps().sleep_for(1s).then(step("B")))
                                      .join());
  clock->advance(1s);
  CHECK(instance.status() == Status::incident);
  CHECK(trace() == "A B");
}

TEST_CASE_METHOD(Stage, "catch_ takes a failure by type or code once the block is undone") {
  const auto handler = [&](const std::string& name) {
    return steps().then(name, [this, name](Context& ctx) { log(name + ":" + ctx.error().step); });
  };
  const auto outcome = [&](auto exception) {
    const Fragment body = undoable("A").then(
        "B", [exception](Context&) { throw exception; });  // NOLINT(*-exception-baseclass, *-throw-by-value-*)
    const std::string before = trace();
    finish(undoable("Outer")
               .try_(body)
               .catch_("declined", handler("Code"))
               .catch_<std::logic_error>(handler("Type"))
               .catch_<int>(handler("Int"))
               .finally_(step("F"))
               .then(step("Z")));
    return trace().substr(before.empty() ? 0 : before.size() + 1);
  };
  CHECK(outcome(Failure{"declined"}) == "Outer A undo-A Code:B F Z");
  CHECK(outcome(std::out_of_range{"derived"}) == "Outer A undo-A Type:B F Z");
  CHECK(outcome(3) == "Outer A undo-A Int:B F Z");
  CHECK(outcome(Failure{"other"}) == "Outer A undo-A F undo-Outer");
}

TEST_CASE_METHOD(Stage, "a failure that no inner block takes stops all that it dooms at once") {
  const Fragment guarded =
      steps().try_(undoable("A").then(step("Fails", defers()))).catch_<TimedOut>(step("Wrong")).finally_(step("F"));
  const Instance instance = start(steps()
                                      .parallel()
                                      .branch(guarded)
                                      .branch(steps().wait_for(go).then(undoable("B")).then(step("Held", defers())))
                                      .join());
  instance.signal(go);
  const Deferred held = take("Held");
  take("Fails").fail("boom");
  settle();
  CHECK(held.stop_token().stop_requested());
  held.fail("stopped");
  CHECK(instance.wait().error().step == "Fails");
  CHECK(trace() == "A Fails B Held undo-B undo-A F");
}

TEST_CASE_METHOD(Stage, "a failure in a handler goes outward") {
  const Result result =
      finish(steps().try_(steps().try_(throwing("A")).catch_(throwing("B"))).catch_<TimedOut>(step("Wrong")));
  CHECK(result.error().step == "B");
  CHECK(trace() == "A B");
}

TEST_CASE_METHOD(Stage, "finally_ runs on cancellation, between the compensations, and is not interrupted") {
  const Instance instance =
      start(undoable("A").try_(undoable("B").wait_for(go)).finally_(step("F1").sleep_for(1s).then(step("F2"))));
  const bool cancels_first = GENERATE(true, false);
  if (!cancels_first) instance.signal(go);
  settle();
  instance.cancel();
  clock->advance(1s);
  CHECK(instance.status() == Status::cancelled);
  CHECK(trace() == (cancels_first ? "A B undo-B F1 F2 undo-A" : "A B F1 F2 undo-B undo-A"));
}

TEST_CASE_METHOD(Stage, "a failing finally_ fails its block, but does not hide an earlier failure") {
  CHECK(finish(steps().try_(undoable("A")).finally_(throwing("F"))).error().step == "F");
  CHECK(trace() == "A F undo-A");
  CHECK(finish(steps().try_(throwing("A")).finally_(throwing("F"))).error().step == "A");
}

TEST_CASE_METHOD(Stage, "a block's compensation replaces those inside it once it has completed") {
  const auto block = [&](const Fragment& last) -> Fragment {
    return steps().then(undoable("A").then(last)).with_compensation(step("undo-block")).then(throwing("Z"));
  };
  finish(block(step("B")));
  finish(block(throwing("B")));
  CHECK(trace() == "A B Z undo-block A B undo-A");
}

TEST_CASE_METHOD(Stage, "a losing branch is cancelled and undone before the winner goes on") {
  const Instance instance = start(steps()
                                      .parallel()
                                      .branch(undoable("Loser").sleep_for(9s).then(step("Never")))
                                      .branch(steps().sleep_for(3s).then(undoable("Winner")))
                                      .join_any()
                                      .then(step("Z")));
  clock->advance(1min);
  CHECK(instance.status() == Status::completed);
  CHECK(trace() == "Loser Winner undo-Loser Z");
}

}  // namespace test
