// The program that wrote the stores in fixtures/. Its definitions must never change: the stores are what users have.
#pragma once

#include <loomwork/sqlite.hpp>

#include "support/story.hpp"

namespace test::fixture {

BOOST_DEFINE_ENUM_CLASS(Tier, plain, gold)  // NOLINT(performance-enum-size)
struct Order {
  std::string customer;
  std::vector<int> parts;
  Tier tier = Tier::plain;
  std::optional<std::chrono::seconds> patience;
};
BOOST_DESCRIBE_STRUCT(Order, (), (customer, parts, tier, patience))

inline const Var<Order> order{"order"};
inline const Var<int> total{"total"};
inline const Var<std::string> scan{"scan"};
inline const Signal<int> paid{"paid"};

inline const TimePoint written_at = std::chrono::sys_days{std::chrono::year{2027} / 1 / 1};
inline std::string large_scan() { return std::string(20'000, 's') + "end"; }

/// Each step logs its name. Ship fails for a negative total, and Stamp while `is_writing`.
inline std::vector<Workflow> workflows(Story& story, bool is_writing) {
  const auto add = [](int amount) { return [amount](Context& ctx) { ctx.set(total, ctx.get(total) + amount); }; };
  const auto ship = [](Context& ctx) {
    if (ctx.get(total) < 0) throw Failure{"unpaid"};
  };
  const auto stamp = [is_writing](Context&) {
    if (is_writing) throw std::runtime_error{"out of ink"};
  };
  const auto hang = [is_writing, &story](Context& ctx) {
    if (is_writing) story.defers()(ctx);
  };
  const Workflow cooling = WorkflowBuilder{"cooling"}.sleep_for(1h).then(story.step("Cool", add(5))).build();
  // clang-format off
  return {
      WorkflowBuilder{"sale"}.version(3)
          .then(story.undoable("Reserve"))
          .parallel().branch(story.step("Pack")).branch(steps().wait_for(paid, total)).join()
          .then(story.step("Ship", ship))
          .build(),
      WorkflowBuilder{"batch"}.child(cooling).output(total).then(story.step("Sum", add(1))).build(),
      WorkflowBuilder{"count"}
          .while_([](const Variables& vars) { return vars.get(total) < 400; }).do_("Add", add(1))
          .then(story.step("Stamp", stamp).incident_on_failure())
          .build(),
      WorkflowBuilder{"crash"}.then(story.step("Before", add(7))).then(story.step("During", hang)).build()};
  // clang-format on
}

}  // namespace test::fixture
