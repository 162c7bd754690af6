// oneTBB's side: one flow graph, through which each instance passes as a message.
// Instances are put in from a parallel_for, and each node runs inline as lightweight, but for one of two branches.
#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/parallel_for.h>

#include <tuple>

#include "case.hpp"

namespace bench {
namespace {

namespace flow = tbb::flow;

template <void (Case::*Step)() noexcept, class Policy = flow::lightweight>
struct StepNode : flow::function_node<Case, Case, Policy> {
  explicit StepNode(flow::graph& graph)
      : flow::function_node<Case, Case, Policy>(graph, flow::unlimited, [](Case each) noexcept {
          (each.*Step)();
          return each;
        }) {}
};

struct Opening {
  Opening() {
    flow::make_edge(first, second);
    flow::make_edge(second, third);
  }

  double throughput(int in_flight) {
    return millions_a_second(instances, [&](int count) {
      Checklist list{count};
      checklist = &list;
      for (int from = 0; from < count; from += in_flight) {
        tbb::parallel_for(from, std::min(count, from + in_flight), [&](int i) { first.try_put({i, i}); });
        graph.wait_for_all();
      }
      checklist = nullptr;
      list.require_all();
    });
  }

  flow::graph graph;
  StepNode<&Case::increment> first{graph};
  StepNode<&Case::increment> second{graph};
  StepNode<&Case::increment_if_positive> third{graph};
  Checklist* checklist = nullptr;
};

template <class In>
using LastNode = flow::function_node<In, flow::continue_msg, flow::lightweight>;

double approval(int in_flight) {
  Opening opening;
  StepNode<&Case::increment> fourth{opening.graph};
  LastNode<Case> last{opening.graph, flow::unlimited, [&](Case each) noexcept {
                        each.increment();
                        opening.checklist->mark(each.number, each.approval_is_right());
                      }};
  flow::make_edge(opening.third, fourth);
  flow::make_edge(fourth, last);
  return opening.throughput(in_flight);
}

double parallel(int in_flight) {
  using Both = std::tuple<Case, Case>;
  Opening opening;
  StepNode<&Case::set_left, flow::queueing> left{opening.graph};
  StepNode<&Case::set_right> right{opening.graph};
  const auto number_of = [](const Case& each) { return each.number; };
  flow::join_node<Both, flow::key_matching<int>> join{opening.graph, number_of, number_of};
  LastNode<Both> last{opening.graph, flow::unlimited, [&](const Both& both) noexcept {
                        Case each = std::get<0>(both);
                        each.right = std::get<1>(both).right;
                        each.increment();
                        opening.checklist->mark(each.number, each.parallel_is_right());
                      }};
  flow::make_edge(opening.third, left);
  flow::make_edge(opening.third, right);
  flow::make_edge(left, flow::input_port<0>(join));
  flow::make_edge(right, flow::input_port<1>(join));
  flow::make_edge(join, last);
  return opening.throughput(in_flight);
}

}  // namespace

void add_tbb() {
  for (const int in_flight : {256, 16'384}) {
    add("approval/tbb/" + std::to_string(in_flight), [=] { return approval(in_flight); }, 5);
    add("parallel/tbb/" + std::to_string(in_flight), [=] { return parallel(in_flight); }, 5);
  }
}

}  // namespace bench
