// What a release has stored, every later one opens and runs to the end.
#include <loomwork/testing/faulty_store.hpp>

#include "fixture_workflows.hpp"
#include "store/temp_dir.hpp"

namespace test::fixture {
namespace {

void check_store_of_format_1(const std::filesystem::path& file) {
  Story story;
  const auto clock = std::make_shared<ManualClock>(written_at + 10min);
  Engine engine{{.store = sqlite_store(file), .workflows = workflows(story, false), .clock = clock}};
  const auto find = [&](const char* workflow, const char* key) {
    return engine.find(workflow, Key{key}).value_or(Instance{});
  };
  engine.wait_idle();
  CHECK(story.trace() == "During");
  CHECK(find("crash", "in flight").wait().get(total) == 7);
  CHECK(count_facts(find("crash", "in flight"), FactKind::step_interrupted) == 1);

  CHECK(engine.list({.workflow = "sale", .status = Status::completed}).size() == 20);
  CHECK(find("sale", "done-7").wait().get(total) == 7);
  CHECK(find("sale", "done-7").history().front().time == written_at);
  CHECK(find("sale", "failed").wait().error().code == "unpaid");
  CHECK_FALSE(engine.find("sale", Key{"purged"}));
  CHECK_FALSE(engine.start(workflows(story, false).front(), Key{"purged"}).was_new());

  find("sale", "waiting").signal(paid, 30);
  const Result sold = find("sale", "waiting").wait();
  CHECK(sold.get(total) == 30);
  CHECK(sold.get(scan) == large_scan());
  CHECK(sold.get(order).customer == "Zoë");
  CHECK(sold.get(order).parts == std::vector{1, 300, -70'000});
  CHECK(sold.get(order).tier == Tier::gold);
  CHECK(sold.get(order).patience == 90s);
  find("sale", "to cancel").cancel();
  CHECK(find("sale", "to cancel").wait().status() == Status::cancelled);
  find("sale", "done-7").signal(paid, 0, Key{"payment"});  // A repeat, so it is no error after the end.

  const Instance counting = find("count", "stalled");
  CHECK(counting.wait().error().message == "out of ink");
  counting.retry();
  CHECK(counting.wait().get(total) == 400);
  CHECK(count_facts(counting, FactKind::step_completed) == 401);

  clock->advance(50min - 1s);
  CHECK(find("batch", "parent").status() == Status::waiting);
  clock->advance(1s);
  CHECK(find("batch", "parent").wait().get(total) == 106);
  CHECK(story.trace() == "During Ship undo-Reserve Stamp Cool Sum");
  for (const Instance& instance : engine.list()) CHECK(has_ended(instance.status()));
}

/// Leaves records of every kind, and a log with facts that no record covers.
void write_store(const std::filesystem::path& file) {
  Story story;
  const std::vector<Workflow> all = workflows(story, true);
  const auto store = std::make_shared<FaultyStore>(sqlite_store(file));
  Options options{.store = store, .workflows = all, .clock = std::make_shared<ManualClock>(written_at), .grace = 0s};
  {
    Engine engine{options};
    for (int i = 0; i < 20; ++i) engine.start(all[0], Key{"done-" + std::to_string(i)}).signal(paid, i, Key{"payment"});
    engine.start(all[0], Key{"failed"}).signal(paid, -1);
    const Instance purged = engine.start(all[0], Key{"purged"});
    purged.terminate();
    engine.start(all[0], {order = {"Zoë", {1, 300, -70'000}, Tier::gold, 90s}, scan = large_scan()}, Key{"waiting"});
    engine.start(all[0], Key{"to cancel"});
    engine.start(all[1], {total = 100}, Key{"parent"});
    engine.start(all[2], {total = 0}, Key{"stalled"});
    engine.wait_idle();
    engine.purge(purged.id());
  }
  Engine engine{options};
  engine.start(all[3], {total = 0}, Key{"in flight"});
  const Deferred in_flight = story.take("During");
  store->cut();
}

}  // namespace

TEST_CASE("the store that was written in format 1 opens, and every instance in it runs to its end") {
  const TempDir folder;
  std::filesystem::copy_file(std::filesystem::path{FIXTURES} / "format-1.db", folder / "store.db");
  check_store_of_format_1(folder / "store.db");
}

// With LOOMWORK_FIXTURE set to a new file, this keeps the store there: the way to add a fixture for a new format.
TEST_CASE("so does one that this version writes") {
  const TempDir folder;
  write_store(folder / "store.db");
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  if (const char* const kept = std::getenv("LOOMWORK_FIXTURE")) std::filesystem::copy_file(folder / "store.db", kept);
  check_store_of_format_1(folder / "store.db");
}

}  // namespace test::fixture
