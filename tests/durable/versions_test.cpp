// An instance keeps its definition, unless it is migrated to another version.
#include "durable_stage.hpp"

namespace test {
namespace {

const Signal<> second{"second"};

struct Notify {
  void operator()(Context& ctx) const { ctx.update(x, add_one); }
};

struct Versions : DurableStage {
  /// Starts an instance of version 1.
  InstanceId begin_with(const Fragment& before, const Fragment& after) {
    open({WorkflowBuilder{"order"}.version(1).then(before).build(),
          WorkflowBuilder{"order"}.version(2).then(after).build()});
    return begin(options.workflows.front(), {x = 0});
  }
  MigrationReport migrate(const Migration& how = {}) const {  // NOLINT(*-nodiscard)
    return engine->migrate(options.workflows.front(), options.workflows.back(), how);
  }
  [[nodiscard]] std::string why_refused(const Migration& how = {}) const {
    const MigrationReport report = migrate(how);
    CHECK(report.moved.empty());
    return report.refused.size() == 1 ? report.refused.front().reason : "";
  }
  void crash_and_drop_version_1() {
    die();
    open({options.workflows.back()});
  }
};

}  // namespace

TEST_CASE_METHOD(DurableStage, "promise 10: retry and timeout values are not a change") {
  const auto tuned = [&](int retries, Duration timeout) {
    return throwing("A").with_retry({.retries = retries, .delay = 1h, .factor = 1}).with_timeout(timeout);
  };
  const InstanceId id = open_and_begin(tuned(1, 1min));
  GENERATE(true, false) ? close() : die();
  open({workflow_of(tuned(3, 2min))});
  clock->advance(1h);
  crash();
  clock->advance(2h);
  CHECK(outcome(id).status() == Status::failed);
  CHECK(trace() == "A A A A");
}

TEST_CASE_METHOD(DurableStage, "promise 10: a version may change or go only when its instances have ended") {
  const auto version = [&](int number, const std::string& last) {
    return WorkflowBuilder{"order"}.version(number).wait_for(go).then(step(last)).build();
  };
  open({version(1, "A")});
  const InstanceId id = begin(options.workflows.front());
  die();
  CHECK_THAT(refusal_of<DefinitionError>([&] { open({version(2, "B")}); }),
             has("workflow \"order\" version 1 is missing") && has("Keep it in .workflows"));
  open({version(1, "A"), version(2, "B")});
  let_go(id);
  die();
  open({version(GENERATE(1, 2), "C")});
  let_go(begin(options.workflows.front()));
  CHECK(trace() == "A C");
  CHECK(steps_with(at(id), FactKind::step_completed) == "A");
}

TEST_CASE_METHOD(DurableStage, "promise 10: the instances of other workflows are left untouched") {
  const Workflow theirs = workflow_of(step("A").sleep_for(1h).then(step("B")), "theirs");
  const Workflow ours = workflow_of(step("Ours"), "ours");
  open({theirs});
  const InstanceId id = begin(theirs);
  const std::vector<std::string> history = history_in_words(at(id));
  GENERATE(true, false) ? close() : die();

  open({ours});
  engine->run(ours);
  clock->advance(2h);
  CHECK(at(id).status() == Status::waiting);
  CHECK(at(id).workflow() == "theirs");
  CHECK_THAT(refusal_of<DefinitionError>([&] { at(id).cancel(); }), has("add it to .workflows"));
  CHECK(engine->purge(Purge{}) == 1);
  close();

  open({theirs});
  CHECK(outcome(id).status() == Status::completed);
  CHECK(trace() == "A Ours B");
  std::vector<std::string> beginning = history_in_words(at(id));
  beginning.resize(history.size());
  CHECK(beginning == history);
}

TEST_CASE_METHOD(DurableStage, "promise 10: a version of a child may not go while it has unfinished instances") {
  const auto parent_of_version = [](int number) {
    return workflow_of(steps().child(WorkflowBuilder{"child"}.version(number).sleep_for(1h).build()));
  };
  open({parent_of_version(1)});
  begin(options.workflows.front());
  close();
  CHECK_THAT(refusal_of<DefinitionError>([&] { open({parent_of_version(2)}); }),
             has("workflow \"child\" version 1 is missing"));
}

TEST_CASE_METHOD(Versions, "a migrated instance runs the steps added after its wait, and not those before") {
  const InstanceId id = begin_with(step("A", sets(x, 7)).wait_for(go).then(step("B")),
                                   step("Early").then(step("A")).wait_for(go).then(step("Late")).then(step("B")));
  if (GENERATE(false, true)) await_eviction();
  const MigrationReport report = migrate();
  CHECK(report.moved == std::vector{id});
  CHECK(report.refused.empty());
  const std::string next = GENERATE(as<std::string>{}, "nothing", "a crash", "eviction");
  if (next == "a crash") crash_and_drop_version_1();
  if (next == "eviction") await_eviction();

  CHECK(let_go(id).get(x) == 7);
  CHECK(trace() == "A Late B");
  crash_and_drop_version_1();
  CHECK(steps_with(at(id), FactKind::step_completed) == "A Late B");
  const std::vector<Fact> history = at(id).history();
  REQUIRE(count_facts(at(id), FactKind::instance_migrated) == 1);
  CHECK(std::ranges::find(history, FactKind::instance_migrated, &Fact::kind)->detail == "2");
}

TEST_CASE_METHOD(Versions, "a dry run says what would move, and changes nothing") {
  const InstanceId ended =
      begin_with(steps().wait_for(go).wait_for(second).then(step("Old")), steps().wait_for(go).then(step("New")));
  const InstanceId movable = begin(options.workflows.front());
  const InstanceId stuck = begin(options.workflows.front());
  at(ended).cancel();
  at(stuck).signal(go);
  await_eviction();
  const std::string before = contents();

  const MigrationReport report = migrate({.dry_run = true});
  CHECK(report.moved == std::vector{movable});
  REQUIRE(report.refused.size() == 1);
  CHECK(report.refused.front().instance == stuck);
  CHECK(report.refused.front().reason == "the new version has no step \"wait_for(second)\"");
  CHECK((contents() == before));

  CHECK(migrate().moved == report.moved);
  CHECK(migrate().moved.empty());
  suffer(Upset::crash);
  let_go(movable);
  at(stuck).signal(second);
  CHECK(outcome(stuck).status() == Status::completed);
  CHECK(trace() == "New Old");
}

TEST_CASE_METHOD(Versions, "a migration follows the renames that it is given") {
  const InstanceId id = begin_with(undoable("A").wait_for(go).named("Approval"),
                                   undoable("Reserve").wait_for(go).named("Review").then(throwing("Z")));
  CHECK_THAT(why_refused(), has("no step \"Approval\""));
  CHECK_THAT(why_refused({.steps = {{"Approval", "Review"}}}), has("no step \"A\""));
  CHECK_THAT(why_refused({.steps = {{"Approval", "Z"}}}), has("another kind of step"));
  CHECK_THAT(refusal_of<DefinitionError>([&] { migrate({.steps = {{"Approval", "Typo"}}}); }),
             has("version 2 has no step \"Typo\""));
  CHECK(migrate({.steps = {{"Approval", "Review"}, {"A", "Reserve"}}}).moved == std::vector{id});
  crash_and_drop_version_1();
  CHECK(let_go(id).status() == Status::failed);
  CHECK(trace() == "A Z undo-Reserve");
}

TEST_CASE_METHOD(Versions, "a migration does not guess at a name that repeats") {
  const InstanceId id = begin_with(steps().wait_for(go).then<Notify>().wait_for(go).then(step("Old")),
                                   steps().wait_for(go).wait_for(go).then<Notify>().wait_for(go).then(step("New")));
  CHECK_THAT(why_refused(), has("several steps are called \"wait_for(go)\""));
  at(id).signal(go);
  settle();
  CHECK_THAT(why_refused(), has("\"wait_for(go)#2\"") && has("Migration::steps"));
  CHECK(migrate({.steps = {{"wait_for(go)#2", "wait_for(go)#3"}}}).moved == std::vector{id});
  CHECK(let_go(id).get(x) == 1);
  CHECK(trace() == "New");
}

TEST_CASE_METHOD(Versions, "a branch that finished before a migration still counts at the join") {
  const InstanceId id = begin_with(
      steps().parallel().branch(step("Done")).branch(steps().wait_for(go)).branch(steps().wait_for(second)).join(),
      steps()
          .parallel()
          .branch(steps().wait_for(second).then(step("New")))
          .branch(steps().wait_for(go))
          .branch(step("Done"))
          .join()
          .then(step("Z")));
  CHECK(migrate().moved == std::vector{id});
  if (GENERATE(false, true)) crash_and_drop_version_1();
  at(id).signal(go);
  settle();
  crash_and_drop_version_1();
  CHECK(at(id).status() == Status::waiting);
  at(id).signal(second);
  CHECK(outcome(id).status() == Status::completed);
  CHECK(trace() == "Done New Z");
}

TEST_CASE_METHOD(Versions, "what was done before a migration is undone by the new version") {
  const auto say = [&](Context& ctx) { log(std::to_string(ctx.get(x))); };
  const InstanceId id = begin_with(undoable("A", sets(x, 1)).then(undoable("B", sets(x, 2))).wait_for(go),
                                   undoable("Early")
                                       .then(step("A").with_compensation(step("refund-A", say)))
                                       .then(step("B").with_compensation(step("refund-B", say)))
                                       .wait_for(go));
  CHECK(migrate().moved == std::vector{id});
  if (GENERATE(false, true)) crash_and_drop_version_1();
  at(id).cancel();
  CHECK(outcome(id).status() == Status::cancelled);
  CHECK(trace() == "A B refund-B 2 refund-A 1");
}

TEST_CASE_METHOD(Versions, "a migration that would lose a compensation is refused") {
  const InstanceId id = begin_with(undoable("A").wait_for(go), step("A").wait_for(go));
  CHECK_THAT(why_refused(), has("\"A\" may have to be undone"));
  at(id).cancel();
  CHECK(outcome(id).status() == Status::cancelled);
  CHECK(trace() == "A undo-A");
}

TEST_CASE_METHOD(Versions, "a timer that is set keeps its time over a migration") {
  const InstanceId id = begin_with(steps().sleep_for(1h).then(step("Old")), steps().sleep_for(5h).then(step("New")));
  await_eviction();
  CHECK(migrate().moved == std::vector{id});
  GENERATE(true, false) ? await_eviction() : crash_and_drop_version_1();
  clock->advance(1h);
  CHECK(trace() == "New");
  close();
  CHECK(rows("t").empty());
}

TEST_CASE_METHOD(Versions, "an instance is not migrated while it runs a step, but is at an incident") {
  const InstanceId id = begin_with(step("A", defers()).incident_on_failure(), step("A", sets(x, 7)).then(step("Z")));
  CHECK_THAT(why_refused(), has("it is running a step"));
  take("A").fail("a bug");
  CHECK(outcome(id).status() == Status::incident);
  CHECK(migrate().moved == std::vector{id});
  if (GENERATE(false, true)) crash_and_drop_version_1();
  CHECK(outcome(id).error().message == "a bug");
  at(id).retry();
  CHECK(outcome(id).get(x) == 7);
  CHECK(trace() == "A A Z");
}

TEST_CASE_METHOD(Versions, "a parent is migrated while its child waits") {
  const Workflow child = workflow_of(steps().sleep_for(1h).then(step("Child", sets(x, 7))), "child");
  const InstanceId id = begin_with(steps().child(child), step("Early").child(child).output(x).then(step("Z")));
  CHECK(migrate().moved == std::vector{id});
  if (GENERATE(false, true)) crash_and_drop_version_1();
  clock->advance(1h);
  CHECK(outcome(id).get(x) == 7);
  CHECK(trace() == "Child Z");
}

TEST_CASE_METHOD(Versions, "an instance is migrated inside a handler, a race and a time limit") {
  const auto blocks = [&](const std::string& last) {
    return steps()
        .try_(throwing("Bad"))
        .catch_(steps()
                    .parallel()
                    .branch(steps().wait_for(go).then(step(last, [&](Context& ctx) { log(ctx.error().message); })))
                    .branch(undoable("Loser").wait_for(second))
                    .join_any()
                    .with_timeout(1h));
  };
  const InstanceId id = begin_with(blocks("Old"), step("Early").then(blocks("New")).then(step("Z")));
  CHECK(migrate().moved == std::vector{id});
  if (GENERATE(false, true)) crash_and_drop_version_1();
  const bool is_in_time = GENERATE(true, false);
  is_in_time ? at(id).signal(go) : clock->advance(1h);
  CHECK(outcome(id).status() == (is_in_time ? Status::completed : Status::failed));
  CHECK(trace() == (is_in_time ? "Bad Loser New boom undo-Loser Z" : "Bad Loser undo-Loser"));
}

TEST_CASE_METHOD(Versions, "promise 3: a step that backs off keeps its idempotency key over a migration") {
  std::vector<std::string> keys;
  const Fragment flaky = steps()
                             .then("Charge",
                                   [&](Context& ctx) {
                                     keys.push_back(ctx.idempotency_key());
                                     if (ctx.attempt() == 1) throw std::runtime_error{"down"};
                                   })
                             .with_retry({.delay = 1h});
  const InstanceId id = begin_with(flaky, step("Early").then(flaky));
  CHECK(migrate().moved == std::vector{id});
  crash_and_drop_version_1();
  clock->advance(1h);
  CHECK(outcome(id).status() == Status::completed);
  CHECK(keys == std::vector{keys.at(0), keys.at(0)});
}

TEST_CASE_METHOD(Versions, "a step that was past the point of no return stays so over a migration") {
  const InstanceId id = begin_with(undoable("A").point_of_no_return().wait_for(go),
                                   undoable("A").point_of_no_return().wait_for(go).then(throwing("Z")));
  CHECK(migrate().moved == std::vector{id});
  if (GENERATE(false, true)) crash_and_drop_version_1();
  CHECK(let_go(id).status() == Status::incident);
  CHECK(trace() == "A Z");
}

TEST_CASE_METHOD(Versions, "a migration does not carry an instance over a point of no return") {
  const Fragment plain = undoable("A").wait_for(go).then(throwing("Z"));
  const Fragment sealed = undoable("A").point_of_no_return().wait_for(go).then(throwing("Z"));
  GENERATE(true, false) ? begin_with(plain, sealed) : begin_with(sealed, plain);
  CHECK_THAT(why_refused(), has("point of no return"));
}

TEST_CASE_METHOD(Versions, "a migration is between two versions of one workflow") {
  begin_with(steps().wait_for(go), steps().wait_for(go));
  const Workflow& first = options.workflows.front();
  CHECK_THROWS_AS(engine->migrate(first, first), UsageError);
  CHECK_THROWS_AS(engine->migrate(first, WorkflowBuilder{"other"}.version(2).wait_for(go).build()), UsageError);
  CHECK_THROWS_AS(Engine{}.migrate(first, options.workflows.back()), UsageError);
}

}  // namespace test
