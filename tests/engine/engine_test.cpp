#include <atomic>
#include <thread>

#include "support/story.hpp"

namespace test {

TEST_CASE_METHOD(Stage, "one key gives one instance to many callers, across versions") {
  const Workflow workflow = workflow_of(step("A", blocks_until("release")));
  std::vector<Instance> instances(16);
  {
    std::vector<std::jthread> callers;
    for (Instance& instance : instances)
      callers.emplace_back([&] { instance = engine.start(workflow, {}, Key{"order-1"}); });
  }
  log("release");
  CHECK(std::ranges::count_if(instances, &Instance::was_new) == 1);
  CHECK(std::ranges::count(instances, instances.front().id(), &Instance::id) == 16);
  instances.front().wait();
  CHECK(engine.start(WorkflowBuilder{"test"}.version(2).build(), {}, Key{"order-1"}).id() == instances.front().id());
  CHECK(engine.start(WorkflowBuilder{"other"}.build(), {}, Key{"order-1"}).was_new());
  CHECK(engine.find(workflow, Key{"order-1"}).has_value());
  CHECK_FALSE(engine.find("test", Key{"order-2"}).has_value());
  CHECK_THROWS_AS(engine.start(workflow, {}, Key{""}), UsageError);
  CHECK(count("A") == 1);
}

TEST_CASE_METHOD(Stage, "submit calls on_end once for each call, also for a key in use") {
  const Workflow workflow =
      workflow_of(step("A", [](Context& ctx) { ctx.get(x) < 0 ? throw std::runtime_error{"negative"} : void(); }));
  const auto on_end = [&](const Result& result) {
    log(std::string{to_string(result.status())} + std::to_string(result.get(x)));
  };
  engine.submit(workflow, {x = -1}, on_end);
  engine.submit(workflow, {x = 1}, Key{"k"}, on_end);
  engine.submit(workflow, {x = 2}, on_end, Key{"k"});
  engine.wait_idle();
  CHECK(count("failed-1") == 1);
  CHECK(count("completed1") == 2);
  CHECK(count("A") == 2);
}

TEST_CASE_METHOD(Stage, "list pages through instances by workflow and status") {
  const Workflow waits = workflow_of(steps().wait_for(go), "waits");
  for (int i = 0; i < 25; ++i) engine.submit(waits);
  engine.submit(workflow_of(throwing("A").incident_on_failure()));
  engine.wait_idle();
  CHECK(engine.list({.status = Status::incident}).size() == 1);
  std::set<InstanceId> seen;
  Filter filter{.workflow = "waits", .limit = 10};
  for (const std::size_t size : {10U, 10U, 5U, 0U}) {
    const std::vector<Instance> page = engine.list(filter);
    CHECK(page.size() == size);
    for (const Instance& instance : page) seen.insert(filter.after.emplace(instance.id()));
  }
  CHECK(seen.size() == 25);
}

TEST_CASE_METHOD(Stage, "wait_for gives up in real time") {
  const Instance instance = start(steps().wait_for(go));
  CHECK_FALSE(instance.wait_for(1ms).has_value());
  instance.signal(go);
  CHECK(instance.wait_for(0s).has_value());
  CHECK_THROWS_AS(Instance{}.wait(), UsageError);
}

TEST_CASE_METHOD(Stage, "history tells what happened, in order") {
  const Instance instance = start(undoable("A").then(throwing("B").with_retry({.retries = 1, .delay = 0s})));
  std::string told;
  for (const Fact& fact : instance.history())
    told += detail::concat(
        {to_string(fact.kind), "(", fact.step, ",", std::to_string(fact.attempt), ",", fact.detail, ") "});
  CHECK(told ==
        "instance_started(,0,) step_started(A,1,) step_completed(A,1,) step_started(B,1,) step_failed(B,1,boom) "
        "retry_scheduled(B,1,) "
        "step_started(B,2,) step_failed(B,2,boom) compensation_started(A,0,) step_started(undo-A,1,) "
        "step_completed(undo-A,1,) instance_ended(,0,failed) ");
  CHECK_THROWS_WITH(Engine{}.start(workflow_of(steps())).history(), has(".history = true"));
}

TEST_CASE("what a callback or an observer throws is reported and harms nothing") {
  struct Throws : Observer, Story {
    void on_fact(const Fact& fact) override {
      fact.kind == FactKind::step_completed ? throw 1 : void();
    }  // NOLINT(*-exception-baseclass)
    void on_callback_error(const Error& error) override { log(error.step); }
  };
  const auto observer = std::make_shared<Throws>();
  Engine engine{{.observers = {observer}}};
  engine.submit(workflow_of(observer->step("A")), {}, [](const Result&) { throw std::runtime_error{"careless"}; });
  engine.wait_idle();
  CHECK(observer->trace() == "A an observer on_end");
  CHECK(engine.stats().callback_errors == 2);
}

TEST_CASE_METHOD(Stage, "a wait that could only deadlock is an error") {
  const Workflow empty = workflow_of(steps());
  CHECK_THAT(finish(step("A", [&](Context&) { engine.wait_idle(); })).error().message,
             has("cannot be called from one"));
  CHECK_THAT(finish(step("A", [&](Context&) { engine.stop(); })).error().message, has("cannot be called from one"));
  CHECK_THAT(finish(step("A", [&](Context&) { engine.list().front().wait(); })).error().message,
             has("its own instance"));
  CHECK_THAT(
      finish(
          steps().if_([&](const Variables&) { return engine.run(empty).status() == Status::completed; }).do_(steps()))
          .error()
          .message,
      has("from a condition"));
}

TEST_CASE_METHOD(Stage, "an activity or a condition may command its own instance") {
  const auto cancels = [&](const auto&) {
    engine.list().front().cancel();
    return true;
  };
  CHECK(finish(undoable("A", cancels).then(step("Z"))).status() == Status::cancelled);
  CHECK(finish(steps().if_(cancels).do_(steps().wait_for(go))).status() == Status::cancelled);
  CHECK(trace() == "A undo-A");
}

TEST_CASE("settings that cannot work are refused") {
  CHECK_THROWS_AS((Engine{{.max_active = 0}}), UsageError);
  CHECK_THROWS_AS((Engine{{.lanes = {.compute = {.least = 3, .most = 2}}}}), UsageError);
  CHECK_THROWS_AS((Engine{{.grace = -1s}}), UsageError);
}

TEST_CASE("a chain of commands from an observer costs no stack") {
  struct Dominoes : Observer {
    void on_fact(const Fact& fact) override {
      if (fact.kind == FactKind::instance_ended && ++fallen < standing.size()) standing[fallen].signal(go);
    }
    std::vector<Instance> standing;
    std::atomic<std::size_t> fallen = 0;
  };
  const auto dominoes = std::make_shared<Dominoes>();
  Engine engine{{.observers = {dominoes}}};
  const Workflow waits = workflow_of(steps().wait_for(go));
  for (int i = 0; i < 20'000; ++i) dominoes->standing.push_back(engine.start(waits));
  dominoes->standing.front().signal(go);
  engine.wait_idle();
  CHECK(dominoes->fallen == 20'000);
  dominoes->standing.clear();
}

}  // namespace test
