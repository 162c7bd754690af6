// Faults that other durable engines have had, and stores that must be refused.
#include <future>
#include <latch>
#include <loomwork/journal/seal.hpp>

#include "durable_stage.hpp"

namespace test {
namespace {

/// Writes to a store that no engine has. Unless `entry` is given, the log gains one with no facts.
void tamper(Store& store, journal::Changes changes, const std::optional<std::string>& entry = {}) {
  const Store::Lease lease = store.acquire(journal::home_shard, "vandal");
  detail::Writer no_facts;
  no_facts.natural(lease.last + 1);
  no_facts.natural(0);  // Its writer,
  no_facts.natural(0);  // and its size.
  store.commit({.epoch = lease.epoch,
                .entry = {lease.last + 1, entry.value_or(journal::Sealer{}(no_facts.view()))},
                .changes = std::move(changes)});
  store.release(journal::home_shard, lease.epoch);
}

}  // namespace

TEST_CASE_METHOD(DurableStage, "a graceful stop keeps finished work") {
  const Workflow workflow = workflow_of(step("A")
                                            .then(step("B",
                                                       [&](Context& ctx) {
                                                         await("stopping");
                                                         ctx.set(x, 7);
                                                       }))
                                            .then(step("C", [](Context& ctx) { ctx.set(y, ctx.get(x)); })));
  open({workflow});
  const InstanceId id = engine->start(workflow, Key{"one"}).id();
  await("B");
  store->hold_commits();
  auto stopped = std::async(std::launch::async, [&] { engine->stop(1min); });
  poll_until("the stop has begun",
             [&] { return detail::outcome_of([&] { engine->start(workflow, Key{"one"}); }) != nullptr; });
  log("stopping");
  store->await_held_commit();
  CHECK(stopped.wait_for(20ms) == std::future_status::timeout);
  store->resume_commits();
  stopped.get();
  CHECK(trace() == "A B stopping");

  crash();  // Whatever stop() has not stored is lost.
  CHECK(outcome(id).get(y) == 7);
  CHECK(trace() == "A B stopping C");
  CHECK(count_facts(at(id), FactKind::step_interrupted) == 0);
}

TEST_CASE_METHOD(DurableStage, "a definition changes under an instance") {
  const Workflow old = WorkflowBuilder{"order"}.version(1).then(step("A")).wait_for(go).then(step("B")).build();
  const auto changed = [&](int version) {
    return WorkflowBuilder{"order"}
        .version(version)
        .then(step("A"))
        .then(step("X"))
        .wait_for(go)
        .then(step("C"))
        .build();
  };
  open({old});
  const InstanceId first = begin(old);
  GENERATE(true, false) ? close() : die();

  const std::string before = contents();
  CHECK_THAT(refusal_of<DefinitionError>([&] { open({changed(1)}); }),
             has("workflow \"order\" version 1 has changed") && has("gains \"X\", \"C\" and loses \"B\"") &&
                 has(".version()"));
  CHECK((contents() == before));

  open({old, changed(2)});
  CHECK(let_go(first).status() == Status::completed);
  CHECK(trace() == "A B");
  CHECK(let_go(begin(options.workflows.back())).status() == Status::completed);
  CHECK(trace() == "A B A X C");
}

TEST_CASE_METHOD(DurableStage, "one stored start key, many callers") {
  constexpr int callers = 16;
  const Workflow workflow = workflow_of(step("A", [&](Context& ctx) {
    await("returned", callers);
    ctx.set(x, 7);
  }));
  open({workflow});
  std::vector<Instance> handles(callers);
  {
    std::latch together{callers};
    std::vector<std::jthread> threads;
    for (Instance& handle : handles) {
      threads.emplace_back([&] {
        together.arrive_and_wait();
        handle = engine->start(workflow, Key{"order-1"});
        log("returned");
      });
    }
  }
  const InstanceId id = handles.front().id();
  CHECK(std::ranges::count(handles, id, &Instance::id) == callers);
  CHECK(std::ranges::count(handles, true, &Instance::was_new) == 1);
  CHECK(outcome(id).get(x) == 7);
  CHECK(engine->list().size() == 1);

  suffer(GENERATE(Upset::restart, Upset::crash));
  const Instance again = engine->start(workflow, Key{"order-1"});
  CHECK(again.id() == id);
  CHECK_FALSE(again.was_new());
  CHECK(again.wait().get(x) == 7);
  engine->wait_idle();
  CHECK(count("A") == 1);
}

TEST_CASE_METHOD(DurableStage, "a long history slows nothing") {
  disk = memory_store();
  options.observers.clear();
  std::map<int, std::uint64_t> bytes_after;  // So many turns.
  const auto note = [&](Context& ctx) {
    if (ctx.get(x) % 1000 != 0) return;
    const FaultyStore::Counts counts = store->counts();
    bytes_after[ctx.get(x)] = counts.bytes_read + counts.bytes_written;
  };
  const auto turn = [&](Context& ctx) {
    note(ctx);
    ctx.update(x, add_one);
  };
  const Workflow workflow = workflow_of(
      steps().while_([](const Variables& vars) { return vars.get(x) < 20'000; }).do_("Add", turn).then("End", note));
  open({workflow});
  const Result result = engine->run(workflow, {x = 0});
  CHECK(result.get(x) == 20'000);
  CHECK(bytes_after.at(20'000) - bytes_after.at(19'000) <= 2 * (bytes_after.at(1000) - bytes_after.at(0)));

  crash();
  CHECK(count_facts(at(result.id()), FactKind::step_completed) == 20'001);
}

TEST_CASE_METHOD(DurableStage, "one unreadable instance") {
  const Workflow workflow = workflow_of(steps().sleep_for(1h).then(step("A")));
  open({workflow});
  std::vector<InstanceId> ids;
  for (int i = 0; i < 100; ++i) ids.push_back(engine->start(workflow).id());
  settle();
  close();
  const InstanceId damaged = ids[49];
  const std::string key = journal::key::block(damaged);
  const std::optional<std::string> record = disk->get(journal::home_shard, key);
  REQUIRE(record);
  const std::string garbage = GENERATE(as<std::string>{}, "garbage", "\x01 garbage that has the right version");
  tamper(*disk, {{key, garbage}});

  reopen();
  clock->advance(1h);
  CHECK(count("A") == 99);
  const std::vector<Fact> reports = witness->facts(FactKind::incident_raised);
  REQUIRE(reports.size() == 1);
  CHECK(reports.front().instance == damaged);
  CHECK_THAT(reports.front().detail, has(to_string(damaged)) && has("is damaged: "));
  CHECK(outcome(damaged).status() == Status::incident);
  CHECK(outcome(damaged).error().message == reports.front().detail);
  CHECK_THROWS_AS(at(damaged).retry(), StoreDamaged);

  CHECK(engine->list({.limit = 1000}).size() == 100);
  CHECK(engine->list({.status = Status::completed, .limit = 1000}).size() == 99);
  CHECK(engine->list({.status = Status::incident}).size() == 1);
  CHECK(engine->purge({.status = Status::completed}) == 99);
  REQUIRE(engine->list().size() == 1);
  CHECK(engine->list().front().id() == damaged);
  close();
  CHECK(disk->get(journal::home_shard, key) == garbage);

  SECTION("it goes on once it is mended") {
    tamper(*disk, {{key, record}});
    reopen();
    CHECK(outcome(damaged).status() == Status::completed);
  }
  SECTION("it can be purged by id") {
    reopen();
    CHECK(engine->purge(damaged));
    restart();
    settle();
    CHECK(engine->list().empty());
    close();
    CHECK(rows("itx").empty());
  }
}

TEST_CASE_METHOD(DurableStage, "no stored timer outlives its reason") {
  const Signal<> ok{"ok"};
  const Workflow workflow = workflow_of(steps().first_of().on(ok).after(1h, step("Late")).join());
  open({workflow});
  const InstanceId first = begin(workflow);
  const InstanceId second = begin(workflow);
  await_eviction();
  CHECK(rows("t").size() == 2);

  clock->advance(1min);
  at(first).signal(ok);
  CHECK(at(first).status() == Status::completed);
  at(second).cancel();
  CHECK(at(second).status() == Status::cancelled);
  const auto histories = [&] { return std::pair{history_in_words(at(first)), history_in_words(at(second))}; };
  const auto before = histories();
  if (GENERATE(false, true)) crash();
  poll_until("the store holds no timer", [&] { return rows("t").empty(); });

  restart();
  clock->advance(2h);
  CHECK(count("Late") == 0);
  CHECK(histories() == before);
}

TEST_CASE_METHOD(DurableStage, "a second engine is refused, and the first goes on") {
  const bool is_in_memory = GENERATE(false, true);
  if (is_in_memory) disk = memory_store();
  const InstanceId id = open_and_begin(step("A").wait_for(go).then(step("B")));
  await_eviction();
  const auto open_another = [&] { const Engine second{{.store = disk, .workflows = options.workflows}}; };
  CHECK_THAT(refusal_of<StoreBusy>(open_another), has(disk->name()) && has("in use"));
  if (!is_in_memory) {
    CHECK_THAT(refusal_of<StoreBusy>([&] { const Engine second{{.store = sqlite_store(folder / "store.db")}}; }),
               has("store.db") && has("in use"));
  }
  CHECK(let_go(id).status() == Status::completed);
  CHECK(trace() == "A B");
  CHECK(witness->store_errors().empty());
}

TEST_CASE_METHOD(DurableStage, "an engine whose store another has taken over writes no more, and says so") {
  disk = memory_store();
  options.store_timeout = 10s;
  const InstanceId id = open_and_begin(step("A").wait_for(go).then(step("B")));
  await_eviction();
  disk->release(journal::home_shard, 1);  // As if its lease had run out.
  Engine{{.store = disk, .workflows = options.workflows}}.stop();
  const std::string before = contents();

  CHECK_THAT(refusal_of<OutcomeUnknown>([&] { at(id).signal(go); }), has("another engine has written"));
  CHECK_THAT(engine->stats().store_error, has("another engine has written"));
  close();
  CHECK(trace() == "A");
  CHECK((contents() == before));
  reopen();
  CHECK(let_go(id).status() == Status::completed);
}

TEST_CASE_METHOD(DurableStage, "a store that cannot be trusted is refused with the cause, and left as it was") {
  open_and_begin(step("A").wait_for(go).then(step("B")));
  die();
  std::string cause;
  const auto flipped = [](std::string bytes) {
    bytes.back() ^= 1;
    return bytes;
  };
  const Store::Entry newest = disk->read_log(journal::home_shard, 1, 1000).back();
  const std::string next_entry = "entry " + std::to_string(newest.position + 1) + " of the log";
  const std::string manifest = disk->get(journal::home_shard, journal::key::manifest()).value_or("");

  SECTION("a log entry with one wrong bit, though a sound one follows") {
    tamper(*disk, {}, flipped(newest.bytes));
    tamper(*disk, {});
    cause = next_entry + " in " + disk->name() + " is damaged: zstd says";
  }
  SECTION("a sound log entry in the wrong place") {
    tamper(*disk, {}, newest.bytes);
    cause = next_entry + " in " + disk->name() + " is damaged";
  }
  SECTION("a newer journal format") {
    tamper(*disk, {{journal::key::manifest(), "\x02" + manifest.substr(1)}});
    cause = "has journal format 2, and this loomwork reads up to 1";
  }
  SECTION("a damaged manifest") {
    tamper(*disk, {{journal::key::manifest(), flipped(manifest)}});
    cause = "the manifest or a definition in " + disk->name() + " is damaged";
  }
  SECTION("no manifest") {
    tamper(*disk, {{journal::key::manifest(), std::nullopt}});
    cause = "holds data but no manifest";
  }

  const std::string before = contents();
  for (int attempt = 0; attempt < 2; ++attempt)  // The second shows that the first has let go.
    CHECK_THAT(refusal_of<StoreError>([&] { reopen(); }), has(cause) && has(disk->name()));
  CHECK((contents() == before));
  CHECK(trace() == "A");
}

}  // namespace test
