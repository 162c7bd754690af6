// loomwork's side of the speed rows, through the public interface and with default options.
#include <latch>
#include <loomwork/loomwork.hpp>
#include <optional>
#include <thread>

#include "workloads.hpp"

namespace bench {
namespace {

using namespace loomwork;
using namespace std::chrono_literals;

double nanoseconds_a_node(int rows, int columns) {
  const Workflow workflow = grid(rows, columns);
  Engine engine;
  return median_seconds_of(21, [&] { engine.run(workflow); }) * 1e9 / (rows * columns);
}

double build_nanoseconds_a_node(int rows, int columns) {
  std::optional<Workflow> built = grid(rows, columns);
  built.reset();
  return seconds_of([&] { built = grid(rows, columns); }) * 1e9 / (rows * columns);
}

double latency_microseconds() {
  const Workflow workflow = approval();
  Engine engine;
  return median_seconds_of(20'000, [&] { require(engine.run(workflow, {value = 1}).get(value) == 6, "approval"); }) *
         1e6;
}

/// Each instance's on_end submits the next, so that the engine's threads are the only ones at work.
struct alignas(64) Relay {
  Engine* engine;
  const Workflow* workflow;
  int left;
  bool all_right = true;

  void pass() {
    engine->submit(*workflow, {value = left}, [this](const Result& result) {
      all_right = all_right && result.get(value) == left + 5;
      if (--left > 0) pass();
    });
  }
};

double relay_rate(unsigned threads) {
  const Workflow workflow = approval();
  Engine engine{{.threads = threads}};
  return threads * millions_a_second(2 * instances, [&](int each) {
           std::vector<Relay> relays(threads, Relay{&engine, &workflow, each});
           for (Relay& relay : relays) relay.pass();
           engine.wait_idle();
           require(std::ranges::all_of(relays, [](const Relay& relay) { return relay.all_right && relay.left == 0; }),
                   "relay");
         });
}

double bare_loop_rate(unsigned threads) {
  return threads * millions_a_second(200 * instances, [&](int each) {
           std::vector<std::jthread> running(threads);
           for (std::jthread& thread : running) {
             thread = std::jthread{[each] {
               std::uint64_t state = 1;
               for (int i = 0; i < each; ++i) benchmark::DoNotOptimize(state = (state * 6364136223846793005U) + 1);
             }};
           }
         });
}

double blocking_milliseconds(int width) {
  auto branches = WorkflowBuilder{"blocking"}.parallel();
  for (int i = 0; i < width; ++i)
    branches.branch("block " + std::to_string(i), [](Context&) { std::this_thread::sleep_for(200ms); });
  const Workflow workflow = branches.join().build();
  std::optional<Engine> engine;
  return seconds_of([&] { engine.emplace().run(workflow); }) * 1e3;
}

}  // namespace

void add_loomwork() {
  add("approval/loomwork", [] {
    return throughput(approval(), instances, [](const Result& result, int i) { return result.get(value) == i + 5; });
  });
  add("parallel/loomwork", [] {
    return throughput(parallel(), instances, [](const Result& result, int i) {
      return result.get(value) == i + 4 && result.get(left) == i + 4 && result.get(right) == i + 5;
    });
  });
  add("fan_out/loomwork", [] {
    return throughput(fan_out(), fan_out_instances,
                      [](const Result& result, int i) { return result.get(value) == i + 2; });
  });
  add("wavefront/loomwork", [] { return nanoseconds_a_node(wavefront_side, wavefront_side); });
  add("chain/loomwork", [] { return nanoseconds_a_node(1, chain_length); });
  add("build_wavefront/loomwork", [] { return build_nanoseconds_a_node(wavefront_side, wavefront_side); });
  add("build_chain/loomwork", [] { return build_nanoseconds_a_node(1, chain_length); });
  add("build_long_chain/loomwork", [] { return build_nanoseconds_a_node(1, 10 * chain_length); }, 3);
  add("latency/loomwork", latency_microseconds);
  for (unsigned threads = 2; threads <= cores(); threads *= 2) {
    const std::string name = "scaling_to_" + std::to_string(threads);
    add(name + "/loomwork", [threads] { return relay_rate(threads) / relay_rate(threads / 2); });
    add(name + "/bare", [threads] { return bare_loop_rate(threads) / bare_loop_rate(threads / 2); });
  }
  add("blocking/loomwork", [] { return blocking_milliseconds(fan_out_width); }, 5);
  add("blocking/one_branch", [] { return blocking_milliseconds(1); }, 5);
}

}  // namespace bench
