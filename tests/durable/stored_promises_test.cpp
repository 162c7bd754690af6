// The twelve promises, with a store. The tenth is in versions_test.cpp.
#include <future>

#include "durable_stage.hpp"

namespace test {
namespace {

const Signal<std::string> word{"word"};

auto logs_key(std::vector<std::string>& keys) {
  return [&keys](Context& ctx) { keys.push_back(ctx.idempotency_key()); };
}

/// What a caller does about OutcomeUnknown.
void repeat_until_known(const std::function<void()>& command) {
  poll_until("the command is confirmed", [&] {
    try {
      command();
      return true;
    } catch (const OutcomeUnknown&) {
      return false;
    }
  });
}

}  // namespace

TEST_CASE_METHOD(DurableStage, "promise 1: stored branches overlap though they block, before a crash and after") {
  options.threads = 1;
  const auto meet = [&](Context& ctx) {
    log("in");
    count("crashed") == 0 ? block_until_stopped(ctx) : await("in", 6);
  };
  const Workflow workflow =
      workflow_of(steps().parallel().branch("A", meet).branch("B", meet).branch("C", meet).join());
  const Workflow inner = workflow_of(steps().then("Inner", sets(x, 7)), "inner");
  const Workflow outer =
      workflow_of(steps().then("Outer", [&](Context& ctx) { ctx.set(x, engine->run(inner).get(x)); }), "outer");
  open({workflow});
  const InstanceId id = engine->start(workflow).id();
  await("in", 3);
  CHECK(engine->run(outer).get(x) == 7);  // Commits and nested runs go on beside them.
  die();
  log("crashed");
  reopen();
  CHECK(outcome(id).status() == Status::completed);
}

TEST_CASE_METHOD(DurableStage,
                 "promise 2: an attempt keeps its view of the variables over a crash, and its conflicts") {
  const auto reads = [&](Context& ctx) {
    log("saw-" + std::to_string(ctx.get(x)) + (ctx.find(y) != nullptr ? "-and-y" : ""));
    ctx.set(y, 1);
    defers()(ctx);
  };
  const InstanceId id = open_and_begin(steps().parallel().branch("A", defers()).branch("B", reads).join(), {x = 1});
  const Deferred lost = take("B");
  const Deferred first = take("A");
  first.set(x, 10);
  first.complete();
  settle();
  if (GENERATE(false, true)) close(0s);
  crash();

  const Deferred second = take("B");
  CHECK(trace() == "saw-1 saw-1");
  const bool updates = GENERATE(true, false);
  updates ? second.update(x, add_one) : second.set(x, 2);
  second.complete();
  CHECK(outcome(id).get(x) == (updates ? 11 : 10));
  if (updates) return;
  crash();
  CHECK_THAT(outcome(id).error().message, has("\"A\"") && has("\"B\""));
  CHECK_THROWS_AS(std::rethrow_exception(outcome(id).error().exception), WriteConflict);
}

TEST_CASE_METHOD(DurableStage, "promise 3: a committed step never runs again, and one in flight does with its key") {
  std::vector<std::string> keys;
  const auto charge = [&](Context& ctx) {
    logs_key(keys)(ctx);
    defers()(ctx);
  };
  const auto once_more = [](const Variables& vars) { return vars.get(x) < 2; };
  const InstanceId id = open_and_begin(step("A", sets(x, 0)).while_(once_more).do_(step("B", charge)));
  for (int turn = 0; turn < 2; ++turn) {
    const Deferred lost = take("B");
    crash();
    const Deferred again = take("B");
    again.update(x, add_one);
    again.complete();
  }
  CHECK(outcome(id).get(x) == 2);
  CHECK(trace() == "A B B B B");
  REQUIRE(keys.size() == 4);
  CHECK(keys[0] == keys[1]);
  CHECK(keys[1] != keys[2]);
  CHECK(keys[2] == keys[3]);
  CHECK(steps_with(at(id), FactKind::step_interrupted) == "B B");
}

TEST_CASE_METHOD(DurableStage, "promise 3: no id or idempotency key comes back after a backup is restored") {
  std::vector<std::string> keys;
  const Workflow child = workflow_of(steps().then("Child", logs_key(keys)), "child");
  const Workflow workflow = workflow_of(steps().then("A", logs_key(keys)).child(child));
  open({workflow});
  engine->run(workflow);
  close();
  backup_sqlite(folder / "store.db", folder / "backup.db");
  reopen();
  const InstanceId lost = engine->run(workflow).id();
  close();

  disk = sqlite_store(folder / "backup.db");  // The same epoch, and the clock has not moved.
  reopen();
  CHECK_FALSE(engine->find(lost));
  CHECK(engine->run(workflow).id() != lost);
  CHECK(std::set<std::string>{keys.begin(), keys.end()}.size() == 6);
}

TEST_CASE_METHOD(DurableStage, "promise 3: an at_most_once step in flight is an incident") {
  const InstanceId id = open_and_begin(step("Pay", defers()).at_most_once().with_retry(3).then(step("Z")));
  const Deferred lost = take("Pay");
  if (GENERATE(false, true)) close(0s);
  for (int i = 0; i < 2; ++i) {
    crash();
    CHECK(outcome(id).status() == Status::incident);
    CHECK(outcome(id).error().step == "Pay");
    CHECK_THAT(outcome(id).error().message, has("whether it took effect is unknown"));
  }
  CHECK(trace() == "Pay");
  at(id).retry();
  take("Pay").complete();
  CHECK(outcome(id).status() == Status::completed);
  CHECK(trace() == "Pay Pay Z");
}

TEST_CASE_METHOD(DurableStage, "promise 3: an at_most_once step that had not begun is no incident") {
  witness->upon(FactKind::step_completed, "A", [&] {
    store->cut();
    log("cut");
  });
  const InstanceId id = open_and_begin(step("A", defers()).then(step("Pay")).at_most_once());
  take("A").complete();
  await("cut");
  crash();
  CHECK(outcome(id).status() == Status::completed);
  CHECK(trace() == "A cut Pay");
}

TEST_CASE_METHOD(DurableStage, "promise 4: nothing starts or shows while commits are held") {
  const Workflow workflow = workflow_of(step("A", defers()).then(step("B", defers())));
  open({workflow});
  const Instance instance = engine->start(workflow);
  const Deferred first = take("A");
  store->hold_commits();
  first.complete();
  auto started = std::async(std::launch::async, [&] { return engine->start(workflow); });
  store->await_held_commit();
  CHECK(started.wait_for(20ms) == std::future_status::timeout);
  CHECK(trace() == "A");
  CHECK(witness->facts(FactKind::step_completed).empty());
  CHECK(engine->list().size() == 1);
  store->resume_commits();
  started.get();

  const Deferred last = take("B");
  settle();
  store->hold_commits();
  last.complete();
  store->await_held_commit();
  CHECK_FALSE(instance.wait_for(20ms));
  CHECK(instance.status() == Status::running);
  CHECK(engine->list({.status = Status::completed}).empty());
  CHECK(witness->facts(FactKind::instance_ended).empty());
  store->resume_commits();
  CHECK(instance.wait().status() == Status::completed);
}

TEST_CASE_METHOD(DurableStage, "promise 4: a command whose outcome is unknown is safe to repeat") {
  options.store_timeout = 20ms;
  const Workflow workflow = workflow_of(step("A").wait_for(go).then(step("B")).wait_for(go).then(step("C")));
  open({workflow});
  const bool crashes = GENERATE(false, true);
  const auto doubt = [&](const std::function<void()>& command) {
    store->hold_commits();
    CHECK_THAT(refusal_of<OutcomeUnknown>(command), has("has not answered in time"));
    crashes ? crash() : store->resume_commits();
    repeat_until_known(command);
    settle();
  };
  Instance instance;
  doubt([&] { instance = engine->start(workflow, Key{"order"}); });
  doubt([&] { at(instance.id()).signal(go, Key{"first"}); });
  CHECK(trace() == "A B");
  CHECK(engine->list().size() == 1);
}

TEST_CASE_METHOD(DurableStage, "promise 4: the engine says why its store fails, and goes on when it is back") {
  const InstanceId id = open_and_begin(step("A", defers()).then(step("B")).sleep_for(1h).then(step("C")));
  const StoreFault fault = GENERATE(StoreFault::refuse, StoreFault::lose_reply);
  store->fail_all(fault, "the disk is full");
  take("A").complete();
  poll_until("it is reported", [&] { return !witness->store_errors().empty(); });
  CHECK_THAT(engine->stats().store_error, has("the disk is full"));
  CHECK(trace() == "A");
  store->heal();
  engine->wait_idle();
  CHECK(trace() == "A B");
  CHECK(engine->stats().store_error.empty());
  CHECK(witness->store_errors() == std::vector{disk->name() + ": the disk is full"});

  crash();
  clock->advance(1h);
  CHECK(outcome(id).status() == Status::completed);
  CHECK(trace() == "A B C");
}

TEST_CASE_METHOD(DurableStage, "promise 5: recovery calls no condition, update function or activity") {
  const auto fickle = [&](const Variables&) {
    log("asked");
    return count("asked") <= 2;
  };
  static std::atomic<int> updates;
  updates = 0;
  const auto add = [](Context& ctx) { ctx.update(x, [](int& number) { number += 10 * ++updates; }); };
  const InstanceId id = open_and_begin(
      steps().while_(fickle).do_(step("Add", add)).try_(throwing("Bad")).catch_(step("Caught")).wait_for(go), {x = 0});
  const std::vector<std::string> history = history_in_words(at(id));
  suffer(GENERATE(Upset::restart, Upset::crash, Upset::late_crash));
  CHECK(history_in_words(at(id)) == history);
  CHECK(let_go(id).get(x) == 30);
  CHECK(trace() == "asked Add asked Add asked Bad Caught");
  CHECK(updates == 2);
}

TEST_CASE_METHOD(DurableStage, "promise 6: undoing keeps its order and its values over crashes and incidents") {
  std::vector<std::string> keys;
  const auto undo = [&](Context& ctx) {
    log(std::to_string(ctx.get(x)) + "-" + ctx.error().message);
    keys.push_back(ctx.compensated_key());
    defers()(ctx);
  };
  const auto set_and_note = [&](int value) {
    return [&keys, value](Context& ctx) {
      ctx.set(x, value);
      logs_key(keys)(ctx);
    };
  };
  const InstanceId id = open_and_begin(steps()
                                           .then("A", set_and_note(1))
                                           .with_compensation(step("undo-A", undo))
                                           .then("B", set_and_note(2))
                                           .with_compensation(step("undo-B", undo))
                                           .then(throwing("C")));
  const Deferred lost = take("undo-B");
  crash();
  take("undo-B").complete();
  take("undo-A").fail(Failure{"refused"});
  CHECK(outcome(id).status() == Status::incident);
  suffer(GENERATE(Upset::restart, Upset::crash));
  CHECK(outcome(id).error().code == "refused");
  at(id).retry();
  take("undo-A").complete();
  CHECK(outcome(id).status() == Status::failed);
  CHECK(outcome(id).error().step == "C");
  CHECK(trace() == "C undo-B 2-boom undo-B 2-boom undo-A 1-boom undo-A 1-boom");
  CHECK(keys == std::vector{keys[0], keys[1], keys[1], keys[1], keys[0], keys[0]});
}

TEST_CASE_METHOD(DurableStage, "promise 7: a step in flight in a cancelled scope is undone, and not run again") {
  const InstanceId id = open_and_begin(undoable("A").then(undoable("B", defers())).then(step("Z")));
  const Deferred lost = take("B");
  const bool terminates = GENERATE(false, true);
  terminates ? at(id).terminate() : at(id).cancel();
  if (GENERATE(false, true)) close(0s);
  crash();
  CHECK(outcome(id).status() == (terminates ? Status::terminated : Status::cancelled));
  CHECK(trace() == (terminates ? "A B" : "A B undo-B undo-A"));
}

TEST_CASE_METHOD(DurableStage, "promise 7: a step that was in flight at a crash is undone if its repeat is cancelled") {
  const InstanceId id = open_and_begin(undoable("A", defers()));
  const Deferred lost = take("A");
  die();
  witness->upon(FactKind::step_interrupted, "A", [&] {  // Before the repeat has begun.
    await("open");
    at(id).cancel();
  });
  reopen();
  log("open");
  CHECK(outcome(id).status() == Status::cancelled);
  CHECK(trace() == "A open undo-A");
}

TEST_CASE_METHOD(DurableStage, "promise 7: a step that was in flight at a crash is undone though its repeat throws") {
  const InstanceId id = open_and_begin(undoable("A", defers()));
  const Deferred lost = take("A");
  crash();
  take("A").fail("down");
  CHECK(outcome(id).status() == Status::failed);
  CHECK(trace() == "A A undo-A");
}

TEST_CASE_METHOD(DurableStage, "promise 8: an attempt's time limit starts afresh after a crash; a backoff does not") {
  const InstanceId id = open_and_begin(
      undoable("Z").then(step("A", defers()).with_timeout(1min).with_retry({.retries = 1, .delay = 1h})));
  const Deferred lost = take("A");
  clock->advance(59s);
  suffer(Upset::crash);
  const Deferred late = take("A");
  clock->advance(59s);
  CHECK(steps_with(at(id), FactKind::step_timed_out).empty());
  clock->advance(1s);
  CHECK(steps_with(at(id), FactKind::step_timed_out) == "A");
  if (GENERATE(false, true)) late.complete();
  settle();

  suffer(Upset::crash);
  clock->advance(1h - 1s);
  CHECK(count("A") == 2);
  clock->advance(1s);
  const Deferred last = take("A");
  clock->advance(1min);
  last.complete();
  CHECK(outcome(id).status() == Status::failed);
  crash();
  CHECK_THROWS_AS(std::rethrow_exception(outcome(id).error().exception), TimedOut);
  CHECK(trace() == "Z A A A undo-Z");
}

TEST_CASE_METHOD(DurableStage, "promise 8: the time limit of a wait runs on while there is no engine") {
  const InstanceId id =
      open_and_begin(steps().try_(steps().wait_for(go).with_timeout(1h)).catch_<TimedOut>(step("TooLate")));
  die();
  clock->advance(1h - 1s);
  reopen();
  settle();
  CHECK(trace().empty());
  clock->advance(1s);
  CHECK(trace() == "TooLate");
  CHECK(at(id).status() == Status::completed);
}

TEST_CASE_METHOD(DurableStage, "promise 9: kept signals and their ids are stored, and each is used once") {
  const auto say = [&](Context& ctx) { log(ctx.get(text)); };
  const InstanceId id = open_and_begin(
      steps().wait_for(go).wait_for(word, text).then("First", say).wait_for(word, text).then("Next", say));
  const Upset upset = GENERATE(Upset::restart, Upset::crash, Upset::eviction);
  at(id).signal(word, "a", Key{"1"});
  suffer(upset);
  at(id).signal(word, "again", Key{"1"});
  at(id).signal(word, "b", Key{"2"});
  at(id).signal(word, "unused");
  suffer(upset);
  let_go(id);
  suffer(upset);
  CHECK(trace() == "a b");
  CHECK(count_facts(at(id), FactKind::signal_unused) == 1);
  CHECK_NOTHROW(at(id).signal(word, "again", Key{"2"}));
  CHECK_THROWS_AS(at(id).signal(word, "new", Key{"3"}), InstanceEnded);
  CHECK_THROWS_AS(at(id).signal(go), InstanceEnded);
}

TEST_CASE_METHOD(DurableStage, "promise 11: a step that a stop interrupts is in flight, and has not failed") {
  const bool throws = GENERATE(false, true);
  const auto slow = [&](Context& ctx) {
    if (count("B") > 5) return;
    block_until_stopped(ctx);
    if (throws) throw std::runtime_error{"interrupted"};
  };
  open({workflow_of(undoable("A").then(undoable("B", slow)))});
  const InstanceId id = engine->start(options.workflows.front()).id();
  for (int run = 1; run <= 5; ++run) {  // More often than it takes to be blamed for crashes.
    await("B", run);
    close(0s);
    reopen();
  }
  CHECK(outcome(id).status() == Status::completed);
  CHECK(trace() == "A B B B B B B");
  CHECK(count_facts(at(id), FactKind::step_failed) == 0);
}

TEST_CASE_METHOD(DurableStage, "promise 11: waiters get EngineStopped, and their instances stay stored") {
  const Workflow workflow = workflow_of(undoable("A").wait_for(go));
  open({workflow});
  const Instance instance = engine->start(workflow);
  auto waiter = std::async(std::launch::async, [&] { instance.wait(); });
  auto runner = std::async(std::launch::async, [&] { engine->run(workflow); });
  engine->submit(workflow, {}, [&](const Result&) { log("ended"); });
  await("A", 3);
  engine->stop();
  CHECK_THROWS_AS(waiter.get(), EngineStopped);
  CHECK_THROWS_AS(runner.get(), EngineStopped);
  CHECK_THROWS_AS(instance.signal(go), EngineStopped);
  CHECK_THROWS_AS(engine->start(workflow), EngineStopped);
  CHECK_THROWS_AS(engine->list(), EngineStopped);
  CHECK(instance.status() == Status::waiting);

  restart();
  CHECK(engine->list({.status = Status::waiting}).size() == 3);
  CHECK(trace() == "A A A");
}

TEST_CASE_METHOD(DurableStage, "promise 12: waiting instances take no memory or room, and no thread is left") {
  const auto threads = [] { return std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {}); };
  std::jthread{[] {}}.join();  // A sanitizer starts its own thread with the first.
  const auto threads_before = threads();
  options.max_active = 8;
  options.retention = 24h;
  open({workflow_of(steps().sleep_for(1h).then(step("A")))});
  for (int i = 0; i < 600; ++i) engine->submit(options.workflows.front());
  await_eviction();
  clock->advance(1h);
  CHECK(count("A") == 600);
  await_eviction();
  GENERATE(true, false) ? close() : die();
  poll_until("its threads have gone", [&] { return threads() <= threads_before; });
}

TEST_CASE_METHOD(DurableStage, "promise 12: a clock that jumps back repeats nothing, and stored timers keep to UTC") {
  const InstanceId id = open_and_begin(steps().sleep_for(1h).then(step("A")).sleep_for(1h).then(step("B")));
  clock->advance(1h);
  clock->jump(-24h);
  suffer(GENERATE(Upset::restart, Upset::crash, Upset::eviction));
  const InstanceId later = begin(options.workflows.front());
  await_eviction();
  clock->advance(2h);
  CHECK(at(later).status() == Status::completed);
  clock->advance(23h - 1s);
  CHECK(trace() == "A A B");
  clock->advance(1s);
  CHECK(at(id).status() == Status::completed);
  CHECK(trace() == "A A B B");
}

}  // namespace test
