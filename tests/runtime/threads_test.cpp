#include <sched.h>

#include <atomic>
#include <filesystem>
#include <thread>

#include "support/story.hpp"

namespace test {
namespace {

/// Branches that each end only when all have started.
Fragment rendezvous(Story& story, int width) {
  auto branches = steps().parallel();
  for (int i = 0; i < width; ++i) {
    branches.branch("branch " + std::to_string(i), [&story, width](Context&) {
      story.log("here");
      story.await("here", width);
    });
  }
  return branches.join();
}

class PinnedToOneCore : detail::Pinned {
 public:
  PinnedToOneCore() {
    sched_getaffinity(0, sizeof before_, &before_);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
  }
  ~PinnedToOneCore() { sched_setaffinity(0, sizeof before_, &before_); }

 private:
  cpu_set_t before_{};
};

/// The most that were inside at once.
class Peak {
 public:
  template <class F>
  void during(const F& work) {
    const int now = ++inside_;
    for (int seen = peak_; seen < now && !peak_.compare_exchange_weak(seen, now);) {
    }
    work();
    --inside_;
  }
  [[nodiscard]] int get() const { return peak_; }

 private:
  std::atomic<int> inside_ = 0;
  std::atomic<int> peak_ = 0;
};

}  // namespace

TEST_CASE("blocking branches overlap by default, even on one core, and again once they are known to block") {
  const PinnedToOneCore pinned;
  Engine engine;
  std::optional<Story> story{std::in_place};
  const Workflow workflow = workflow_of(rendezvous(*story, 64));
  CHECK(engine.run(workflow).status() == Status::completed);
  story.emplace();
  CHECK(engine.start(workflow).wait().status() == Status::completed);
}

TEST_CASE("blocking instances overlap too") {
  Story story;
  Engine engine{{.threads = 1}};
  const Workflow workflow = workflow_of(story.step("A", [&](Context&) { story.await("A", 100); }));
  for (int i = 0; i < 100; ++i)
    engine.submit(workflow, {}, [&](const Result& result) { story.log(std::string{to_string(result.status())}); });
  engine.wait_idle();
  CHECK(story.count("completed") == 100);
}

TEST_CASE("past the thread limit steps queue, and timers are not starved") {
  Story story;
  Peak peak;
  Engine engine{{.threads = 2, .max_threads = 5}};
  const Workflow blocks = workflow_of(story.step("A", [&](Context&) { peak.during([&] { story.await("release"); }); }));
  for (int i = 0; i < 20; ++i) engine.submit(blocks);
  story.await("A", 5);
  CHECK(engine.start(workflow_of(steps().sleep_for(50ms))).wait().status() == Status::completed);
  CHECK(story.count("A") == 5);
  story.log("release");
  engine.wait_idle();
  CHECK(story.count("A") == 20);
  CHECK(peak.get() <= 5);
}

TEST_CASE("steps that are merely busy get no more threads") {
  Peak peak;
  Engine engine{{.threads = 1}};
  const auto computes = [&](Context&) {
    peak.during([] {
      for (const auto until = std::chrono::steady_clock::now() + 5ms; std::chrono::steady_clock::now() < until;) {
      }
    });
  };
  const Workflow workflow = workflow_of(steps().then("A", computes));
  for (int i = 0; i < 40; ++i) engine.submit(workflow);
  engine.wait_idle();
  CHECK(peak.get() <= 3);  // A worker that waits for a lock in the allocator does count as blocked.
}

TEST_CASE("a step that spins for another is not left spinning for ever") {
  std::atomic<int> arrived = 0;
  const auto spins = [&](Context&) {
    for (++arrived; arrived < 2;) {
    }
  };
  CHECK(Engine{{.threads = 1}}
            .start(workflow_of(steps().parallel().branch("A", spins).branch("B", spins).join()))
            .wait()
            .status() == Status::completed);
}

TEST_CASE("an endless loop starves neither its sibling nor other instances, and can be cancelled") {
  Engine engine{{.threads = 1}};
  const Fragment body = GENERATE(steps(), steps().then("Turn", nothing), steps().child(workflow_of(steps(), "empty")));
  const Instance endless = engine.start(workflow_of(steps().while_(always).do_(body)));
  const Workflow polls =
      workflow_of(steps()
                      .parallel()
                      .branch(steps().while_([](const Variables& vars) { return vars.get(x) == 0; }).do_(body))
                      .branch("Set", sets(x, 1))
                      .join());
  CHECK(engine.start(polls, {x = 0}).wait().status() == Status::completed);
  CHECK(engine.run(polls, {x = 0}).status() == Status::completed);
  endless.cancel();
  CHECK(endless.wait().status() == Status::cancelled);
}

TEST_CASE("waiting inside a worker: fib(10) through the engine") {
  const std::size_t threads = GENERATE(1U, 2U);
  const bool uses_run = GENERATE(true, false);
  std::atomic<int> runs = 0;
  std::optional<Workflow> fib;
  Engine engine{{.threads = threads}};
  fib = workflow_of(steps().then("Fib", [&](Context& ctx) {
    ++runs;
    const int n = ctx.get(x);
    if (n < 2) {
      ctx.set(y, n);
    } else if (uses_run) {
      ctx.set(y, engine.run(*fib, {x = n - 1}).get(y) + engine.run(*fib, {x = n - 2}).get(y));
    } else {
      const Instance first = engine.start(*fib, {x = n - 1});
      const Instance second = engine.start(*fib, {x = n - 2});
      ctx.set(y, first.wait().get(y) + second.wait().get(y));
    }
  }));
  CHECK(engine.start(*fib, {x = 10}).wait().get(y) == 55);
  CHECK(runs == 177);
}

TEST_CASE("run from an activity cannot deadlock, even at the limit of the workers or of a lane") {
  const Lane lane = GENERATE(Lane::worker, Lane::compute);
  Story story;
  Engine engine{{.threads = 2, .lanes = {.compute = {.most = 1}}, .max_threads = 2}};
  const Workflow inner = workflow_of(steps().sleep_for(1ms).then(story.step("Inner").with_timeout(1min).on(lane)));
  const Workflow outer = workflow_of(steps().then("Outer", [&](Context&) { engine.run(inner); }).on(lane));
  for (int i = 0; i < 10; ++i) engine.submit(outer);
  story.await("Inner", 10);
  engine.wait_idle();
  CHECK(story.count("Inner") == 10);
}

TEST_CASE("run nests to a stated depth") {
  std::optional<Workflow> nest;
  Engine engine;
  nest = workflow_of(steps().then("Nest", [&](Context& ctx) {
    if (ctx.get(x) > 0) engine.run(*nest, {x = ctx.get(x) - 1});
  }));
  CHECK_NOTHROW(engine.run(*nest, {x = 128}));
  CHECK_THROWS_WITH(engine.run(*nest, {x = 129}), has("nest more than 128 deep"));
}

TEST_CASE("run uses the caller's thread, but not for a step with a timeout or a lane") {
  Story story;
  const auto where = [&, caller = std::this_thread::get_id()](Context&) {
    story.log(std::this_thread::get_id() == caller ? "here" : "away");
  };
  Engine engine;
  engine.run(workflow_of(steps().then("A", where).then("B", where).with_timeout(1min)));
  for (const Lane lane : {Lane::io, Lane::blocking, Lane::compute})
    engine.run(workflow_of(steps().then(steps().then("C", where)).on(lane)));
  CHECK(story.trace() == "here away away away away");
}

TEST_CASE("a lane grows to its most threads and no further") {
  Story story;
  Peak peak;
  Engine engine{{.lanes = {.blocking = {.most = 3}}}};
  const Workflow workflow =
      workflow_of(story.step("A", [&](Context&) { peak.during([&] { story.await("release"); }); }).on(Lane::blocking));
  for (int i = 0; i < 10; ++i) engine.submit(workflow);
  story.await("A", 3);
  engine.run(workflow_of(story.step("Unhindered")));
  CHECK(story.count("A") == 3);
  story.log("release");
  engine.wait_idle();
  CHECK(peak.get() <= 3);
}

}  // namespace test
