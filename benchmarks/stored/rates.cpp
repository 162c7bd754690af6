// Rates and latencies on SQLite, with default options and every commit synced. A rate's clock stops once the engine
// has, so every record and index is written.
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <loomwork/asio.hpp>
#include <loomwork/sqlite.hpp>

#include "../workloads.hpp"
#include "scratch.hpp"

namespace bench {
namespace {

using namespace loomwork;
using namespace std::chrono_literals;
using Steady = std::chrono::steady_clock;

const Var<std::string> input{"input"};

struct CallOut {
  boost::asio::awaitable<void> operator()(Context& ctx) const {
    boost::asio::steady_timer timer{co_await boost::asio::this_coro::executor, 100ms};
    co_await timer.async_wait(boost::asio::use_awaitable);
    Increment{}(ctx);
  }
};

struct Workload {
  const char* name;
  Workflow (*make)();
  int gain;  // Of `value`.
  int total;
  int offered_rate;
};

Workflow external() {
  // clang-format off
  return WorkflowBuilder{"external"}
      .then<Increment>().then<Increment>().if_(is_positive).do_<CallOut>().then<Increment>().then<Increment>()
      .build();
  // clang-format on
}

constexpr std::array workloads{Workload{"approval", &approval, 5, stored_instances, 108'000},
                               Workload{"parallel", &parallel, 4, stored_instances, 62'000},
                               Workload{"external", &external, 5, stored_instances / 2, 23'000}};

/// Thousands of instances a second.
double run(const Workload& load, const std::filesystem::path& file, int first, int count, bool has_keys) {
  const Workflow workflow = load.make();
  Engine engine{{.store = sqlite_store(file), .workflows = {workflow}}};
  Checklist checklist{count};
  const double seconds = seconds_of([&] {
    for (int i = 0; i < count; ++i) {
      OnEnd check = [&checklist, &load, i](const Result& result) {
        checklist.mark(i, result.get(value) == i + load.gain);
      };
      Inputs inputs{value = i, input = input_of(first + i)};
      if (has_keys) {
        engine.submit(workflow, std::move(inputs), Key{random_text(~static_cast<std::uint64_t>(first + i), 32)},
                      std::move(check));
      } else {
        engine.submit(workflow, std::move(inputs), std::move(check));
      }
    }
    engine.wait_idle();
    engine.stop();
  });
  checklist.require_all();
  return count / seconds / 1e3;
}

double rate(const Workload& load) { return run(load, Scratch{}.file(), 0, load.total, false); }

double bytes_an_instance() {
  const Scratch scratch;
  run(workloads[0], scratch.file(), 0, stored_instances, false);
  return static_cast<double>(std::filesystem::file_size(scratch.file())) / stored_instances;
}

/// On a copy of one store that has a million keys, with a new engine.
double rate_past_a_million_keys(bool has_keys) {
  static const Scratch filled;
  if (!std::filesystem::exists(filled.file())) run(workloads[0], filled.file(), 0, instances, true);
  const Scratch scratch;
  backup_sqlite(filled.file(), scratch.file());
  return run(workloads[0], scratch.file(), instances, stored_instances, has_keys);
}

double alone_milliseconds() {
  const Scratch scratch;
  const Workflow workflow = approval();
  Engine engine{{.store = sqlite_store(scratch.file())}};
  int i = 0;
  return 1e3 * median_seconds_of(400, [&] {
           require(engine.run(workflow, {value = 1, input = input_of(++i)}).get(value) == 6, "approval");
         });
}

/// Each instance's time runs from when the schedule says that it starts, so a stall counts against all that it delays.
double p99_milliseconds(const Workload& load) {
  const Scratch scratch;
  const Workflow workflow = load.make();
  Engine engine{{.store = sqlite_store(scratch.file())}};
  const int count = 3 * load.offered_rate;
  std::vector<Steady::duration> times(static_cast<std::size_t>(count), Steady::duration::max());
  const Steady::time_point began = Steady::now();
  const auto due = [&](int i) { return began + (Steady::duration{1s} * i / load.offered_rate); };
  const auto note = [&](const Result& result, int i) {
    if (result.get(value) == i + load.gain) times[static_cast<std::size_t>(i)] = Steady::now() - due(i);
  };
  for (int i = 0; i < count; ++i) {
    if (Steady::now() < due(i)) std::this_thread::sleep_until(due(i) + 200us);
    engine.submit(workflow, {value = i, input = input_of(i)}, [&note, i](const Result& result) { note(result, i); });
  }
  engine.wait_idle();
  std::ranges::sort(times);
  require(times.back() != Steady::duration::max(), "an instance did not end as it should");
  return std::chrono::duration<double, std::milli>{times[times.size() * 99 / 100]}.count();
}

}  // namespace

void add_stored_rates() {
  for (const Workload& load : workloads) {
    add(std::string{"stored_"} + load.name + "/loomwork", [&] { return rate(load); }, 5);
    add(std::string{"stored_p99_"} + load.name + "/loomwork", [&] { return p99_milliseconds(load); }, 3);
  }
  add("stored_bytes/loomwork", bytes_an_instance, 2);
  add("stored_keys/loomwork", [] { return rate_past_a_million_keys(true); }, 3);
  add("stored_keys/no_keys", [] { return rate_past_a_million_keys(false); }, 3);
  add("stored_alone/loomwork", alone_milliseconds, 5);
}

}  // namespace bench
