// Makes a store fail at each call in turn, and restarts engines in the middle of random graphs.
//
// A cut engine is destroyed before the next one opens. So what its steps do after the cut lies in the record before
// all that its successor does, as if its process had died a little later with nothing more stored.
#include <array>
#include <atomic>
#include <cstdlib>
#include <future>
#include <loomwork/store.hpp>
#include <loomwork/testing/faulty_store.hpp>
#include <random>
#include <thread>

#include "audit.hpp"
#include "machine/random_plan.hpp"

namespace test {
namespace {

using Steady = std::chrono::steady_clock;
using orders::Audit;
using orders::Due;
using orders::Errand;

/// A cut shows only as a store that never answers, so nothing may wait long for one.
Options impatient(Options options) {
  options.grace = 1ms;
  options.store_timeout = 2ms;
  return options;
}

/// False if the store has failed it, which a caller answers by trying again.
bool gets_through(const auto& call) {
  try {
    call();
    return true;
  } catch (const StoreDamaged&) {
    throw;
  } catch (const StoreBusy&) {
    throw;
  } catch (const StoreError&) {
    return false;
  }
}

/// Runs `trial(0)`, `trial(1)` and on, until one returns nothing. Several run at once, since they mostly wait.
/// Returns what they have found wrong, and leaves in `count` how many there were.
std::string run_trials(unsigned& count, const std::function<std::optional<std::string>(unsigned)>& trial) {
  std::atomic<unsigned> next = 0;
  std::atomic<unsigned> done = 0;
  const auto work = [&]() -> std::string {
    while (true) {
      const unsigned number = next++;
      std::optional<std::string> faults;
      try {
        faults = trial(number);
      } catch (const std::exception& error) {
        faults = error.what();
      }
      if (!faults) return {};
      if (!faults->empty()) return "trial " + std::to_string(number) + ": " + *faults + "\n";
      ++done;
    }
  };
  std::array<std::future<std::string>, 12> workers;
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  std::string faults;
  for (auto& worker : workers) faults += worker.get();
  count = done;
  return faults;
}

/// One process: it opens the store, serves the errands until `is_done` or a cut, and stops its engine.
void live(const std::shared_ptr<FaultyStore>& store, const Record& record, const std::vector<Errand>& errands,
          const std::function<bool(const Engine&, const orders::Caller&)>& is_done) {
  const Options options = impatient(orders::options_for(store, record));
  std::optional<Engine> engine;
  while (!store->is_cut() && !gets_through([&] { engine.emplace(options); })) {
  }
  if (!engine) return;
  orders::Caller caller{*engine, options.workflows.front(), record};
  for (const Errand errand : errands) caller.take(errand);
  for (const auto deadline = Steady::now() + 30s; !is_done(*engine, caller) && !store->is_cut();) {
    gets_through([&] { caller.serve_next(); });
    if (Steady::now() > deadline)
      throw std::runtime_error{"the engine has not gone on: " + engine->stats().store_error};
  }
}

bool has_no_errand(const Engine& /*engine*/, const orders::Caller& caller) { return caller.load() == 0; }

/// So that the commits of ticks, which write snapshots and trim the log, are among the calls.
void await_eviction(const Engine& engine, const FaultyStore& store) {
  for (const auto deadline = Steady::now() + 30s; engine.stats().in_memory > 0 && !store.is_cut();) {
    if (Steady::now() > deadline) throw std::runtime_error{"an idle instance has stayed in memory"};
    std::this_thread::sleep_for(2ms);  // Nothing announces it.
  }
}

std::vector<Errand> starts_of(std::initializer_list<int> numbers) {
  std::vector<Errand> errands;
  for (const int order : numbers) errands.push_back({order, Due::start});
  return errands;
}

/// Leaves orders that a stopped engine has parked, and others only in the log, one in the middle of its Charge.
void leave_unfinished_work(const std::shared_ptr<Store>& inner, Audit& audit) {
  live(std::make_shared<FaultyStore>(inner), audit.record(), starts_of({0, 1, 2}),
       [&](const Engine&, const orders::Caller&) { return audit.have_started(3); });
  const auto store = std::make_shared<FaultyStore>(inner);
  const Record record = [&](const Line& line) {
    audit.take(line);
    if (line.kind == Line::Kind::ran && line.step == "Charge") store->cut();
  };
  live(store, record, starts_of({5, 6}), has_no_errand);
}

enum class Setting : std::uint8_t { new_store, unfinished_work, eviction };

struct Mishap {
  StoreFault kind;
  bool cuts;
};

/// Empty if the engine made fewer calls than that.
std::optional<std::string> fail_call(std::uint64_t call, Mishap fault, Setting setting) {
  const std::shared_ptr<Store> inner = memory_store();
  Audit audit;
  if (setting == Setting::unfinished_work) leave_unfinished_work(inner, audit);
  const auto store = std::make_shared<FaultyStore>(inner);
  fault.cuts ? store->cut_at(call, fault.kind) : store->fail_call(call, fault.kind);
  std::vector<Errand> errands = audit.errands();
  if (setting == Setting::new_store) errands = starts_of({0, 1, 2, 3});
  if (setting == Setting::eviction) errands = starts_of({9});
  bool must_evict = setting == Setting::eviction;
  live(store, audit.record(), errands, [&](const Engine& engine, const orders::Caller& caller) {
    if (must_evict && audit.have_started(1)) {
      await_eviction(engine, *store);
      must_evict = false;
    }
    return has_no_errand(engine, caller);
  });
  const bool was_reached = store->counts().calls >= call;
  store->cut();  // A lease that could not be released ends with its process.
  if (fault.cuts) audit.finish(inner, audit.errands());
  const std::string verdict = audit.verdict(inner);
  return was_reached || !verdict.empty() ? std::optional{verdict} : std::nullopt;
}

/// One random graph, whose steps fail at random, on engine after engine until it ends.
/// Its conditions count their calls, so they may answer otherwise after a restart, which the engine must allow.
class GraphTrial {
 public:
  explicit GraphTrial(unsigned seed) : seed_(seed), random_(seed) {}

  std::string run() {
    const Plan plan = PlanMaker{random_}.make(2 + static_cast<int>(seed_ % 3));
    const Workflow workflow = workflow_of(build(plan, [this](Context& ctx) { act(ctx); }, 1ms));
    const auto deadline = Steady::now() + 30s;
    // Lives grow longer, or a step could be cut off for ever.
    for (unsigned life = 0; !result_; ++life) {
      if (Steady::now() > deadline) return "it never ended";
      live_for(workflow, 1 + (random_() % (6 + (2 * life))), life > 0 && seed_ % 5 == 0);
    }
    Engine engine{{.store = inner_, .workflows = {workflow}}};
    const std::optional<Instance> instance = engine.find(workflow, Key{"one"});
    if (!instance) return "it is not in the store";
    judge_end(*instance, *result_);
    return faults_;
  }

 private:
  void act(Context& ctx) {
    const std::string key = ctx.idempotency_key();
    take({Line::Kind::ran, 0, ctx.attempt(), {}, ctx.step(), key, ctx.get(text)});
    if (std::hash<std::string>{}(ctx.step() + std::to_string(seed_ + ++runs_)) % 16 < seed_ % 4)
      throw std::runtime_error{"boom"};
    ctx.update(text, [](std::string& keys, const std::string& own) { keys += own + " "; }, key);
  }

  void take(const Line& line) {
    const std::lock_guard lock{mutex_};
    if (line.kind == Line::Kind::wrong) faults_ += line.values + "\n";
    if (line.kind == Line::Kind::told) committed_.insert(newest_[line.step]);
    if (line.kind != Line::Kind::ran) return;
    if (committed_.contains(line.key)) faults_ += line.step + " ran again after it had committed\n";
    Line& last = runs_by_key_.try_emplace(line.key, line).first->second;
    if (last.step != line.step) faults_ += line.step + " has the key of " + last.step + "\n";
    if (last.count == line.count && last.trail != line.trail) faults_ += line.step + " ran again with other values\n";
    last = line;
    newest_[line.step] = line.key;
    for (const std::string& key : words_in(line.trail)) committed_.insert(key);
  }

  void live_for(const Workflow& workflow, std::uint64_t commits, bool cancels) {
    const auto store = std::make_shared<FaultyStore>(inner_);
    const bool cuts = random_() % 3 != 0;
    store->on_commit([commits, cuts, own = store.get()](const Store::Commit&) {
      if (cuts && own->counts().commits == commits) own->cut();
    });
    Engine engine{{.store = store,
                   .workflows = {workflow},
                   .observers = {std::make_shared<Witness>([this](const Line& line) { take(line); })},
                   .store_timeout = 2ms}};
    for (const auto deadline = Steady::now() + 10s;
         !result_ && store->counts().commits < commits && Steady::now() < deadline;) {
      gets_through([&] {
        const Instance instance = engine.start(workflow, {text = ""}, Key{"one"});
        if (cancels) instance.cancel();
        std::optional<Result> result = instance.wait_for(200us);
        if (result && has_ended(result->status())) result_ = std::move(result);
        if (instance.status() == Status::incident) retry(instance);
      });
    }
    engine.stop(cuts ? 1ms : 10s);
  }

  /// A compensation that throws leaves an incident.
  static void retry(const Instance& instance) {
    try {
      instance.retry();
    } catch (const UsageError&) {
      // A failure in another branch has swept it away.
    }
  }

  void judge_end(const Instance& instance, const Result& seen) {
    if (instance.status() != seen.status() || instance.wait().get(text) != seen.get(text))
      faults_ += "the stored result is not the one that was seen\n";
    std::map<std::string, int> unmatched;
    std::set<std::string> keys;
    for (const std::string& key : words_in(seen.get(text))) {
      if (!keys.insert(key).second) faults_ += runs_by_key_[key].step + " has committed twice\n";
      ++unmatched[runs_by_key_[key].step];
    }
    if (!std::ranges::includes(keys, committed_)) faults_ += "a step that had committed is lost\n";
    for (const Fact& fact : instance.history()) {
      if (fact.kind == FactKind::step_completed) --unmatched[fact.step];
    }
    for (const auto& [step, count] : unmatched) {
      if (count != 0) faults_ += "the history does not have each completion of " + step + " once\n";
    }
    const bool may_fail = seed_ % 4 != 0 || count_facts(instance, FactKind::step_timed_out) > 0;
    const bool is_possible = seen.status() == Status::completed || (seen.status() == Status::failed && may_fail) ||
                             (seen.status() == Status::cancelled && seed_ % 5 == 0);
    if (!is_possible)
      faults_ += "it has ended as " + std::string{to_string(seen.status())} + ": " + seen.error().message + "\n";
  }

  unsigned seed_;
  std::mt19937 random_;
  std::shared_ptr<Store> inner_ = memory_store();
  std::optional<Result> result_;
  std::atomic<unsigned> runs_ = 0;

  std::mutex mutex_;  // Guards the rest while an engine runs.
  std::map<std::string, Line> runs_by_key_;
  std::map<std::string, std::string> newest_;  // The key of each step.
  std::set<std::string> committed_;
  std::string faults_;
};

}  // namespace

TEST_CASE("a fault at any call of the store loses nothing that was acknowledged, and repeats nothing committed") {
  const Setting setting = GENERATE(Setting::new_store, Setting::unfinished_work, Setting::eviction);
  const bool cuts = GENERATE(false, true);
  const bool loses_reply = GENERATE(false, true);
  CAPTURE(setting, cuts, loses_reply);
  const Mishap fault{loses_reply ? StoreFault::lose_reply : StoreFault::refuse, cuts};
  unsigned calls = 0;
  const std::string faults = run_trials(calls, [&](unsigned number) { return fail_call(number + 1, fault, setting); });
  REQUIRE(faults == "");  // NOLINT(*-container-size-empty): so that it is shown
  CHECK(calls > 20);
}

TEST_CASE("random graphs end, and repeat no committed step, across cuts and restarts") {
  const char* const asked = std::getenv("LOOMWORK_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  const unsigned seeds = asked != nullptr ? static_cast<unsigned>(std::stoul(asked)) : 500;
  unsigned count = 0;
  const std::string faults = run_trials(
      count, [&](unsigned seed) { return seed < seeds ? std::optional{GraphTrial{seed}.run()} : std::nullopt; });
  REQUIRE(faults == "");  // NOLINT(*-container-size-empty): so that it is shown
  CHECK(count == seeds);
}

}  // namespace test
