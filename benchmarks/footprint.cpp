// Memory: the bytes of a waiting instance, and the heap allocations of a running one.
#include <malloc.h>

#include <cstdlib>
#include <loomwork/loomwork.hpp>
#include <new>

#include "workloads.hpp"

namespace {
// NOLINTBEGIN(*-non-const-global-variables): operator new has nowhere else to look
std::atomic<bool> is_counting{false};
std::atomic<std::uint64_t> allocations{0};
// NOLINTEND(*-non-const-global-variables)
}  // namespace

// NOLINTBEGIN(*-no-malloc, *-inconsistent-declaration-parameter-name)
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  if (is_counting.load(std::memory_order_relaxed)) allocations.fetch_add(1, std::memory_order_relaxed);
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc{};
}
[[gnu::noinline]] void* operator new(std::size_t bytes, std::align_val_t alignment) {
  if (is_counting.load(std::memory_order_relaxed)) allocations.fetch_add(1, std::memory_order_relaxed);
  if (void* memory = memalign(static_cast<std::size_t>(alignment), bytes)) return memory;
  throw std::bad_alloc{};
}
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
// NOLINTEND(*-no-malloc, *-inconsistent-declaration-parameter-name)

namespace bench {
namespace {

using namespace loomwork;
using namespace std::chrono_literals;

/// With malloc's own overhead.
double heap_bytes() {
  const struct mallinfo2 info = mallinfo2();
  return static_cast<double>(info.uordblks + info.hblkhd);
}

double bytes_each_waiting(const Fragment& wait) {
  const Workflow workflow = WorkflowBuilder{"waiting"}.then<Left>().then(wait).then<Increment>().build();
  Engine engine;
  const double before = heap_bytes();
  for (int i = 0; i < instances; ++i) engine.submit(workflow, {value = i}, [](const Result&) {});
  engine.wait_idle();
  const double bytes = heap_bytes() - before;
  require(engine.list({.status = Status::waiting, .limit = instances}).size() == instances, "not all are waiting");
  return bytes / instances;
}

template <class Start>
double allocations_a_thousand(Start start) {
  const Workflow workflow = parallel();
  Engine engine;
  const auto run = [&] {
    for (int i = 0; i < instances; ++i) start(engine, workflow, i);
    engine.wait_idle();
  };
  run();
  allocations = 0;
  is_counting = true;
  run();
  is_counting = false;
  return 1000.0 * static_cast<double>(allocations) / instances;
}

}  // namespace

void add_footprint() {
  add("waiting_for_timer/loomwork", [] { return bytes_each_waiting(steps().sleep_for(1h)); }, 2);
  add("waiting_for_signal/loomwork", [] { return bytes_each_waiting(steps().wait_for(Signal<>{"go"})); }, 2);
  add(
      "allocations_submit/loomwork",
      [] {
        return allocations_a_thousand([](Engine& engine, const Workflow& workflow, int i) {
          engine.submit(workflow, {value = i},
                        [i](const Result& result) { benchmark::DoNotOptimize(result.get(value) + i); });
        });
      },
      3);
  add(
      "allocations_run/loomwork",
      [] {
        return allocations_a_thousand(
            [](Engine& engine, const Workflow& workflow, int i) { engine.run(workflow, {value = i}); });
      },
      3);
}

}  // namespace bench
