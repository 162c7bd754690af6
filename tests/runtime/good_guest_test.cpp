#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <thread>

#include "support/story.hpp"

namespace test {
namespace {

std::ptrdiff_t threads_in_process() {
  return std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {});
}

/// Recursion that grew with a graph or a loop would overflow this.
void on_small_stack(std::function<void()> work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
#ifdef __SANITIZE_THREAD__
  pthread_attr_setstacksize(&attributes, std::size_t{2} << 20U);  // ThreadSanitizer keeps its own state there.
#else
  pthread_attr_setstacksize(&attributes, std::size_t{256} << 10U);
#endif
  pthread_t thread{};
  const auto call = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  REQUIRE(pthread_create(&thread, &attributes, call, &work) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

void count_up(Context& ctx) { ctx.set(x, ctx.get(x) + 1); }

}  // namespace

TEST_CASE("a million loop iterations run in constant stack") {
  int turns = 0;
  on_small_stack([&] {
    turns = Engine{}
                .run(workflow_of(steps()
                                     .while_([](const Variables& vars) { return vars.get(x) < 1'000'000; })
                                     .do_("Turn", count_up)),
                     {x = 0})
                .get(x);
  });
  CHECK(turns == 1'000'000);
}

TEST_CASE("a chain of 100,000 is built, run, undone and destroyed in constant stack") {
  struct CountUp {
    void operator()(Context& ctx) const { count_up(ctx); }
  };
  struct Undo {
    void operator()(Context& ctx) const { ctx.update(y, add_one); }
  };
  Result result;
  on_small_stack([&] {
    Dag dag;
    Dag::Node last = dag.add<CountUp>().with_compensation<Undo>();
    for (int i = 1; i < 100'000; ++i) last = dag.add<CountUp>().after(last).with_compensation<Undo>();
    Fragment skipped;
    for (int i = 0; i < 100'000; ++i) skipped.if_(never).do_<CountUp>();
    result = Engine{}.run(
        workflow_of(
            steps().try_(skipped.then(dag).then("Fail", [](Context&) { throw Failure{"undo"}; })).catch_(steps())),
        {x = 0, y = 0});
  });
  CHECK(result.get(x) == 100'000);
  CHECK(result.get(y) == 100'000);
}

TEST_CASE("an engine leaves no thread and no signal handler behind") {
  std::jthread{[] {}}.join();  // A sanitizer starts its own thread with the first.
  const auto handlers = [] {
    std::vector<void (*)(int)> all;
    for (int number = 1; number < SIGRTMIN - 2; ++number) {
      struct sigaction action{};
      sigaction(number, nullptr, &action);
      all.push_back(action.sa_handler);
    }
    return all;
  };
  const auto handlers_before = handlers();
  const auto threads_before = threads_in_process();
  {
    Engine engine;
    engine.run(
        workflow_of(steps().then("A", nothing).on(Lane::blocking).then("B", nothing).on(Lane::io).sleep_for(1ms)));
    CHECK(threads_in_process() > threads_before);
    CHECK(handlers() == handlers_before);
  }
  // The kernel lists a thread for a moment after it has been joined.
  for (int look = 0; look < 100'000 && threads_in_process() > threads_before; ++look) std::this_thread::yield();
  CHECK(threads_in_process() <= threads_before);
}

TEST_CASE("an engine prints nothing, whatever goes wrong") {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> captured{std::tmpfile(), &std::fclose};
  REQUIRE(captured);
  static_cast<void>(std::fflush(nullptr));
  const std::array saved{dup(STDOUT_FILENO), dup(STDERR_FILENO)};
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(fileno(captured.get()), stream);
  {
    Story story;
    Engine engine;
    engine.submit(workflow_of(story.undoable("A").then(story.throwing("B"))), {},
                  [](const Result&) { throw std::runtime_error{"careless"}; });
    engine.submit(workflow_of(story.throwing("C").incident_on_failure()));
  }
  static_cast<void>(std::fflush(nullptr));
  dup2(saved[0], STDOUT_FILENO);
  dup2(saved[1], STDERR_FILENO);
  for (const int copy : saved) close(copy);
  CHECK(lseek(fileno(captured.get()), 0, SEEK_END) == 0);
}

TEST_CASE("an idle engine does not wake") {
  const auto wakes = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
  };
  Engine engine;
  for (int i = 0; i < 100; ++i) engine.submit(workflow_of(steps().then("A", nothing).sleep_for(1h)));
  engine.wait_idle();
  const Instance waits = engine.start(workflow_of(steps().wait_for(go)));
  CHECK_FALSE(waits.wait_for(50ms));
  const auto before = wakes();
  CHECK_FALSE(waits.wait_for(300ms));
  CHECK(wakes() - before < 15);  // This thread's own, and a sanitizer's.
}

TEST_CASE("engines share nothing, and one may call another") {
  Engine first;
  Engine second;
  const Workflow inner = workflow_of(steps().then("Inner", count_up));
  const Workflow outer = workflow_of(
      steps().then("Outer", [&](Context& ctx) { ctx.set(x, second.start(inner, {x = 1}, Key{"k"}).wait().get(x)); }));
  CHECK(first.start(outer, {}, Key{"k"}).wait().get(x) == 2);
  second.stop();
  CHECK(first.run(inner, {x = 5}).get(x) == 6);
}

TEST_CASE("submit holds outside callers back at the limit, from which waiting instances and activities are exempt") {
  Story story;
  Engine engine{{.max_active = 2}};
  for (int i = 0; i < 20; ++i) engine.submit(workflow_of(steps().wait_for(go)));
  engine.wait_idle();
  const Workflow held = workflow_of(story.step("Held", story.defers()));
  engine.run(workflow_of(steps().then("Submits", [&](Context&) {
    for (int i = 0; i < 3; ++i) engine.submit(held);
  })));
  story.await("Held", 3);
  CHECK(engine.stats().active == 3);
  CHECK_FALSE(engine.try_submit(held, {}, Key{"k"}));
  CHECK_FALSE(engine.try_submit(held));

  std::jthread caller{[&] { engine.submit(workflow_of(story.step("Admitted"))); }};
  story.take("Held").complete();
  CHECK_FALSE(engine.list().front().wait_for(50ms));
  CHECK(story.count("Admitted") == 0);
  story.take("Held").complete();
  story.await("Admitted");
  story.take("Held").complete();
}

TEST_CASE("an ended instance lives as long as a handle, and keyed ones up to a stated number") {
  const Var<std::shared_ptr<int>> tracked{"tracked"};
  const auto value = std::make_shared<int>();
  const Workflow workflow = workflow_of(steps().then("A", nothing));
  Engine engine{{.kept_keys = 3}};
  std::optional<Instance> handle = engine.start(workflow, {tracked = value});
  engine.wait_idle();
  CHECK(value.use_count() == 2);
  handle.reset();
  CHECK(value.use_count() == 1);

  for (int i = 0; i < 10; ++i) engine.start(workflow, {tracked = value}, Key{std::to_string(i)}).wait();
  engine.wait_idle();
  CHECK(value.use_count() == 4);
  CHECK(engine.list().size() == 3);
}

TEST_CASE("an instance keeps its definition alive, and the engine does not") {
  auto pool = std::make_shared<int>(7);
  const std::weak_ptr<int> watched = pool;
  Engine engine;
  engine.submit(
      workflow_of(steps().wait_for(go).then("A", [pool = std::move(pool)](Context& ctx) { ctx.set(x, *pool); })));
  engine.wait_idle();
  {
    const Instance instance = engine.list().front();
    instance.signal(go);
    CHECK(instance.wait().get(x) == 7);
  }
  engine.wait_idle();
  CHECK(watched.expired());
}

}  // namespace test
