// Taskflow's side. Each instance is one submission, in two forms; the table takes the faster.
#include <array>
#include <optional>
#include <taskflow/taskflow.hpp>

#include "case.hpp"

namespace bench {
namespace {

/// The place of one instance in flight.
struct alignas(64) Slot : Case {
  Checklist* checklist = nullptr;
  std::atomic<bool> is_busy{false};
  tf::Taskflow graph;

  void finish(bool is_right) {
    checklist->mark(number, is_right);
    is_busy.store(false, std::memory_order_release);
  }
};

// Each shape is written once, over `task(work, predecessors...)`.

struct Approval {
  static constexpr int count = instances;
  static void define(Slot& slot, auto task, auto last) {
    auto a = task([&slot] { slot.increment(); });
    auto b = task([&slot] { slot.increment(); }, a);
    auto c = task([&slot] { slot.increment_if_positive(); }, b);
    std::array d{task([&slot] { slot.increment(); }, c)};
    last([&slot] { slot.increment(), slot.finish(slot.approval_is_right()); }, d);
  }
};

struct Parallel {
  static constexpr int count = instances;
  static void define(Slot& slot, auto task, auto last) {
    auto a = task([&slot] { slot.increment(); });
    auto b = task([&slot] { slot.increment(); }, a);
    auto c = task([&slot] { slot.increment_if_positive(); }, b);
    std::array branches{task([&slot] { slot.set_left(); }, c), task([&slot] { slot.set_right(); }, c)};
    last([&slot] { slot.increment(), slot.finish(slot.parallel_is_right()); }, branches);
  }
};

struct FanOut {
  static constexpr int count = fan_out_instances;
  static void define(Slot& slot, auto task, auto last) {
    auto first = task([&slot] { slot.increment(); });
    std::array<decltype(first), fan_out_width> branches;
    for (auto& branch : branches) branch = task([&slot] { slot.read(); }, first);
    last([&slot] { slot.increment(), slot.finish(slot.fan_out_is_right()); }, branches);
  }
};

template <class Shape>
void define_graph(Slot& slot) {
  Shape::define(
      slot, [&](auto work, auto... before) { return slot.graph.emplace(work).succeed(before...); },
      [&](auto work, auto& before) {
        tf::Task last = slot.graph.emplace(work);
        for (const tf::Task& each : before) last.succeed(each);
      });
}

template <class Shape, class Submit>
double throughput(unsigned workers, std::vector<Slot>& slots, Submit submit) {
  tf::Executor executor{workers};
  return millions_a_second(Shape::count, [&](int count) {
    Checklist checklist{count};
    for (int i = 0; i < count; ++i) {
      Slot& slot = slots[static_cast<std::size_t>(i) % slots.size()];
      while (slot.is_busy.load(std::memory_order_acquire)) std::this_thread::yield();
      slot.is_busy.store(true, std::memory_order_relaxed);
      static_cast<Case&>(slot) = {i, i};
      slot.checklist = &checklist;
      submit(executor, slot);
    }
    executor.wait_for_all();
    checklist.require_all();
  });
}

template <class Shape>
double pooled_throughput(unsigned workers, std::size_t in_flight) {
  std::vector<Slot> slots(in_flight);
  for (Slot& slot : slots) define_graph<Shape>(slot);
  return throughput<Shape>(workers, slots, [](tf::Executor& executor, Slot& slot) { executor.run(slot.graph); });
}

template <class Shape>
double async_throughput(unsigned workers) {
  std::vector<Slot> slots(256);
  return throughput<Shape>(workers, slots, [](tf::Executor& executor, Slot& slot) {
    Shape::define(
        slot, [&](auto work, auto... before) { return executor.silent_dependent_async(work, before...); },
        [&](auto work, auto& before) { executor.silent_dependent_async(work, before.begin(), before.end()); });
  });
}

/// With a worker for each core, and with a core left for the thread that submits.
template <class Shape>
void add_forms(const std::string& workload) {
  for (unsigned workers = std::max(1U, cores() - 1); workers <= cores(); ++workers) {
    const std::string name = workload + "/taskflow/" + std::to_string(workers) + "_workers/";
    for (const std::size_t in_flight : {32U, 256U, 2048U}) {
      add(
          name + "pooled_" + std::to_string(in_flight), [=] { return pooled_throughput<Shape>(workers, in_flight); },
          5);
    }
    add(name + "dependent_async", [=] { return async_throughput<Shape>(workers); }, 2);
  }
}

void define_grid(tf::Taskflow& graph, int rows, int columns) {
  std::vector<tf::Task> above(static_cast<std::size_t>(rows > 1 ? columns : 0));
  for (int row = 0; row < rows; ++row) {
    tf::Task previous;
    for (std::size_t column = 0; std::cmp_less(column, columns); ++column) {
      tf::Task task = graph.emplace([] {});
      if (column > 0) task.succeed(previous);
      if (row > 0) task.succeed(above[column]);
      if (rows > 1) above[column] = task;
      previous = task;
    }
  }
}

double nanoseconds_a_node(int rows, int columns, unsigned workers = cores()) {
  tf::Taskflow graph;
  define_grid(graph, rows, columns);
  tf::Executor executor{workers};
  return median_seconds_of(21, [&] { executor.run(graph).wait(); }) * 1e9 / (rows * columns);
}

double build_nanoseconds_a_node(int rows, int columns) {
  std::optional<tf::Taskflow> graph;
  define_grid(graph.emplace(), rows, columns);
  graph.reset();
  return seconds_of([&] { define_grid(graph.emplace(), rows, columns); }) * 1e9 / (rows * columns);
}

double latency_microseconds() {
  Checklist checklist{1};
  Slot slot;
  slot.checklist = &checklist;
  define_graph<Approval>(slot);
  tf::Executor executor;
  return 1e6 * median_seconds_of(20'000, [&] {
           slot.value = 0;
           executor.run(slot.graph).wait();
           require(slot.approval_is_right(), "approval");
         });
}

}  // namespace

void add_taskflow() {
  add_forms<Approval>("approval");
  add_forms<Parallel>("parallel");
  add_forms<FanOut>("fan_out");
  add("wavefront/taskflow", [] { return nanoseconds_a_node(wavefront_side, wavefront_side); });
  // For the record only: with one worker it cannot run a Dag in parallel.
  add("wavefront/serial_taskflow", [] { return nanoseconds_a_node(wavefront_side, wavefront_side, 1); });
  add("chain/taskflow", [] { return nanoseconds_a_node(1, chain_length); });
  add("build_wavefront/taskflow", [] { return build_nanoseconds_a_node(wavefront_side, wavefront_side); });
  add("build_chain/taskflow", [] { return build_nanoseconds_a_node(1, chain_length); });
  add("build_long_chain/taskflow", [] { return build_nanoseconds_a_node(1, 10 * chain_length); }, 3);
  add("latency/taskflow", latency_microseconds);
}

}  // namespace bench
