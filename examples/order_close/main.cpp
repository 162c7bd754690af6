// Closes an order. Each replication blocks its thread for five seconds, and the whole still takes five.
//
//              ┌─► ReplicatePartDb ────┐
//   OpenOrder ─┤                       ├─► CloseOrder
//              └─► ReplicateVehicleDb ─┘
#include <boost/describe/enum_to_string.hpp>
#include <chrono>
#include <iostream>
#include <loomwork/loomwork.hpp>
#include <memory>
#include <string>
#include <thread>

#include "timeline.hpp"

using namespace loomwork;
using namespace std::chrono_literals;

// NOLINTNEXTLINE(performance-enum-size)
BOOST_DEFINE_ENUM_CLASS(OrderStatus, initialized, in_process, cancelled, failed, succeeded)

struct Order {
  std::string id;
  std::string customer;
  std::string part_number;
  int quantity;
  OrderStatus status;
};

const Var<Order> order{"order"};

struct OpenOrder {
  void operator()(Context& ctx) const {
    ctx.set(order, {to_string(ctx.instance_id()), "CustomerA", "10506", 1, OrderStatus::initialized});
  }
};

struct Replicate {
  void operator()(Context& ctx) const {
    std::this_thread::sleep_for(5s);  // Stands for a blocking call to a database.
    ctx.update(order, [](Order& open) { open.status = OrderStatus::in_process; });
  }
};
struct ReplicatePartDb : Replicate {};
struct ReplicateVehicleDb : Replicate {};

struct CloseOrder {
  void operator()(Context& ctx) const {
    ctx.update(order, [](Order& open) { open.status = OrderStatus::succeeded; });
  }
};

int main() {
  // clang-format off
  const Workflow close_order = WorkflowBuilder{"close-order"}
      .start_with<OpenOrder>()
      .parallel().branch<ReplicatePartDb>().branch<ReplicateVehicleDb>().join()
      .end_with<CloseOrder>()
      .build();
  // clang-format on

  const auto timeline = std::make_shared<Timeline>();
  Engine engine{{.observers = {timeline}}};
  const Order closed = engine.run(close_order).get(order);

  timeline->draw();
  std::cout << "\norder " << closed.id << ": " << closed.quantity << " of part " << closed.part_number << " for "
            << closed.customer << ", status " << boost::describe::enum_to_string(closed.status, "unknown")
            << "\nelapsed " << timeline->elapsed() << " s\n";
}
