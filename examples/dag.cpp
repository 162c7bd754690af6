// A report as a DAG of plain functions. With --mermaid or --graphviz it draws itself instead.
//
//   Sales ──┬─► Net ─┬─► Audit (only at a loss)
//   Refunds ┘        └─► Tax ─► Print
#include <functional>
#include <iostream>
#include <loomwork/loomwork.hpp>
#include <string_view>

using namespace loomwork;

const Var<int> sales{"sales"};
const Var<int> refunds{"refunds"};
const Var<int> net{"net"};
const Var<int> tax{"tax"};

int load_sales() { return 1200; }
int load_refunds() { return 200; }
int tax_on(int profit) { return profit / 5; }
void print(int profit, int due) { std::cout << "net " << profit << ", tax " << due << '\n'; }

int main(int argc, char** argv) {
  Dag dag;
  const auto have_sales = dag.add("Sales", call(load_sales).into(sales));
  const auto have_refunds = dag.add("Refunds", call(load_refunds).into(refunds));
  const auto have_net = dag.add("Net", call(std::minus<>{}, sales, refunds).into(net)).after(have_sales, have_refunds);
  const auto have_tax = dag.add("Tax", call(tax_on, net).into(tax)).after(have_net);
  dag.add("Print", call(print, net, tax)).after(have_tax);
  dag.add("Audit", [](Context&) { std::cout << "audit the loss\n"; }).after(have_net).when([](const Variables& vars) {
    return vars.get(net) < 0;
  });
  const Workflow report = WorkflowBuilder{"report"}.then(dag).build();

  const std::string_view option = argc > 1 ? argv[1] : "";
  if (option == "--mermaid") {
    std::cout << report.to_mermaid();
  } else if (option == "--graphviz") {
    std::cout << report.to_graphviz();
  } else {
    Engine{}.run(report);
  }
}
