// What comes back from the store besides plain steps: children, callbacks, coroutines, and instances that kill.
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <loomwork/asio.hpp>

#include "durable_stage.hpp"

namespace test {
namespace {

namespace asio = boost::asio;

struct OutOfStock : std::runtime_error {
  OutOfStock() : std::runtime_error("out of stock") {}
};

Upset any_upset() { return GENERATE(Upset::restart, Upset::crash, Upset::eviction); }

template <class T>
bool is_pending(const std::future<T>& future) {
  return future.wait_for(20ms) == std::future_status::timeout;
}

struct CrashLoop : DurableStage {
  void kill() {
    log("killed");
    store->cut();
  }
  /// Opens one engine after another, until one lives to raise an incident.
  void live_until_an_incident() {
    const auto has_incident = [&] { return !witness->facts(FactKind::incident_raised).empty(); };
    for (int life = 0; life < 12; ++life) {
      poll_until("a crash or an incident", [&] { return store->is_cut() || has_incident(); });
      if (has_incident()) return;
      die();
      log("life");
      reopen();
    }
    FAIL("the killer was never found");
  }
};

}  // namespace

TEST_CASE_METHOD(DurableStage, "a stored child gives its result to a parent that was read back") {
  const Workflow inner = workflow_of(step("A").sleep_for(1h).then(step("B", sets(x, 7))), "inner");
  const Workflow middle = workflow_of(steps().child(inner).output(x), "middle");
  const InstanceId id = open_and_begin(steps().child(middle).output(x, y).then(step("Z")), {x = 1});
  const Upset upset = GENERATE(Upset::restart, Upset::crash, Upset::eviction, Upset::late_crash);
  suffer(upset);
  CHECK(at(id).status() == Status::waiting);
  clock->advance(1h);
  CHECK(outcome(id).get(y) == 7);
  suffer(upset);
  CHECK(outcome(id).get(x) == 1);
  CHECK(trace() == "A B Z");
  CHECK(engine->list({.status = Status::completed}).size() == 3);
  CHECK(engine->list().size() == 3);
}

TEST_CASE_METHOD(DurableStage, "a child's end that was stored reaches its parent after a crash") {
  const bool fails = GENERATE(false, true);
  const auto order = [&](Context& ctx) { fails ? throw OutOfStock{} : ctx.set(x, 7); };
  const Workflow child = workflow_of(steps().sleep_for(1h).then(step("Order", order)), "child");
  const InstanceId id =
      open_and_begin(steps()
                         .try_(steps().child(child).output(x).then(step("Z")))
                         .catch_<std::logic_error>(step("Wrong"))
                         .catch_<OutOfStock>(step("Reorder", [&](Context& ctx) { log(ctx.error().message); })));
  if (GENERATE(false, true)) await_eviction();
  close();
  clock->advance(1h);
  witness->upon(FactKind::instance_ended, "", [&] {
    store->cut();
    log("cut");
  });
  reopen();
  await("cut");
  crash();
  CHECK(outcome(id).status() == Status::completed);
  CHECK(trace() == (fails ? "Order cut Reorder out of stock" : "Order cut Z"));
  if (!fails) CHECK(outcome(id).get(x) == 7);
}

TEST_CASE_METHOD(DurableStage, "a child's failure keeps its type while the child is undone over a restart") {
  const Workflow child = workflow_of(
      step("A").with_compensation(steps().sleep_for(1h)).then("Order", [](Context&) { throw OutOfStock{}; }), "child");
  const Workflow middle = workflow_of(steps().child(child), "middle");
  const InstanceId id = open_and_begin(
      steps().try_(steps().child(middle)).catch_<TimedOut>(step("Wrong")).catch_<OutOfStock>(step("Reorder")));
  suffer(any_upset());
  clock->advance(1h);
  CHECK(outcome(id).status() == Status::completed);
  CHECK(trace() == "A Reorder");
}

TEST_CASE_METHOD(DurableStage, "a stored child's incident shows on its parent, whose retry reaches it") {
  const auto flaky = [](Context& ctx) { ctx.attempt() < 3 ? throw std::runtime_error{"down"} : void(); };
  const Workflow inner = workflow_of(step("A", flaky).incident_on_failure(), "inner");
  const InstanceId id = open_and_begin(steps().child(workflow_of(steps().child(inner), "middle")).then(step("Z")));
  const Upset upset = any_upset();
  for (int i = 0; i < 2; ++i) {
    suffer(upset);
    CHECK(engine->list({.status = Status::incident}).size() == 3);
    CHECK(outcome(id).error().step == "A");
    CHECK(outcome(id).error().message == "down");
    at(id).retry();
    settle();
  }
  CHECK(outcome(id).status() == Status::completed);
  CHECK(trace() == "A A A Z");
}

TEST_CASE_METHOD(DurableStage, "a stored child is cancelled and awaited before its parent is undone") {
  const Workflow child =
      workflow_of(step("B").with_compensation(steps().sleep_for(1h).then(step("undo-B"))).wait_for(go), "child");
  const InstanceId id = open_and_begin(undoable("A").child(child));
  const Upset upset = any_upset();
  suffer(upset);
  at(id).cancel();
  settle();
  suffer(upset == Upset::eviction ? Upset::crash : upset);
  CHECK(trace() == "A B");
  clock->advance(1h);
  CHECK(trace() == "A B undo-B undo-A");
  CHECK(engine->list({.status = Status::cancelled}).size() == 2);
}

TEST_CASE_METHOD(DurableStage, "a child that is found by itself brings its parent back") {
  const Workflow child = workflow_of(steps().wait_for(go).then("A", sets(x, 7)), "child");
  const InstanceId id = open_and_begin(steps().child(child).output(x));
  suffer(any_upset());
  let_go(engine->list({.workflow = "child"}).at(0).id());
  engine->wait_idle();
  crash();
  CHECK(outcome(id).get(x) == 7);
}

TEST_CASE_METHOD(DurableStage, "on_end outlives its instance's leaving memory") {
  const Workflow workflow = workflow_of(steps().sleep_for(1h).wait_for(go).then("A", sets(x, 7)));
  open({workflow});
  const auto tell = [&](const Result& result) { log("ended-" + std::to_string(result.get(x))); };
  engine->submit(workflow, {}, Key{"one"}, tell);
  await_eviction();
  clock->advance(1h);
  await_eviction();
  engine->submit(workflow, {}, Key{"one"}, tell);
  let_go(engine->list().at(0).id());
  engine->wait_idle();
  CHECK(trace() == "ended-7 ended-7");
}

TEST_CASE_METHOD(DurableStage, "the instances of a workflow that is not listed go on when it is first started") {
  const Workflow workflow = workflow_of(step("A").sleep_for(1h).then(step("B")));
  open({});
  const InstanceId id = begin(workflow);
  suffer(GENERATE(Upset::restart, Upset::crash));
  clock->advance(1h);
  CHECK(at(id).status() == Status::waiting);
  CHECK_THAT(refusal_of<DefinitionError>([&] { at(id).wait(); }), has("add it to .workflows"));
  CHECK_THAT(refusal_of<DefinitionError>([&] { begin(workflow_of(step("Other"))); }), has("has changed"));
  CHECK(trace() == "A");

  begin(workflow);
  CHECK(at(id).status() == Status::completed);
  CHECK(count("A") == 2);
  CHECK(count("B") == 1);
}

// NOLINTBEGIN(*-capturing-lambda-coroutines): each lambda outlives its coroutine

TEST_CASE_METHOD(DurableStage, "a coroutine that is suspended at a crash or a stop runs again") {
  const auto fetch = [&](Context& ctx) -> asio::awaitable<void> {
    const Duration pause = count("Fetch") == 0 ? 24h : 0h;
    log("Fetch");
    ctx.update(x, add_one);
    co_await asio::steady_timer{co_await asio::this_coro::executor, pause}.async_wait(asio::use_awaitable);
  };
  open({workflow_of(step("A").then("Fetch", fetch).then(step("Z")))});
  const InstanceId id = engine->start(options.workflows.front(), {x = 0}).id();
  await("Fetch");
  GENERATE(true, false) ? close(0s) : die();
  reopen();
  CHECK(outcome(id).get(x) == 1);
  CHECK(trace() == "A Fetch Fetch Z");
}

// NOLINTEND(*-capturing-lambda-coroutines)

TEST_CASE_METHOD(DurableStage, "the answer to a deferred step counts only for the engine that asked") {
  const InstanceId id = open_and_begin(step("A", defers()));
  const Deferred stale = take("A");
  GENERATE(true, false) ? close(0s) : die();
  reopen();
  const Deferred fresh = take("A");
  stale.set(x, 1);
  stale.complete();
  settle();
  CHECK(at(id).status() == Status::running);
  fresh.set(x, 2);
  fresh.complete();
  restart();
  CHECK(outcome(id).get(x) == 2);
  CHECK(trace() == "A A");
}

TEST_CASE_METHOD(DurableStage, "an async_ call completes only once the store has it") {
  const Workflow workflow = workflow_of(undoable("A").wait_for(go).wait_for(go));
  const Workflow quick = workflow_of(steps().then("A", sets(x, 7)), "quick");
  open({workflow, quick});
  const auto once_stored = [&](const auto& call) {
    store->hold_commits();
    auto future = call();
    store->await_held_commit();
    CHECK(is_pending(future));
    store->resume_commits();
    return future.get();
  };
  CHECK(once_stored([&] { return engine->async_run(quick, asio::use_future); }).get(x) == 7);
  const InstanceId id = once_stored([&] { return engine->async_start(workflow, {}, Key{"k"}, asio::use_future); }).id();
  settle();
  suffer(Upset::crash);
  once_stored([&] { return at(id).async_signal(go, asio::use_future); });
  suffer(Upset::crash);
  CHECK(count_facts(at(id), FactKind::signal_taken) == 1);

  auto waiter = at(id).async_wait(asio::use_future);
  engine->async_stop(1min, asio::use_future).get();
  CHECK_THROWS_AS(waiter.get(), EngineStopped);
  restart();
  once_stored([&] { return at(id).async_cancel(asio::use_future); });
  CHECK(at(id).async_wait(asio::use_future).get().status() == Status::cancelled);
  CHECK(trace() == "A undo-A");
}

TEST_CASE_METHOD(DurableStage, "async_run, like run, says so if its start is not confirmed in time") {
  options.store_timeout = 20ms;
  open({workflow_of(step("A"))});
  store->hold_commits();
  CHECK_THROWS_AS(engine->run(options.workflows.front()), OutcomeUnknown);
  CHECK_THROWS_AS(engine->async_start(options.workflows.front(), {}, asio::use_future).get(), OutcomeUnknown);
  auto ran = engine->async_run(options.workflows.front(), asio::use_future);
  REQUIRE(ran.wait_for(10s) == std::future_status::ready);
  CHECK_THROWS_AS(ran.get(), OutcomeUnknown);
}

TEST_CASE_METHOD(CrashLoop, "an activity that kills each process becomes an incident, and no bystander does") {
  // One is in flight at the first two crashes only; the other at each that it is let run in.
  const auto quick = [&](Context& ctx) {
    if (count("life") < 2) block_until_stopped(ctx);
  };
  const auto slow = [&](Context& ctx) {
    if (count("found") == 0) defers()(ctx);
  };
  const auto killer = [&](Context&) {
    if (count("found") > 0) return;
    await("sent");
    for (const char* other : {"Quick", "Slow"}) await(other, std::min(count("life") + 1, 2));
    kill();
  };
  std::vector workflows{workflow_of(step("Quick", quick), "quick"), workflow_of(step("Slow", slow), "slow"),
                        workflow_of(steps().wait_for(go).then(step("Killer", killer)).with_retry(3), "killer")};
  // Suspects take their turns in the order in which the store first saw their workflows.
  const bool killer_is_first = GENERATE(false, true);
  for (const std::size_t first : {killer_is_first ? 2U : 1U, 0U}) {
    open({workflows[first]});
    close();
  }
  open(workflows);
  const InstanceId quick_one = engine->start(workflows[0]).id();
  const InstanceId slow_one = engine->start(workflows[1]).id();
  const Instance guilty = engine->start(workflows[2]);
  guilty.signal(go);
  log("sent");
  live_until_an_incident();

  CHECK(outcome(guilty.id()).error().step == "Killer");
  CHECK_THAT(outcome(guilty.id()).error().message, has("the process died each time"));
  CHECK(count("killed") == (killer_is_first ? 5 : 6));
  CHECK(outcome(quick_one).status() == Status::completed);
  die();
  log("found");
  reopen();
  CHECK(outcome(slow_one).status() == Status::completed);
  CHECK(witness->facts(FactKind::incident_raised).size() == 1);

  CHECK(at(guilty.id()).status() == Status::incident);
  at(guilty.id()).retry();
  CHECK(outcome(guilty.id()).status() == Status::completed);
}

TEST_CASE_METHOD(CrashLoop, "a condition after a timer that kills each process becomes an incident") {
  const auto kills_for_one = [&](const Variables& vars) {
    if (vars.get(x) == 1 && count("found") == 0) kill();
    return true;
  };
  open({workflow_of(steps().sleep_for(1h).if_(kills_for_one).do_(step("A")))});
  std::vector<InstanceId> ids;
  for (int i = 0; i < 3; ++i) ids.push_back(begin(options.workflows.front(), {x = i}));
  close();
  clock->advance(1h);
  reopen();
  live_until_an_incident();

  CHECK(outcome(ids[0]).status() == Status::completed);
  CHECK(outcome(ids[2]).status() == Status::completed);
  CHECK(outcome(ids[1]).status() == Status::incident);
  CHECK_THAT(outcome(ids[1]).error().message, has("the process died each time"));
  CHECK(witness->facts(FactKind::incident_raised).size() == 1);
  log("found");
  at(ids[1]).retry();
  CHECK(outcome(ids[1]).status() == Status::completed);
}

TEST_CASE_METHOD(CrashLoop, "a condition that kills is found, however recovery comes to it") {
  const auto kills = [&](const Variables&) {
    kill();
    return true;
  };
  const Fragment killer = steps().if_(kills).do_(step("A"));
  const Fragment sleeper = steps().sleep_for(1h);
  Fragment way;
  SECTION("before the engine has committed anything") { way = steps().then(sleeper).then(killer); }
  SECTION("after a child's end") { way = steps().child(workflow_of(sleeper, "child")).then(killer); }
  SECTION("at a child's start") { way = steps().then(sleeper).child(workflow_of(killer, "child")); }
  SECTION("after the second of two timers") {
    way = steps().parallel().branch(sleeper).branch(steps().sleep_for(2h).then(killer)).join();
  }
  SECTION("after another condition") { way = steps().then(sleeper).if_(always).do_(killer); }
  const InstanceId id = open_and_begin(way);
  close();
  clock->advance(2h);
  reopen();
  live_until_an_incident();
  CHECK_THAT(outcome(id).error().message, has("the process died each time"));
}

TEST_CASE_METHOD(CrashLoop, "an activity that kills is found in a child, a compensation and a block that restarts") {
  const Fragment killer = step("Killer", [&](Context&) { kill(); });
  Fragment way;
  SECTION("a child") { way = steps().child(workflow_of(killer, "child")); }
  SECTION("a compensation") { way = step("A").with_compensation(killer).then(throwing("B")); }
  SECTION("a block") { way = steps().then(undoable("A").then(killer)).restart_as_unit(); }
  const InstanceId id = open_and_begin(steps().sleep_for(1h).then(way));
  close();
  clock->advance(1h);
  reopen();
  live_until_an_incident();
  CHECK(outcome(id).status() == Status::incident);
  CHECK(outcome(id).error().step == "Killer");
  CHECK(count("killed") == 5);
}

TEST_CASE_METHOD(DurableStage, "a step that was in flight at three crashes still gets its chance to finish") {
  const InstanceId id = open_and_begin(step("Long", defers()));
  for (int crashes = 0; crashes < 3; ++crashes) {
    const Deferred lost = take("Long");
    crash();
  }
  take("Long").complete();
  CHECK(outcome(id).status() == Status::completed);
}

}  // namespace test
