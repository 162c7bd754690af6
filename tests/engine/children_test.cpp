#include <atomic>

#include "support/story.hpp"

namespace test {

TEST_CASE_METHOD(Stage, "a child starts with a copy of the variables and gives back its outputs alone") {
  const Workflow child = workflow_of(step("Child",
                                          [](Context& ctx) {
                                            ctx.set(x, ctx.get(x) + 1);
                                            ctx.set(text, "private");
                                          }),
                                     "child");
  const Result result = finish(steps().child(child).output(x, y).then(step("Z")), {x = 1});
  CHECK(result.get(x) == 1);
  CHECK(result.get(y) == 2);
  CHECK(result.find(text) == nullptr);
}

TEST_CASE("a child by name is the newest version that the engine has") {
  const auto version = [](int number) {
    return WorkflowBuilder{"child"}.version(number).then("A", sets(x, number)).build();
  };
  Engine engine{{.workflows = {version(2), version(1)}}};
  CHECK(engine.run(workflow_of(steps().child("child").output(x))).get(x) == 2);
  CHECK_THROWS_WITH(engine.run(workflow_of(steps().child("missing"))), has("no workflow is named \"missing\""));
  CHECK_THROWS_AS((Engine{{.workflows = {version(1), version(1)}}}), DefinitionError);
}

TEST_CASE_METHOD(Stage, "a child's failure is its call's, to retry or catch") {
  const Workflow child = workflow_of(undoable("A").then(throwing("B")), "child");
  finish(steps()
             .try_(steps().child(child).with_retry({.retries = 1, .delay = 0s}))
             .catch_<std::runtime_error>(step("Handler")));
  CHECK(trace() == "A B undo-A A B undo-A Handler");
}

TEST_CASE_METHOD(Stage, "a child is cancelled and awaited before its parent is undone, and terminated with it") {
  const Instance parent = start(undoable("A").child(workflow_of(undoable("B").wait_for(go), "child")).with_timeout(1h));
  const int how = GENERATE(0, 1, 2);
  if (how == 0) parent.cancel();
  if (how == 1) clock->advance(1h);
  if (how == 2) parent.terminate();
  parent.wait();
  CHECK(trace() == (how == 2 ? "A B" : "A B undo-B undo-A"));
  CHECK(std::ranges::all_of(engine.list(), has_ended, &Instance::status));
  CHECK(engine.list().empty() == (store_for_stage() == nullptr));
}

TEST_CASE_METHOD(Stage, "a child's incident shows on its parent, whose retry reaches it") {
  const auto flaky = [](Context& ctx) { ctx.attempt() < 3 ? throw std::runtime_error{"down"} : void(); };
  const Workflow inner = workflow_of(step("A", flaky).incident_on_failure(), "inner");
  const Instance parent = start(steps().child(workflow_of(steps().child(inner), "middle")));
  for (int i = 0; i < 2; ++i) {
    CHECK(parent.wait().error().step == "A");
    parent.retry();
  }
  CHECK(parent.wait().status() == Status::completed);
}

TEST_CASE("depth costs no stack: 10,000 nested children are cancelled from the root") {
  struct Ends : Observer {
    void on_fact(const Fact& fact) override {
      cancelled += static_cast<int>(fact.kind == FactKind::instance_ended && fact.detail == "cancelled");
    }
    std::atomic<int> cancelled = 0;
  };
  const auto ends = std::make_shared<Ends>();
  Story story;
  const Workflow nest = WorkflowBuilder{"nest"}
                            .then("Deeper", [](Context& ctx) { ctx.update(x, add_one); })
                            .if_([](const Variables& vars) { return vars.get(x) < 10'000; })
                            .do_(steps().child("nest"))
                            .else_(steps().wait_for(go))
                            .then(story.step("After"))
                            .build();
  Engine engine{{.observers = {ends}}};
  const Instance root = engine.start(nest, {x = 0});
  engine.wait_idle();
  CHECK(engine.list({.status = Status::waiting, .limit = 20'000}).size() == 10'000);
  root.cancel();
  CHECK(root.wait().status() == Status::cancelled);
  CHECK(ends->cancelled == 10'000);
  CHECK(story.count("After") == 0);
}

TEST_CASE("endless recursion of children fails at a stated depth") {
  CHECK_THROWS_WITH(Engine{}.run(WorkflowBuilder{"endless"}.child("endless").build()),
                    has("nest more than 100,000 deep"));
}

TEST_CASE("a cancellation reaches a deep child whose step holds the only worker") {
  Story story;
  Engine engine{{.max_threads = 1}};
  const Instance root = engine.start(WorkflowBuilder{"nest"}
                                         .then("Deeper", [](Context& ctx) { ctx.update(x, add_one); })
                                         .if_([](const Variables& vars) { return vars.get(x) < 3000; })
                                         .do_(steps().child("nest"))
                                         .else_(story.step("Leaf", block_until_stopped))
                                         .build(),
                                     {x = 0});
  story.await("Leaf");
  root.cancel();
  CHECK(root.wait().status() == Status::cancelled);
}

}  // namespace test
