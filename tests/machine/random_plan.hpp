// A random workflow, as a tree that both the builder and a model can read.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "support/story.hpp"

namespace test {

struct Plan {  // NOLINT(misc-no-recursion)
  enum class Kind : std::uint8_t {
    step,
    sleep,
    sequence,
    parallel,
    dag,
    choice,
    loop,
    caught,
    finalized,
    retried,
    race
  };

  Kind kind = Kind::step;
  std::string name;
  bool is_undoable = false;  // By "undo-" and its name.
  bool has_timeout = false;
  int retries = 0;
  std::vector<Plan> parts;
  std::vector<std::vector<std::size_t>> after;  // Of each part of a Dag.
};

/// What every condition answers, by how often it has been asked.
constexpr bool answer(int asked) { return asked % 3 != 2; }

class PlanMaker {
 public:
  explicit PlanMaker(std::mt19937& random) : random_(random) {}

  Plan make(int depth) {  // NOLINT(misc-no-recursion)
    using enum Plan::Kind;
    Plan plan;
    plan.name = "s" + std::to_string(++made_);
    plan.kind =
        static_cast<Plan::Kind>(depth == 0 || below(5) == 0 ? static_cast<std::size_t>(below(8) == 0) : 2 + below(9));
    plan.is_undoable = below(3) != 0;
    plan.has_timeout = below(4) == 0;
    plan.retries = static_cast<int>(below(3)) / 2;
    std::size_t parts = 0;
    if (plan.kind == loop || plan.kind == finalized || plan.kind == retried) parts = 1;
    if (plan.kind == choice || plan.kind == caught) parts = 2;
    if (plan.kind == sequence || plan.kind == parallel || plan.kind == dag || plan.kind == race) parts = 2 + below(3);
    for (std::size_t i = 0; i < parts; ++i) {
      plan.parts.push_back(make(depth - 1));
      auto& after = plan.after.emplace_back();
      for (std::size_t earlier = 0; earlier < i; ++earlier) {
        if (below(2) == 0) after.push_back(earlier);
      }
    }
    return plan;
  }

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }

  std::mt19937& random_;
  int made_ = 0;
};

/// Every step and compensation runs `activity`, and every timer is of `length`.
// NOLINTNEXTLINE(misc-no-recursion)
inline Fragment build(const Plan& plan, const std::function<void(Context&)>& activity, Duration length) {
  using enum Plan::Kind;
  std::vector<Fragment> parts;
  for (const Plan& part : plan.parts) parts.push_back(build(part, activity, length));
  const auto condition = [asked = std::make_shared<std::atomic<int>>()](const Variables&) {
    return answer((*asked)++);
  };
  Fragment fragment;
  switch (plan.kind) {
    case step:
      fragment.then(plan.name, activity).with_retry({.retries = plan.retries, .delay = 0s});
      if (plan.has_timeout) fragment.with_timeout(length);
      if (plan.is_undoable) fragment.with_compensation("undo-" + plan.name, activity);
      return fragment;
    case sleep: return fragment.sleep_for(length).named(plan.name);
    case choice: return fragment.if_(condition).do_(parts[0]).else_(parts[1]);
    case loop: return fragment.while_(condition).do_(parts[0]);
    case caught: return fragment.try_(parts[0]).catch_<std::exception>(parts[1]);
    case finalized:
      // The step before it opens the block in an event of its own: two opened at once have no stated order.
      return fragment.then("open-" + plan.name, activity).try_(parts[0]).finally_("finally-" + plan.name, activity);
    case retried: return fragment.then(parts[0]).with_retry({.retries = 1, .delay = 0s});
    case sequence:
      for (const Fragment& part : parts) fragment.then(part);
      return fragment;
    case dag: {
      Dag graph;
      std::vector<Dag::Node> nodes;
      for (std::size_t i = 0; i < parts.size(); ++i) {
        nodes.push_back(graph.add(parts[i]));
        for (const std::size_t earlier : plan.after[i]) nodes[i].after(nodes[earlier]);
      }
      return fragment.then(graph);
    }
    default: {
      auto branches = fragment.parallel();
      for (const Fragment& part : parts) branches.branch(part);
      return plan.kind == race ? branches.join_any() : branches.join();
    }
  }
}

}  // namespace test
