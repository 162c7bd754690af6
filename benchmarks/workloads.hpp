// The workloads as loomwork definitions. Each step reads one integer variable and writes one, unless it says otherwise.
#pragma once

#include <benchmark/benchmark.h>

#include <cstddef>
#include <loomwork/loomwork.hpp>
#include <vector>

#include "harness.hpp"

namespace bench {

inline const loomwork::Var<int> value{"value"};
inline const loomwork::Var<int> left{"left"};
inline const loomwork::Var<int> right{"right"};

struct Increment {
  void operator()(loomwork::Context& ctx) const { ctx.set(value, ctx.get(value) + 1); }
};
struct Left {
  void operator()(loomwork::Context& ctx) const { ctx.set(left, ctx.get(value) + 1); }
};
struct Right {
  void operator()(loomwork::Context& ctx) const { ctx.set(right, ctx.get(value) + 2); }
};
struct Read {
  void operator()(loomwork::Context& ctx) const { benchmark::DoNotOptimize(ctx.get(value)); }
};
struct Nothing {
  void operator()(loomwork::Context& /*ctx*/) const {}
};

inline constexpr auto is_positive = [](const loomwork::Variables& vars) { return vars.get(value) > 0; };

// clang-format off
inline loomwork::Workflow approval() {
  return loomwork::WorkflowBuilder{"approval"}
      .then<Increment>().then<Increment>().if_(is_positive).do_<Increment>().then<Increment>().then<Increment>()
      .build();
}

inline loomwork::Workflow parallel() {
  return loomwork::WorkflowBuilder{"parallel"}
      .then<Increment>().then<Increment>().with_retry(3).if_(is_positive).do_<Increment>()
      .parallel().branch<Left>().branch<Right>().join()
      .then<Increment>()
      .build();
}
// clang-format on

inline loomwork::Workflow fan_out() {
  auto branches = loomwork::WorkflowBuilder{"fan-out"}.then<Increment>().parallel();
  for (int i = 0; i < fan_out_width; ++i) branches.branch<Read>();
  return branches.join().then<Increment>().build();
}

/// Each node comes after the one above it and the one to its left. With one row it is a chain.
inline loomwork::Workflow grid(int rows, int columns) {
  loomwork::Dag dag;
  std::vector<loomwork::Dag::Node> above(static_cast<std::size_t>(rows > 1 ? columns : 0));
  for (int row = 0; row < rows; ++row) {
    loomwork::Dag::Node previous;
    for (std::size_t column = 0; std::cmp_less(column, columns); ++column) {
      auto node = dag.add<Nothing>();
      if (column > 0) node.after(previous);
      if (row > 0) node.after(above[column]);
      if (rows > 1) above[column] = node;
      previous = std::move(node);
    }
  }
  return loomwork::WorkflowBuilder{"grid"}.then(dag).build();
}

/// Millions of instances a second, submitted from this thread and checked in their on_end.
template <class Check>
double throughput(const loomwork::Workflow& workflow, int total, Check is_right,
                  const loomwork::Options& options = {}) {
  loomwork::Engine engine{options};
  return millions_a_second(total, [&](int count) {
    Checklist checklist{count};
    for (int i = 0; i < count; ++i) {
      engine.submit(workflow, {value = i}, [&checklist, is_right, i](const loomwork::Result& result) {
        checklist.mark(i, is_right(result, i));
      });
    }
    engine.wait_idle();
    checklist.require_all();
  });
}

}  // namespace bench
