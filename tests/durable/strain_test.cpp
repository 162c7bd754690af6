// Stored instances where something is stretched: deep families, the thread limit, a lease that runs out, damage.
#include <loomwork/journal/fields.hpp>
#include <loomwork/journal/seal.hpp>

#include "durable_stage.hpp"

namespace test {
namespace {

/// Its leases run out unless they are renewed.
class LeasingStore : public FaultyStore {
 public:
  using FaultyStore::FaultyStore;
  Lease acquire(Shard shard, std::string_view owner) override {
    Lease lease = FaultyStore::acquire(shard, owner);
    lease.lasts = 30ms;
    return lease;
  }
  void renew(Shard shard, Epoch epoch) override {
    FaultyStore::renew(shard, epoch);
    ++renewals;
  }
  std::atomic<int> renewals{0};
};

}  // namespace

TEST_CASE_METHOD(DurableStage, "a family 300 deep leaves memory and comes back") {
  const Workflow nest = WorkflowBuilder{"nest"}
                            .then("Count", [](Context& ctx) { ctx.set(x, ctx.get(x) + 1); })
                            .if_([](const Variables& vars) { return vars.get(x) < 300; })
                            .do_(steps().child("nest"))
                            .else_(steps().wait_for(go))
                            .build();
  open({nest});
  const InstanceId id = begin(nest, {x = 0});
  suffer(GENERATE(Upset::restart, Upset::crash, Upset::eviction));
  at(id).cancel();
  CHECK(outcome(id).status() == Status::cancelled);
  CHECK(engine->list({.status = Status::cancelled, .limit = 1000}).size() == 300);
}

TEST_CASE("with a store too, activities that fill every thread may each call run()") {
  constexpr int threads = 16;
  Story story;
  Engine engine{{.store = memory_store(), .max_threads = threads}};
  const Workflow inner = workflow_of(steps().then("A", nothing).then("B", sets(x, 1)), "inner");
  const Workflow outer = workflow_of(story.step("Outer", [&](Context&) {
    story.await("Outer", threads);
    if (engine.run(inner).get(x) == 1) story.log("done");
  }));
  for (int i = 0; i < 2 * threads; ++i) engine.submit(outer);
  story.await("done", 2 * threads);
  engine.wait_idle();
  CHECK(engine.list({.status = Status::completed}).size() == std::size_t{4} * threads);
}

TEST_CASE("a lease that can run out is renewed while the engine is idle") {
  const auto store = std::make_shared<LeasingStore>(memory_store());
  Engine engine{{.store = store}};
  poll_until("three renewals", [&] { return store->renewals >= 3; });
  CHECK(engine.run(workflow_of(steps().then("A", sets(x, 1)))).get(x) == 1);
}

TEST_CASE_METHOD(DurableStage, "a block that restarts as a unit gets the signals that it had taken again") {
  const Signal<int> amount{"amount"};
  const auto block = steps().wait_for(amount, x).wait_for(amount, y).then(step("Use", defers()));
  const InstanceId id = open_and_begin(steps().then(block).restart_as_unit());
  at(id).signal(amount, 1, Key{"first"});
  at(id).signal(amount, 2, Key{"second"});
  const Deferred lost = take("Use");
  crash();
  take("Use").complete();
  CHECK(outcome(id).get(x) == 1);
  CHECK(outcome(id).get(y) == 2);
  CHECK(count_facts(at(id), FactKind::block_restarted) == 1);
}

TEST_CASE_METHOD(DurableStage, "a damaged record that the log has facts for is one incident, and its facts are kept") {
  const Workflow workflow = workflow_of(steps().wait_for(go).then(step("A", defers())));
  open({workflow});
  const InstanceId damaged = begin(workflow);
  const InstanceId sound = begin(workflow);
  await_eviction();
  store->on_commit([this](const Store::Commit&) { store->cut(); });  // Before any tick can write a record.
  at(damaged).signal(go);
  die();

  const Store::Lease lease = disk->acquire(journal::home_shard, "vandal");
  detail::Writer no_facts;
  journal::Packer{no_facts}(lease.last + 1, 0, 0);
  disk->commit({.epoch = lease.epoch,
                .entry = {lease.last + 1, journal::Sealer{}(no_facts.view())},
                .changes = {{journal::key::block(damaged), "garbage"}}});
  disk->release(journal::home_shard, lease.epoch);

  reopen();
  CHECK_THAT(at(damaged).wait().error().message, has("is damaged"));
  CHECK(at(sound).status() == Status::waiting);
  close();
  CHECK(disk->get(journal::home_shard, journal::key::block(damaged)) == "garbage");
  CHECK(rows("a").size() == 1);
}

}  // namespace test
