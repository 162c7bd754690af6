// What must not grow with a store: opening it, and a query of it. Each opening is timed in a process of its own.
#include <csignal>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <loomwork/sqlite.hpp>
#include <random>

#include "../workloads.hpp"
#include "scratch.hpp"

namespace bench {
namespace {

using namespace loomwork;
using namespace std::chrono_literals;

const Var<std::string> input{"input"};
const Signal<> go{"go"};

Workflow sleeper() { return WorkflowBuilder{"sleeper"}.then<Increment>().sleep_for(24h).then<Increment>().build(); }

void add_sleepers(Engine& engine, const Workflow& workflow, int count) {
  for (int i = 0; i < count; ++i) engine.submit(workflow, {value = i, input = input_of(i)});
}

double resident_megabytes() {
  std::ifstream status{"/proc/self/status"};
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  double kilobytes = 0;
  status >> kilobytes;
  return kilobytes / 1000;
}

struct Opening {
  double milliseconds = 0;
  double megabytes = 0;
};

Opening in_a_child(const std::string& job, const Scratch& scratch) {
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  setenv("LOOMWORK_BENCH_JOB", job.c_str(), 1);               // NOLINT(concurrency-mt-unsafe): no engine is running
  setenv("LOOMWORK_BENCH_STORE", scratch.file().c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  setenv("LOOMWORK_BENCH_PROGRAM", program.c_str(), 1);       // NOLINT(concurrency-mt-unsafe)
  // NOLINTNEXTLINE(cert-env33-c): a fixed command
  const std::unique_ptr<FILE, int (*)(FILE*)> child{popen("exec \"$LOOMWORK_BENCH_PROGRAM\" --child", "r"), &pclose};
  std::array<char, 128> line{};
  require(child && fgets(line.data(), line.size(), child.get()) != nullptr, "a child did not answer");
  Opening opening;
  std::istringstream{line.data()} >> opening.milliseconds >> opening.megabytes;
  return opening;
}

const Scratch& store_of_sleepers() {
  static const Scratch scratch;
  if (!std::filesystem::exists(scratch.file())) in_a_child("fill", scratch);
  return scratch;
}

double open_empty() {
  const Scratch scratch;
  in_a_child("open", scratch);
  return in_a_child("open", scratch).milliseconds;
}

double open_after(const std::string& death) {
  in_a_child(death, store_of_sleepers());
  return in_a_child("open", store_of_sleepers()).milliseconds;
}

/// One in ten waits, and the others have ended. All have keys.
class Filled {
 public:
  explicit Filled(int count) : count_(count) {
    Engine engine{{.store = sqlite_store(scratch_.file())}};
    for (int i = 0; i < count; ++i) engine.submit(workflow_, {value = i, input = input_of(i)}, key_of(i));
    engine.wait_idle();
  }

  /// Median microseconds. The pages are spread evenly, so that no instance is in memory from an earlier one.
  double list(Status status) {
    constexpr int pages = 80;
    Engine engine{{.store = sqlite_store(scratch_.file()), .workflows = {workflow_}}};
    std::vector<InstanceId> places;
    places.reserve(pages);
    for (int i = 0; i < pages; ++i) places.push_back(find_one(engine, count_ / 90 * i).id());
    return 1e6 * median_seconds_of(pages, [&] {
             require(engine.list({.workflow = "order", .status = status, .after = places.back()}).size() == 100,
                     "a page");
             places.pop_back();
           });
  }
  double find() {
    Engine engine{{.store = sqlite_store(scratch_.file()), .workflows = {workflow_}}};
    return 1e6 *
           median_seconds_of(2000, [&] { find_one(engine, std::uniform_int_distribution{0, count_ - 1}(random_)); });
  }

 private:
  static Key key_of(int i) { return Key{random_text(~static_cast<std::uint64_t>(i), 32)}; }
  Instance find_one(const Engine& engine, int number) {
    const std::optional<Instance> found = engine.find(workflow_, key_of(number));
    require(found.has_value(), "a key");
    return found.value_or(Instance{});
  }

  Scratch scratch_;
  int count_;
  std::mt19937 random_{std::random_device{}()};
  Workflow workflow_ = WorkflowBuilder{"order"}
                           .then<Increment>()
                           .if_([](const Variables& vars) { return vars.get(value) % 10 == 0; })
                           .do_(steps().wait_for(go))
                           .build();
};

Filled& filled(bool is_large) {
  if (is_large) {
    static Filled large{instances};
    return large;
  }
  static Filled small{instances / 10};
  return small;
}

}  // namespace

/// It answers with how long the opening took, until the engine was idle, and with the most memory that it has had.
void run_stored_child() {
  const std::string job = getenv("LOOMWORK_BENCH_JOB");     // NOLINT(concurrency-mt-unsafe)
  const std::string file = getenv("LOOMWORK_BENCH_STORE");  // NOLINT(concurrency-mt-unsafe)
  const Workflow workflow = sleeper();
  std::unique_ptr<Engine> engine;
  const double seconds = seconds_of([&] {
    engine = std::make_unique<Engine>(Options{.store = sqlite_store(file), .workflows = {workflow}});
    engine->wait_idle();
  });
  if (job != "open") add_sleepers(*engine, workflow, job == "fill" ? instances : instances / 20);
  if (job != "die_under_load") engine->wait_idle();
  if (job == "die_at_rest") std::this_thread::sleep_for(1s);
  std::cout << seconds * 1e3 << " " << resident_megabytes() << std::endl;  // NOLINT(performance-avoid-endl)
  if (job.starts_with("die")) static_cast<void>(std::raise(SIGKILL));
}

void add_stored_sizes() {
  add("stored_open/loomwork", [] { return in_a_child("open", store_of_sleepers()).milliseconds; });
  add("stored_open_killed/loomwork", [] { return open_after("die_at_rest"); }, 3);
  add("stored_open_killed_busy/loomwork", [] { return open_after("die_under_load"); }, 3);
  for (const std::string row : {"stored_open", "stored_open_killed", "stored_open_killed_busy"})
    add(row + "/empty", open_empty);
  add("stored_open_memory/loomwork", [] { return in_a_child("open", store_of_sleepers()).megabytes; }, 3);
  for (const bool is_large : {true, false}) {
    const std::string size = is_large ? "/loomwork" : "/a_tenth";
    add("stored_list_ended" + size, [=] { return filled(is_large).list(Status::completed); }, 5);
    add("stored_list_waiting" + size, [=] { return filled(is_large).list(Status::waiting); }, 5);
    add("stored_find" + size, [=] { return filled(is_large).find(); }, 5);
  }
}

}  // namespace bench
