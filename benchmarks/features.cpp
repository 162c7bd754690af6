// What each feature costs: five steps in a row, each with that feature, in millions of instances a second.
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <loomwork/asio.hpp>

#include "workloads.hpp"

namespace bench {
namespace {

using namespace loomwork;
using namespace std::chrono_literals;
namespace asio = boost::asio;

struct Update {
  void operator()(Context& ctx) const {
    ctx.update(value, [](int& number) { ++number; });
  }
};
struct Defer {
  void operator()(Context& ctx) const {
    Increment{}(ctx);
    ctx.defer().complete();
  }
};
struct Coroutine {
  Duration pause{};
  asio::awaitable<void> operator()(Context& ctx) const {
    if (pause > 0s)
      co_await asio::steady_timer{co_await asio::this_coro::executor, pause}.async_wait(asio::use_awaitable);
    Increment{}(ctx);
  }
};

Fragment times(int count, const Fragment& step) {
  Fragment all;
  for (int i = 0; i < count; ++i) all.then(step);
  return all;
}

void add_feature(const std::string& name, int count, const Fragment& body, const Options& options = {}) {
  add(
      "feature/" + name,
      [count, options, workflow = WorkflowBuilder{name}.then(body).build()] {
        return throughput(
            workflow, count, [](const Result& result, int i) { return result.get(value) == i + 5; }, options);
      },
      3);
}

}  // namespace

void add_features() {
  const Fragment step = steps().then<Increment>();
  const Fragment undoable = times(5, steps().then<Increment>().with_compensation<Nothing>());
  add_feature("plain", instances, times(5, step));
  add_feature("update", instances, times(5, steps().then<Update>()));
  add_feature("timeout", instances / 2, times(5, steps().then<Increment>().with_timeout(1min)));
  add_feature("compensable", instances / 2, undoable);
  add_feature("compensated", instances / 5,
              steps().then(undoable).then("Fail", [](Context&) { throw Failure{"undo"}; }));
  add_feature("observed", instances / 2, times(5, step), {.observers = {std::make_shared<Observer>()}});
  add_feature("in_a_child", instances / 2,
              steps().child(WorkflowBuilder{"child"}.then(times(5, step)).build()).output(value));
  add_feature("deferred", instances / 5, times(5, steps().then<Defer>()));
  add_feature("on_a_lane", instances / 20, steps().then(times(5, step)).on(Lane::compute));
  add_feature("coroutine", instances / 25, times(5, steps().then<Coroutine>()));
  add_feature("external", instances / 10, times(2, step).then<Coroutine>(100ms).then(times(2, step)));
}

}  // namespace bench
