#include <boost/asio/deferred.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <loomwork/asio.hpp>
#include <thread>

#include "support/story.hpp"

namespace test {
namespace {

namespace asio = boost::asio;
using asio::use_awaitable;

asio::awaitable<void> pause(Duration length) {
  co_await asio::steady_timer{co_await asio::this_coro::executor, length}.async_wait(use_awaitable);
}

struct AddLater {
  asio::awaitable<void> operator()(Context& ctx) const {
    const int& before = ctx.get(x);
    ctx.set(y, 1);
    co_await pause(1ms);
    ctx.set(x, before + ctx.get(y));
  }
};

asio::awaitable<void> waits_for_ever(Context& /*ctx*/) { co_await pause(24h); }

/// Runs the context until the coroutine ends, and throws what it throws.
template <class F>
void drive(asio::io_context& io, F coroutine) {
  auto ended = asio::co_spawn(io, std::move(coroutine), asio::use_future);
  io.run();
  ended.get();
}

}  // namespace

// NOLINTBEGIN(*-capturing-lambda-coroutines): each lambda outlives its coroutine

TEST_CASE("coroutines hold no thread while they wait") {
  Engine engine{{.threads = 1, .max_threads = 1}};
  std::atomic<int> arrived = 0;
  std::atomic<int> sum = 0;
  const Workflow workflow = workflow_of(steps()
                                            .then("Meet",
                                                  [&](Context&) -> asio::awaitable<void> {
                                                    for (++arrived; arrived < 300;) co_await pause(5ms);
                                                  })
                                            .then<AddLater>());
  for (int i = 0; i < 300; ++i) engine.submit(workflow, {x = 1}, [&](const Result& result) { sum += result.get(x); });
  engine.wait_idle();
  CHECK(sum == 600);
}

TEST_CASE("a coroutine that throws is retried like any activity") {
  const auto flaky = [](Context& ctx) -> asio::awaitable<void> {
    co_await pause(0ms);
    if (ctx.attempt() == 1) throw 3;  // NOLINT(*-exception-baseclass)
    ctx.set(x, ctx.attempt());
  };
  CHECK(Engine{}.run(workflow_of(steps().then("A", flaky).with_retry({.delay = 0s}))).get(x) == 2);
}

TEST_CASE("a timeout or a cancellation ends what a coroutine awaits") {
  Story story;
  Engine engine;
  CHECK_THROWS_WITH(engine.run(workflow_of(
                        steps().then("A", waits_for_ever).with_timeout(5ms).with_compensation(story.step("Undo")))),
                    has("timed out"));
  CHECK(story.trace() == "Undo");
  for (int i = 0; i < 100; ++i) {
    const Instance instance = engine.start(workflow_of(steps().then("A", waits_for_ever)));
    instance.cancel();
    REQUIRE(instance.wait().status() == Status::cancelled);
  }
}

TEST_CASE("a coroutine awaits the engine, and may not block on it") {
  Engine engine;
  const Workflow inner = workflow_of(steps().then<AddLater>());
  const auto awaits = [&](Context& ctx) -> asio::awaitable<void> {
    const Result result = co_await engine.async_run(inner, {x = 1}, use_awaitable);
    ctx.set(x, result.get(x));
  };
  const auto blocks = [&](Context&) -> asio::awaitable<void> {
    engine.run(inner);
    co_return;
  };
  CHECK(engine.run(workflow_of(steps().then("A", awaits))).get(x) == 2);
  CHECK_THROWS_WITH(engine.run(workflow_of(steps().then("A", blocks))), has("use async_run()"));
}

TEST_CASE("on a host's io_context, coroutines and completions run there and plain activities do not") {
  Story story;
  asio::io_context io;
  const auto where = [&](const std::string& who) {
    story.log(who + (io.get_executor().running_in_this_thread() ? ":host" : ":engine"));
  };
  Engine engine{{.executor = io.get_executor()}};
  const Workflow workflow = workflow_of(steps()
                                            .then("Plain", [&](Context&) { where("plain"); })
                                            .then("Coroutine", [&](Context&) -> asio::awaitable<void> {
                                              where("coroutine");
                                              co_return;
                                            }));
  engine.async_run(workflow, [&](const std::exception_ptr&, const Result&) {
    where("completion");
    CHECK_THROWS_AS(engine.run(workflow), UsageError);
    CHECK_THROWS_AS(engine.wait_idle(), UsageError);
    engine.submit(workflow_of(steps()), {}, [&, work = asio::make_work_guard(io)](const Result&) { where("on_end"); });
  });
  io.run();
  CHECK(story.trace() == "plain:engine coroutine:host completion:host on_end:host");
}

TEST_CASE("each call that waits has an async form") {
  asio::io_context io;
  Story story;
  Engine engine{{.executor = asio::make_strand(io), .max_active = 1}};
  const Signal<std::string> word{"word"};
  const Workflow waits = workflow_of(steps().wait_for(word, text).wait_for(go));
  const Workflow fails = workflow_of(story.throwing("A"));
  const Workflow stalls = workflow_of(story.throwing("B").incident_on_failure());
  const Workflow slow = workflow_of(steps().then<AddLater>());
  drive(io, [&]() -> asio::awaitable<void> {
    const Instance instance = co_await engine.async_start(waits, {x = 1, text = std::string(100, 'a')},
                                                          Key{std::string(100, 'k')}, use_awaitable);
    const std::optional<Result> early = co_await instance.async_wait_for(1ms, use_awaitable);
    CHECK_FALSE(early);
    co_await instance.async_signal(word, std::string(100, 'b'), use_awaitable);
    co_await instance.async_signal(go, use_awaitable);
    const Result result = co_await instance.async_wait(use_awaitable);
    CHECK(result.get(text) == std::string(100, 'b'));
    CHECK_THROWS_AS(co_await instance.async_signal(go, use_awaitable), InstanceEnded);
    CHECK_THROWS_AS(co_await engine.async_run(fails, use_awaitable), InstanceFailed);

    const Instance stalled = co_await engine.async_start(stalls, {}, use_awaitable);
    co_await stalled.async_wait_for(24h, use_awaitable);
    co_await stalled.async_retry(use_awaitable);
    co_await stalled.async_wait(use_awaitable);
    co_await stalled.async_cancel(use_awaitable);
    co_await stalled.async_terminate(use_awaitable);
    CHECK(stalled.status() == Status::cancelled);

    const auto on_end = [&](const Result&) { story.log("ended"); };
    for (int i = 0; i < 3; ++i) co_await engine.async_submit(slow, {x = 1}, on_end, use_awaitable);
    co_await engine.async_wait_idle(use_awaitable);
    co_await engine.async_stop(1s, use_awaitable);
    CHECK_THROWS_AS(co_await engine.async_run(fails, use_awaitable), EngineStopped);
  });
  CHECK(story.trace() == "A B B ended ended ended");
}

TEST_CASE("any completion token works, and a waiter hears of a shutdown") {
  std::future<Result> waiting;
  {
    Engine engine;
    auto later = engine.async_run(workflow_of(steps().then<AddLater>()), {x = 1}, asio::deferred);
    const Result result = std::move(later)(asio::use_future).get();
    CHECK(result.get(x) == 2);
    engine.async_run(workflow_of(steps()), asio::detached);
    waiting = engine.start(workflow_of(steps().wait_for(go))).async_wait(asio::use_future);
  }
  CHECK_THROWS_AS(waiting.get(), EngineStopped);
}

TEST_CASE("a coroutine whose executor is destroyed fails its step") {
  auto io = std::make_unique<asio::io_context>();
  const auto clock = std::make_shared<ManualClock>();
  Engine engine{{.clock = clock, .executor = io->get_executor()}};
  const Instance instance = engine.start(workflow_of(steps().then("A", waits_for_ever)));
  clock->advance(0s);
  io->poll();
  io.reset();
  CHECK(instance.status() == Status::failed);
}

TEST_CASE("a step on the I/O lane can wait for a coroutine") {
  Engine engine{{.lanes = {.io = {.most = 1}}}};
  const auto runs = [&](Context& ctx) {
    ctx.set(x, engine.run(workflow_of(steps().then<AddLater>()), {x = 1}).get(x));
  };
  CHECK(engine.run(workflow_of(steps().then("A", runs).on(Lane::io))).get(x) == 2);
}

TEST_CASE("a handle may outlive both its engine and the host's context") {
  Instance instance;
  {
    asio::io_context io;
    instance = Engine{{.executor = asio::make_strand(io)}}.start(workflow_of(steps().then("A", sets(x, 1))));
  }
  CHECK(instance.wait().get(x) == 1);
}

// NOLINTEND(*-capturing-lambda-coroutines)

}  // namespace test
