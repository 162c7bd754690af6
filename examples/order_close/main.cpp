// Closes an order. Each replication blocks its thread for five seconds, and the whole still takes five.
//
//              ┌─► ReplicatePartDb ────┐
//   OpenOrder ─┤                       ├─► CloseOrder
//              └─► ReplicateVehicleDb ─┘
//
// With `--store FILE` the same workflow is durable: kill the program halfway, run it again, and it goes on.
#include <boost/describe/enum_to_string.hpp>
#include <chrono>
#include <iostream>
#include <loomwork/loomwork.hpp>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#ifdef ORDER_CLOSE_HAS_SQLITE
#include <loomwork/sqlite.hpp>
#endif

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
BOOST_DESCRIBE_STRUCT(Order, (), (id, customer, part_number, quantity, status))  // So that a store can keep it.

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

void report(const Timeline& timeline, const Order& closed) {
  timeline.draw();
  std::cout << "\norder " << closed.id << ": " << closed.quantity << " of part " << closed.part_number << " for "
            << closed.customer << ", status " << boost::describe::enum_to_string(closed.status, "unknown")
            << "\nelapsed " << timeline.elapsed() << " s\n";
}

void close_in_memory(const Workflow& close_order) {
  const auto timeline = std::make_shared<Timeline>();
  Engine engine{{.observers = {timeline}}};
  const Order closed = engine.run(close_order).get(order);
  report(*timeline, closed);
}

#ifdef ORDER_CLOSE_HAS_SQLITE
void close_durably(const Workflow& close_order, const std::string& file) {
  const auto timeline = std::make_shared<Timeline>();
  Engine engine{{.store = sqlite_store(file), .observers = {timeline}}};
  const Key key{"order-10506"};  // Starting with the same key again gives the same instance.

  const std::optional<Instance> found = engine.find(close_order, key);
  const bool was_closed = found && found->status() == Status::completed;
  if (found) {
    std::cout << "order " << found->id()
              << (was_closed ? " is closed already\n" : " was left unfinished: going on after its committed steps\n");
  }
  const Instance instance = engine.start(close_order, key);
  if (!was_closed) {
    // The engine gives up on an instance that is running each time its process dies, until it is told to try again.
    if (instance.status() == Status::incident) instance.retry();
    const Result result = instance.wait();
    if (result.error()) throw std::runtime_error{result.error().message};
    report(*timeline, result.get(order));
  }
  std::cout << "to look at it: loomwork show " << instance.id() << " --store " << file << '\n';
}
#else
void close_durably(const Workflow& /*close_order*/, const std::string& /*file*/) {
  throw std::runtime_error{"--store needs loomwork::sqlite, and this build has none"};
}
#endif

int main(int argc, char** argv) try {
  // clang-format off
  const Workflow close_order = WorkflowBuilder{"close-order"}
      .start_with<OpenOrder>()
      .parallel().branch<ReplicatePartDb>().branch<ReplicateVehicleDb>().join()
      .end_with<CloseOrder>()
      .build();
  // clang-format on

  if (argc == 1) {
    close_in_memory(close_order);
  } else if (argc == 3 && std::string_view{argv[1]} == "--store") {
    close_durably(close_order, argv[2]);
  } else {
    std::cerr << "usage: order_close [--store FILE]\n";
    return 2;
  }
} catch (const std::exception& error) {
  std::cerr << "order_close: " << error.what() << '\n';
  return 1;
}
