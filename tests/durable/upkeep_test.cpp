// Finding stored instances again, and getting rid of them.
#include <algorithm>
#include <loomwork/journal/key_table.hpp>

#include "durable_stage.hpp"

namespace test {
namespace {

using Ids = std::vector<InstanceId>;

/// Follows the pages to the end.
Ids listed(const Engine& engine, Filter filter) {
  Ids ids;
  for (std::vector<Instance> page; page = engine.list(filter), !page.empty(); filter.after = page.back().id()) {
    CHECK(page.size() <= filter.limit);
    for (const Instance& instance : page) ids.push_back(instance.id());
  }
  return ids;
}

std::size_t size_of(const std::vector<Store::Row>& rows) {
  std::size_t bytes = 0;
  for (const Store::Row& row : rows) bytes += row.key.size() + row.value.size();
  return bytes;
}

/// Lets a test act between an engine's reading of a record and its reading of what that names.
class Interleaver : public FaultyStore {
 public:
  using FaultyStore::FaultyStore;
  [[nodiscard]] std::vector<Row> scan(Shard shard, const Range& range, std::size_t limit) override {
    if (range.from.front() == 'a' && before_annex) std::exchange(before_annex, {})();
    return FaultyStore::scan(shard, range, limit);
  }
  std::function<void()> before_annex;
};

/// A key table by itself, which merges early.
struct Keys {
  std::shared_ptr<Store> store = memory_store();
  journal::Source source{*store};
  journal::Sealer seal;
  Store::Lease lease;
  std::unique_ptr<journal::KeyTable> table;

  Keys() { reopen(); }
  void reopen() {
    lease = store->acquire(journal::home_shard, "test");
    table = std::make_unique<journal::KeyTable>(source, lease.epoch);
    table->merge_at = 500;
  }
  void commit(journal::Changes changes) {
    store->commit({.epoch = lease.epoch, .entry = {++lease.last, "entry"}, .changes = std::move(changes)});
  }
  void merge() {
    table->load();
    while (table->needs_maintenance()) table->maintain([&](journal::Changes changes) { commit(std::move(changes)); });
  }

  static std::uint64_t hash_of(std::uint64_t number) { return journal::hash_key(1, "test", std::to_string(number)); }
  void write(std::uint64_t from, std::uint64_t to, bool erases = false) {
    for (; from < to; from += 100) {
      std::vector<journal::KeyEntry> entries;
      for (std::uint64_t number = from; number < from + 100; ++number) {
        entries.push_back({hash_of(number), {1, number}, erases});
        if (!erases) table->add(hash_of(number), {1, number});
      }
      commit({table->row_for(entries, seal)});
    }
  }
  [[nodiscard]] std::uint64_t count_found(std::uint64_t from, std::uint64_t to) const {
    std::uint64_t found = 0;
    for (; from < to; ++from)
      found += std::ranges::count(table->candidates(hash_of(from)), InstanceId{1, from}) > 0 ? 1U : 0U;
    return found;
  }
  [[nodiscard]] std::size_t count_rows(const std::string& prefix) const {
    return store->scan(journal::home_shard, journal::key::under(prefix), 1000).size();
  }
};

}  // namespace

TEST_CASE_METHOD(DurableStage, "lists page by workflow, status and time, wherever the instances are") {
  const Workflow even = workflow_of(steps().wait_for(go), "even");
  const Workflow odd = workflow_of(steps().wait_for(go), "odd");
  open({even, odd});
  const TimePoint start = clock->now();
  Ids ids;
  const auto start_twelve = [&] {
    for (int i = 0; i < 12; ++i) {
      ids.push_back(begin(i % 2 == 0 ? even : odd));
      clock->advance(5ms);  // Several share the time that an id tells.
    }
  };
  const auto end_every_third = [&](std::size_t first) {
    for (std::size_t i = first; i < ids.size(); i += 3) at(ids[i]).signal(go);
  };
  const auto check_lists = [&] {
    const auto those = [&](const auto& is_wanted) {
      Ids wanted;
      for (std::size_t i = 0; i < ids.size(); ++i) {
        if (is_wanted(i)) wanted.push_back(ids[i]);
      }
      std::ranges::sort(wanted);
      return wanted;
    };
    CHECK(listed(*engine, {.limit = 5}) == those([](std::size_t) { return true; }));
    CHECK(listed(*engine, {.workflow = "odd", .limit = 1}) == those([](std::size_t i) { return i % 2 == 1; }));
    CHECK(listed(*engine, {.status = Status::completed, .limit = 3}) ==
          those([](std::size_t i) { return i % 3 == 0; }));
    CHECK(listed(*engine, {.workflow = "even", .status = Status::waiting, .limit = 2}) ==
          those([](std::size_t i) { return i % 2 == 0 && i % 3 != 0; }));
    CHECK(listed(*engine, {.limit = 4, .started_from = start + 25ms, .started_before = start + 90ms}) ==
          those([](std::size_t i) { return i >= 5 && i < 18; }));
    CHECK(listed(*engine, {.workflow = "unknown"}).empty());
    CHECK(listed(*engine, {.limit = 0}).empty());
  };
  start_twelve();
  await_eviction();
  start_twelve();
  end_every_third(0);  // The map still has the first four of these as waiting.
  check_lists();

  die();
  store = std::make_shared<FaultyStore>(disk);
  store->hold_commits();  // So that what is recovered from the log stays out of the map.
  options.store = store;
  engine = std::make_unique<Engine>(options);
  check_lists();
  store->resume_commits();
  await_eviction();
  check_lists();
}

TEST_CASE_METHOD(DurableStage, "nothing is deleted unasked, and a purge takes only what it is asked to") {
  const Workflow first = workflow_of(steps().wait_for(go), "first");
  const Workflow second = workflow_of(steps().wait_for(go), "second");
  open({first, second});
  const InstanceId waiting = begin(first);
  const InstanceId cancelled = begin(first);
  const InstanceId late = begin(first);
  const InstanceId early = let_go(begin(first)).id();
  const InstanceId other = let_go(begin(second)).id();
  at(cancelled).cancel();
  clock->advance(std::chrono::days{3650});
  let_go(late);
  suffer(GENERATE(Upset::crash, Upset::eviction));
  CHECK(engine->list().size() == 5);

  CHECK_THROWS_AS(engine->purge({.status = Status::waiting}), UsageError);
  CHECK_THAT(refusal_of<UsageError>([&] { engine->purge(waiting); }), has("it is waiting"));
  CHECK(engine->purge({.workflow = "first", .status = Status::completed, .ended_before = clock->now()}) == 1);
  CHECK_FALSE(engine->find(early));
  CHECK(engine->purge(other));
  CHECK_FALSE(engine->purge(other));
  crash();
  CHECK(listed(*engine, {}) == Ids{waiting, cancelled, late});
  CHECK(engine->purge(Purge{}) == 2);
  CHECK(let_go(waiting).status() == Status::completed);
  CHECK(engine->purge(Purge{}) == 1);  // It was still in the log.
  crash();
  CHECK(engine->list().empty());
}

TEST_CASE_METHOD(DurableStage, "a start key and signal ids outlive a purge by the key window") {
  options.key_window = 24h;
  const Workflow workflow = workflow_of(step("A").wait_for(go));
  open({workflow});
  const InstanceId id = engine->start(workflow, Key{"order"}).id();
  at(id).signal(go, Key{"payment"});
  CHECK(outcome(id).status() == Status::completed);
  CHECK(engine->purge(Purge{}) == 1);
  suffer(GENERATE(Upset::restart, Upset::crash));
  clock->advance(24h - 1s);
  CHECK(engine->purge(Purge{}) == 0);
  CHECK(engine->list().empty());
  CHECK_FALSE(engine->find(workflow, Key{"order"}));

  const Instance remains = engine->start(workflow, Key{"order"});
  CHECK_FALSE(remains.was_new());
  CHECK(remains.id() == id);
  CHECK(remains.wait().status() == Status::completed);
  CHECK_NOTHROW(remains.signal(go, Key{"payment"}));
  CHECK_THROWS_AS(remains.signal(go, Key{"refund"}), InstanceEnded);
  CHECK(trace() == "A");

  clock->advance(1s);
  const InstanceId next = engine->start(workflow, Key{"order"}).id();
  CHECK(next != id);
  engine->purge(Purge{});
  suffer(Upset::crash);
  CHECK(engine->start(workflow, Key{"order"}).id() == next);
  CHECK(rows("i").size() == 1);
}

TEST_CASE_METHOD(DurableStage, "an ended child stays until its parent has ended") {
  const InstanceId parent = open_and_begin(steps().child(workflow_of(step("A"), "child")).wait_for(go));
  const InstanceId child = engine->list({.workflow = "child"}).at(0).id();
  CHECK(engine->purge(Purge{}) == 0);
  CHECK_THAT(refusal_of<UsageError>([&] { engine->purge(child); }), has("before its parent has ended"));
  let_go(parent);
  CHECK(engine->purge(Purge{}) == 2);
  crash();
  CHECK(engine->list().empty());
}

TEST_CASE_METHOD(DurableStage, "an instance that is purged while it is being read is gone, and not damaged") {
  const auto interleaver = std::make_shared<Interleaver>(disk);
  disk = interleaver;
  const InstanceId id = open_and_begin(step("A"), {text = std::string(5000, 'a')});
  restart();
  interleaver->before_annex = [&] { std::jthread{[&] { engine->purge(Purge{}); }}.join(); };
  SECTION("for a list") { CHECK(engine->list().empty()); }
  SECTION("for find") { CHECK_FALSE(engine->find(id)); }
  CHECK(witness->facts(FactKind::incident_raised).empty());
}

TEST_CASE_METHOD(DurableStage, "the history of a purged instance is said to be purged, and not damaged") {
  const auto has_turns_left = [](const Variables& vars) { return vars.get(x) < 300; };
  disk = memory_store();
  const Instance instance = at(
      open_and_begin(steps().while_(has_turns_left).do_("Add", [](Context& ctx) { ctx.update(x, add_one); }), {x = 0}));
  CHECK(engine->purge(instance.id()));
  CHECK_THAT(refusal_of<std::exception>([&] { static_cast<void>(instance.history()); }), has("purged"));
}

TEST_CASE_METHOD(DurableStage, "retention deletes what has been ended for that long, and nothing else") {
  options.retention = 8h;
  const InstanceId waiting = open_and_begin(steps().wait_for(go));
  const InstanceId ended = begin(options.workflows.front());
  clock->advance(2h);
  let_go(ended);
  if (GENERATE(false, true)) crash();
  clock->advance(8h - 1s);
  CHECK(listed(*engine, {}) == Ids{waiting, ended});
  clock->advance(1h + 1s);  // It looks eight times in that span.
  CHECK(listed(*engine, {}) == Ids{waiting});
}

TEST_CASE_METHOD(DurableStage, "with a retention the store stops growing") {
  disk = memory_store();
  options.observers.clear();
  options.retention = options.key_window = 1h;
  const auto has_turns_left = [](const Variables& vars) { return vars.get(x) < vars.get(y); };
  const auto rewrite = [](Context& ctx) {
    ctx.update(x, add_one);
    if (ctx.get(x) % 100 == 0) ctx.set(text, std::string(5000, 'b'));
  };
  const Workflow child = workflow_of(steps().while_(has_turns_left).do_("Rewrite", rewrite), "child");
  open({workflow_of(steps().child(child).sleep_for(1min))});
  const Workflow& workflow = options.workflows.front();
  const bool is_keyed = GENERATE(false, true);
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < 50; ++i) {
      Inputs inputs{x = 0, y = i % 10 == 0 ? 400 : 1, text = std::string(i % 2 == 0 ? 5000 : 1, 'a')};
      const Key key{std::to_string((100 * round) + i)};
      is_keyed ? engine->submit(workflow, std::move(inputs), key) : engine->submit(workflow, std::move(inputs));
    }
    engine->wait_idle();
    if (round == 1) crash();
    CHECK_FALSE(rows("a").empty());
    clock->advance(3h);
    CHECK(size_of(rows("aitx")) == 0);
    CHECK(disk->read_log(journal::home_shard, 1, 1000).size() < 10);
  }
  // What is left of the keys waits for a merge, which the next tests are about.
  CHECK(rows("kr").empty() == !is_keyed);
}

TEST_CASE_METHOD(Keys, "keys are found before, during and after their merge into sorted runs") {
  write(0, 400);
  CHECK_FALSE(table->needs_maintenance());
  write(400, 1000);
  if (GENERATE(false, true)) reopen();
  table->maintain([&](journal::Changes changes) {
    CHECK(count_found(0, 1000) == 1000);
    commit(std::move(changes));
  });
  CHECK(count_rows("r") == 0);
  CHECK(count_rows("k") > 1);
  CHECK(count_found(0, 1100) == 1000);

  write(1000, 2500);
  merge();  // So many reads have also earned a filter.
  CHECK(count_found(0, 3000) == 2500);
  merge();
  write(2500, 3000);
  merge();
  CHECK(count_found(0, 3100) == 3000);
  reopen();
  CHECK(count_found(0, 3100) == 3000);
}

TEST_CASE_METHOD(Keys, "a merge of keys that is cut short loses none, and erased keys leave nothing behind") {
  write(0, 1000);
  int commits_left = GENERATE(0, 1);
  CHECK_THROWS_AS(table->maintain([&](journal::Changes changes) {
    if (commits_left-- == 0) throw StoreError{"cut"};
    commit(std::move(changes));
  }),
                  StoreError);
  if (GENERATE(false, true)) reopen();
  CHECK(count_found(0, 1000) == 1000);

  write(0, 500, true);
  merge();
  CHECK(count_found(0, 500) == 0);
  CHECK(count_found(500, 1000) == 500);
  write(500, 1000, true);
  merge();
  CHECK(count_found(0, 1000) == 0);
  CHECK(count_rows("r") == 0);
  CHECK(count_rows("k") == 1);
}

}  // namespace test
