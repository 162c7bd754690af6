#include "support/story.hpp"

namespace test {

const Signal<std::string> letter{"letter"};

TEST_CASE_METHOD(Stage, "signals sent early are kept in order, and each is used once") {
  const Var<std::string> got{"got"};
  const auto append = [&](Context& ctx) { ctx.set(text, ctx.get(text) + ctx.get(got)); };
  const Instance instance = start(step("Hold", defers())
                                      .while_([](const Variables& vars) { return vars.get(text).size() < 5; })
                                      .do_(steps().wait_for(letter, got).then("Append", append)),
                                  {text = ""});
  for (const char* each : {"a", "b", "c"}) instance.signal(letter, each);
  take("Hold").complete();
  settle();
  CHECK(instance.status() == Status::waiting);
  for (const char* each : {"d", "e"}) instance.signal(letter, each);
  CHECK(instance.wait().get(text) == "abcde");
}

TEST_CASE_METHOD(Stage, "one signal releases one of two waits, the older") {
  const Instance instance = start(steps()
                                      .parallel()
                                      .branch(steps().sleep_for(1s).wait_for(go).then(step("Newer")))
                                      .branch(steps().wait_for(go).then(step("Older")))
                                      .join());
  clock->advance(1s);
  instance.signal(go);
  settle();
  CHECK(trace() == "Older");
}

TEST_CASE_METHOD(Stage, "history shows a signal that was never taken") {
  const Instance instance = start(steps().wait_for(go));
  instance.signal(letter, "unread");
  instance.signal(go);
  const std::vector<Fact> history = instance.history();
  const auto unused = std::ranges::find(history, FactKind::signal_unused, &Fact::kind);
  REQUIRE(unused != history.end());
  CHECK(unused->detail == "letter");
}

TEST_CASE_METHOD(Stage, "a signal to an ended instance is an error, unless it repeats an id") {
  const Instance instance = start(steps().wait_for(go).wait_for(go));
  instance.signal(go, Key{"first"});
  instance.signal(go, Key{"first"});
  CHECK(instance.status() == Status::waiting);
  instance.signal(go, Key{"second"});
  CHECK_NOTHROW(instance.signal(go, Key{"second"}));
  CHECK_THROWS_AS(instance.signal(go), InstanceEnded);
  CHECK_THROWS_WITH(instance.signal(go, Key{"third"}), has("it has ended as completed"));
}

TEST_CASE_METHOD(Stage, "a signal of the wrong type is refused") {
  const Instance instance = start(steps().wait_for(Signal<double>{"price"}));
  CHECK_THROWS_WITH(instance.signal(Signal<int>{"price"}, 1), has("it carries int, but the workflow expects double"));
  CHECK(count_facts(instance, FactKind::signal_received) == 0);
}

TEST_CASE_METHOD(Stage, "first_of takes whichever comes first, and withdraws the rest at that moment") {
  const Fragment race = steps()
                            .first_of()
                            .on(letter, text, steps().sleep_for(2h).then(step("Letter")))
                            .on(go)
                            .after(2h, step("Later"))
                            .after(1h, step("Late"))
                            .join()
                            .then(step("Z"));
  const Instance answered = start(race);
  answered.signal(letter, "yes");
  answered.signal(go);
  clock->advance(3h);
  CHECK(answered.wait().get(text) == "yes");
  start(race);
  clock->advance(3h);
  CHECK(trace() == "Letter Z Late Z");
}

TEST_CASE_METHOD(Stage, "first_of takes the oldest of the signals that are kept") {
  const Instance instance =
      start(steps().sleep_for(1s).first_of().on(go, step("Go")).on(letter, step("Letter")).join());
  instance.signal(letter, "first");
  instance.signal(go);
  clock->advance(1s);
  CHECK(trace() == "Letter");
}

TEST_CASE("a loop of conditions alone does not keep its sibling from waiting") {
  const Signal<int> number{"number"};
  Engine engine;
  const Instance instance = engine.start(workflow_of(
      steps()
          .parallel()
          .branch(steps().while_([](const Variables& vars) { return vars.find(x) == nullptr; }).do_(steps()))
          .branch(steps().wait_for(number, x))
          .join()));
  instance.signal(number, 1);
  CHECK(instance.wait().status() == Status::completed);
}

}  // namespace test
