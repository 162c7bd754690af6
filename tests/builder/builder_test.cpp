#include "support/story.hpp"

namespace test {
namespace {

template <class T>
struct Notify {
  Story* story;
  void operator()(Context& ctx) const { story->log(ctx.step()); }
};

auto x_below(int limit) {
  return [limit](const Variables& vars) { return vars.get(x) < limit; };
}
void count_up(Context& ctx) { ctx.update(x, add_one); }

}  // namespace

TEST_CASE_METHOD(Stage, "steps run in order, and an empty workflow completes") {
  CHECK(finish(steps().start_with(step("A")).then(step("B")).end_with(step("C"))).status() == Status::completed);
  CHECK(trace() == "A B C");
  CHECK(finish(steps().then(Dag{}).parallel().join()).status() == Status::completed);
}

TEST_CASE_METHOD(Stage, "if_ takes one side") {
  const Fragment choice =
      steps().if_(x_below(1)).do_(step("Yes")).else_(step("No")).if_(x_below(1)).do_(step("Also")).then(step("Z"));
  finish(choice, {x = 0});
  finish(choice, {x = 1});
  CHECK(trace() == "Yes Also Z No Z");
}

TEST_CASE_METHOD(Stage, "while_ tests first") {
  const Fragment loop = steps().while_(x_below(3)).do_(step("Body", count_up)).then(step("Z"));
  finish(loop, {x = 3});
  finish(loop, {x = 0});
  CHECK(trace() == "Z Body Body Body Z");
}

TEST_CASE_METHOD(Stage, "a join waits for every branch, and branches move on their own") {
  const Instance instance = start(steps()
                                      .parallel()
                                      .branch(step("Held", defers()))
                                      .branch(step("B1").then(step("B2")))
                                      .branch(steps())
                                      .join()
                                      .then(step("Z")));
  CHECK(count("B2") == 1);
  CHECK(count("Z") == 0);
  take("Held").complete();
  instance.wait();
  CHECK(count("Z") == 1);
}

TEST_CASE_METHOD(Stage, "a step is named for its type, and a repeat gets a number") {
  finish(steps()
             .then<Notify<int>>(this)
             .then<Notify<std::vector<int>>>(this)
             .then<Notify<int>>(this)
             .named("Notify#3")
             .then<Notify<int>>(this));
  CHECK(trace() == "Notify Notify#2 Notify#3 Notify#4");
}

TEST_CASE_METHOD(Stage, "a block takes the name that it is given") {
  const Instance instance = start(steps().first_of().on(go).join().named("Answer").with_timeout(1s));
  const Instance block = start(steps().parallel().branch(steps().wait_for(go)).join().named("Both").with_timeout(1s));
  clock->advance(1s);
  CHECK(instance.wait().error().step == "Answer");
  CHECK(block.wait().error().step == "Both");
}

TEST_CASE_METHOD(Stage, "a builder can be kept and extended, and a copy is its own") {
  WorkflowBuilder builder{"kept"};
  for (const char* name : {"A", "B"}) builder.then(step(name));
  WorkflowBuilder copy = builder;
  builder = builder.if_(always).do_(step("C"));
  copy.then(step("D"));
  engine.run(builder.version(3).build());
  engine.run(copy.build());
  CHECK(trace() == "A B C A B D");
  CHECK(builder.build().version() == 3);
}

TEST_CASE_METHOD(Stage, "a slot keeps a fragment as it was") {
  Fragment fragment = steps().then<Notify<int>>(this);
  const Fragment user = steps().then(fragment);
  fragment.then(fragment).then(step("Later"));
  finish(user);
  finish(fragment);
  CHECK(trace() == "Notify Notify Notify#2 Later");
}

TEST_CASE("a bad definition is a DefinitionError that names the steps") {
  const auto refused = [](const Fragment& fragment) {
    try {
      static_cast<void>(workflow_of(fragment, "orders"));
    } catch (const DefinitionError& error) {
      return std::string{error.what()};
    }
    return std::string{"accepted"};
  };
  CHECK(refused(steps().then("A", nothing).then("A", nothing)) ==
        "workflow \"orders\": the name \"A\" is given to more than one step");
  CHECK_THAT(refused(steps().then("A", nothing).with_retry(-1).then("B", nothing).with_timeout(0s)),
             has("\"A\" has a negative number") && has("\"B\" has a timeout"));
  CHECK_THAT(refused(steps().then("A", nothing).with_retry({.factor = 0.5, .jitter = 2})),
             has("factor") && has("jitter"));
  CHECK_THAT(refused(steps().then("", nothing)), has("empty name"));
  CHECK_THAT(refused(steps().with_retry(1)), has("a modifier has no step"));
  CHECK_THAT(refused(steps().first_of().join()), has("\"first_of\" waits for nothing"));
  CHECK_THAT(refused(steps().first_of().on(go).on(go).join()), has("twice for signal \"go\""));
  CHECK_THAT(refused(steps().wait_for(go).wait_for(Signal<int>{"go"})),
             has("\"wait_for(go)#2\" gives signal \"go\" another type"));
  CHECK_THAT(refused(steps().parallel().branch("A", nothing).join_n(2)), has("2 winners among 1"));
  CHECK_THAT(refused(steps().then("A", nothing).output(x)), has("does not follow a child"));
  CHECK_THROWS_AS(WorkflowBuilder{""}.build(), DefinitionError);
  CHECK_THROWS_AS(WorkflowBuilder{"w"}.version(0).build(), DefinitionError);

  Fragment kept;
  auto open = kept.parallel().branch("A", nothing);
  CHECK_THAT(refused(kept), has("\"parallel\" is not finished"));
  open.join();
  open.branch("B", nothing);
  CHECK_THAT(refused(kept), has("branch was called on a block that has ended"));
}

TEST_CASE_METHOD(Stage, "nesting and size have limits, past which a definition is refused at once") {
  const auto nested = [&](int depth) {
    Fragment fragment = throwing("Innermost");
    for (int i = 0; i < depth; ++i) fragment = steps().then(fragment).with_timeout(1h);
    return fragment;
  };
  CHECK(finish(nested(990)).error().step == "Innermost");
  CHECK_THROWS_WITH(workflow_of(nested(50'000)), has("nest more than 1,000 deep"));

  Fragment doubled = steps().sleep_for(1s);
  for (int i = 0; i < 60; ++i) doubled = steps().then(doubled).then(doubled);
  CHECK_THROWS_WITH(workflow_of(doubled), has("more than 16,777,216 steps"));
}

TEST_CASE_METHOD(Stage, "a Dag node starts when those before it have ended") {
  Dag dag;
  auto d = dag.add(step("D"));
  const auto a = dag.add(step("A"));
  const auto b = dag.add(step("B", defers())).after(a);
  const auto c = dag.add(steps().while_(x_below(2)).do_(step("C", count_up))).after(a);
  d.after({b, a}).after(std::vector{c, a});
  const Instance instance = start(steps().then(dag).then(step("Z")), {x = 0});
  CHECK(count("C") == 2);
  CHECK(count("D") == 0);
  take("B").complete();
  instance.wait();
  CHECK_THAT(trace(), has("D Z"));
}

TEST_CASE_METHOD(Stage, "a Dag node whose condition is false does nothing, and may skip its dependents") {
  const bool skips = GENERATE(false, true);
  Dag dag;
  const auto a = dag.add(step("A"));
  auto b = dag.add(step("B")).after(a).when(x_below(0));
  if (skips) b.skips_dependents();
  const auto c = dag.add(step("C")).after(a, b);
  dag.add(step("D")).after(c).when(always);
  CHECK(finish(steps().then(dag).then(step("Z")), {x = 0}).status() == Status::completed);
  finish(steps().then(dag).then(step("Z")), {x = -1});
  CHECK(trace() == (skips ? "A Z A B C D Z" : "A C D Z A B C D Z"));
}

TEST_CASE("a cycle in a Dag is refused, naming the steps on it and no others") {
  Dag dag;
  const auto before = dag.add("Before", nothing);
  auto a = dag.add("A", nothing).after(before);
  const auto b = dag.add("B", nothing).after(a);
  dag.add("Beyond", nothing).after(b);
  a.after(b);
  CHECK_THROWS_WITH(workflow_of(steps().then(dag)),
                    has("cycle") && has("\"A\"") && has("\"B\"") && !has("Before") && !has("Beyond"));

  Dag other;
  auto alone = other.add("Alone", nothing);
  CHECK_THROWS_WITH(workflow_of(steps().then(Dag{other}).then((alone.after(alone), other))),
                    has("cycle through \"Alone\""));
  alone.after(before);
  CHECK_THROWS_WITH(workflow_of(steps().then(other)), has("\"Alone\" is to run after a node that is not in its Dag"));
}

TEST_CASE("a graph exports to Mermaid and Graphviz, with names kept as text") {
  const Workflow workflow = WorkflowBuilder{"a \"b\""}
                                .then("x\"]; <i>\\", nothing)
                                .with_compensation("Undo", nothing)
                                .if_(always)
                                .do_(steps().sleep_for(90s))
                                .build();
  CHECK(workflow.to_mermaid() == R"(flowchart TD
  n0["x#34;]; #60;i#62;#92;"]
  subgraph s1[" "]
  n1((" "))
  n2["Undo"]
  end
  n3{"if"}
  n4(["sleep"])
  n5((" "))
  n0 --> n3
  n0 -.->|"undo"| n1
  n1 --> n2
  n3 -->|"yes"| n4
  n3 -->|"no"| n5
  n4 -->|"after 90 s"| n5
)");
  CHECK_THAT(workflow.to_graphviz(), has(R"(digraph "a \"b\"" {)") && has(R"(n0 [shape=box, label="x\"]; <i>\\"];)") &&
                                         has(R"(n0 -> n1 [label="undo", style=dashed];)"));
}

}  // namespace test
