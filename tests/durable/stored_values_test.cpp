// What can be stored, how much of it, and what happens when it cannot be read again.
#include <random>

#include "durable_stage.hpp"

namespace test {
namespace {

struct Socket {
  int descriptor = 0;
};
const Var<Socket> connection{"connection"};
const Signal<Socket> connected{"connected"};
const Signal<std::string> document{"document"};

struct OldOrder {
  std::string customer;
  int fax = 0;
};
BOOST_DESCRIBE_STRUCT(OldOrder, (), (customer, fax))
struct NewOrder {
  int priority = 5;
  std::string customer;
};
BOOST_DESCRIBE_STRUCT(NewOrder, (), (priority, customer))

struct Table {
  int rows = 0;
};
const Var<Table> lookup{"lookup", transient};

constexpr std::size_t limit = std::size_t{64} << 20U;

/// It does not compress.
std::string noise(std::size_t size) {
  std::minstd_rand random{1};  // NOLINT(cert-msc*)
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random() >> 8U);
  return bytes;
}

auto names_it(const std::string& name) { return has("\"" + name + "\""); }

}  // namespace

TEST_CASE_METHOD(DurableStage, "an input or a payload that cannot be stored is refused by name and type") {
  const Workflow workflow = workflow_of(step("A").wait_for(go));
  open({workflow});
  const auto check_refused = [&](const std::string& name, const std::function<void()>& call) {
    CHECK_THAT(refusal_of<UnstorableValue>(call), names_it(name) && has("Socket") && has("no codec"));
  };
  check_refused("connection", [&] { engine->start(workflow, {connection = Socket{}}); });
  check_refused("connection", [&] { engine->start(workflow, {connection = Socket{}}, Key{"k"}); });
  check_refused("connection", [&] { engine->run(workflow, {connection = Socket{}}); });
  check_refused("connection", [&] { engine->submit(workflow, {connection = Socket{}}); });
  engine->wait_idle();
  CHECK(trace().empty());
  CHECK(engine->list().empty());
  CHECK(engine->stats().active == 0);

  const Instance instance = engine->start(workflow, Key{"k"});
  CHECK(instance.was_new());
  settle();
  check_refused("connected", [&] { instance.signal(connected, {}, Key{"id"}); });
  CHECK(count_facts(instance, FactKind::signal_received) == 0);
  crash();
  at(instance.id()).signal(go, Key{"id"});
  CHECK(outcome(instance.id()).status() == Status::completed);
}

TEST_CASE_METHOD(DurableStage, "a workflow that is known to write what cannot be stored is refused before it runs") {
  const bool waits = GENERATE(false, true);
  const Workflow culprit = workflow_of(
      waits ? steps().wait_for(connected, connection) : steps().then(call([] { return Socket{}; }).into(connection)),
      "culprit");
  const Workflow workflow = GENERATE(false, true) ? culprit : workflow_of(step("A").child(culprit));
  const auto check_refused = [&](const std::function<void()>& call) {
    CHECK_THAT(refusal_of<DefinitionError>(call),
               names_it("culprit") && names_it(waits ? "connected" : "connection") && has("Socket"));
  };
  check_refused([&] { open({workflow}); });
  open({});
  check_refused([&] { engine->start(workflow); });
  check_refused([&] { engine->submit(workflow); });
  CHECK(trace().empty());
}

TEST_CASE_METHOD(DurableStage, "setting what cannot be stored throws there and then, and is not retried") {
  const auto connect = [&](Context& ctx) {
    ctx.set(connection, {});
    log("effect");
  };
  const InstanceId id = open_and_begin(undoable("A").then(step("Connect", connect)).with_retry({.delay = 0s}));
  crash();
  CHECK(outcome(id).status() == Status::failed);
  CHECK_THAT(outcome(id).error().message, names_it("connection") && has("Socket"));
  CHECK(trace() == "A Connect undo-A");
}

TEST_CASE_METHOD(DurableStage, "a deferred answer that cannot be stored fails its step, which is undone") {
  const InstanceId id = open_and_begin(undoable("Connect", defers()));
  const Deferred answer = take("Connect");
  answer.set(connection, {});
  answer.complete();
  CHECK(outcome(id).status() == Status::failed);
  crash();
  CHECK_THAT(outcome(id).error().message, names_it("connection") && has("Socket"));
  CHECK(trace() == "Connect undo-Connect");
}

TEST_CASE_METHOD(DurableStage, "a value over 64 MiB is refused, and the data is as it was") {
  const auto grow = [](Context& ctx) {
    ctx.set(x, 2);
    ctx.update(text, [](std::string& value) noexcept { value.resize(limit + 1); });
  };
  const Workflow workflow =
      workflow_of(steps().wait_for(go).try_(undoable("Grow", grow)).catch_(step("Caught", [](Context& ctx) {
        ctx.set(Var<std::string>{"why"}, ctx.error().message);
      })));
  open({workflow});
  const auto check_says_why = [](const std::string& message, const std::string& name) {
    CHECK_THAT(message, names_it(name) && has("64 MiB"));
  };
  check_says_why(refusal_of<UnstorableValue>([&] { begin(workflow, {text = std::string(limit + 1, 'a')}); }), "text");
  CHECK(engine->list().empty());

  const InstanceId id = begin(workflow, {x = 1, text = "small"});
  check_says_why(refusal_of<UnstorableValue>([&] { at(id).signal(document, std::string(limit + 1, 'a')); }),
                 "document");
  CHECK(let_go(id).get(text) == "small");
  crash();
  const Result result = outcome(id);
  check_says_why(result.get(Var<std::string>{"why"}), "text");
  CHECK(result.get(text) == "small");
  CHECK(result.get(x) == 1);
  CHECK(trace() == "Grow undo-Grow Caught");
  close();
  CHECK(rows("a").empty());
}

TEST_CASE_METHOD(DurableStage, "a value just under 64 MiB is stored") {
  std::string value(limit - 5, 'a');  // Its header takes five bytes.
  value.back() = 'z';
  const InstanceId id = open_and_begin(steps().wait_for(go), {text = value});
  crash();
  CHECK((let_go(id).get(text) == value));
}

TEST_CASE_METHOD(DurableStage, "a large value is written once, however many snapshots follow") {
  disk = memory_store();
  const std::string value = noise(1'000'000);
  const auto has_turns_left = [](const Variables& vars) { return vars.get(x) % 200 != 0; };
  const auto count_up = [](Context& ctx) { ctx.update(x, add_one); };
  const auto read = [&](Context& ctx) { log(ctx.get(text) == value ? "same" : "changed"); };
  const InstanceId id = open_and_begin(steps().while_(always).do_(steps()
                                                                      .then("Read", read)
                                                                      .with_compensation("Undo", nothing)
                                                                      .then("Step", count_up)
                                                                      .while_(has_turns_left)
                                                                      .do_("Count", count_up)
                                                                      .wait_for(go)),
                                       {x = 0, text = value});
  std::uint64_t written = 0;
  for (const Upset upset : {Upset::crash, Upset::eviction, Upset::restart}) {
    const std::shared_ptr<FaultyStore> before = store;
    suffer(upset);
    if (before != store) written += before->counts().bytes_written;
    at(id).signal(go);
    settle();
  }
  close();
  written += store->counts().bytes_written;
  CHECK(trace() == "same same same same");
  CHECK(written > value.size());
  CHECK(written < value.size() * 3 / 2);
}

TEST_CASE_METHOD(DurableStage, "a large value that is replaced leaves the store") {
  const std::string value = noise(100'000);
  const auto replace = [&](Context& ctx) { ctx.set(text, ctx.get(text).substr(1)); };
  const InstanceId id =
      open_and_begin(steps().while_(always).do_(steps().wait_for(go).then("Cut", replace)), {text = value});
  for (const Upset upset : {Upset::crash, Upset::restart, Upset::crash, Upset::eviction}) {
    at(id).signal(go);
    settle();
    suffer(upset);
  }
  at(id).cancel();
  restart();
  CHECK((outcome(id).get(text) == value.substr(4)));
  CHECK(rows("a").size() == 1);
}

TEST_CASE_METHOD(DurableStage, "promise 10: a stored struct may gain and lose fields") {
  const Var<OldOrder> old_order{"order"};
  const Var<NewOrder> new_order{"order"};
  const InstanceId id = open_and_begin(steps().wait_for(go).then("Rush", nothing), {old_order = OldOrder{"Ada", 123}});
  GENERATE(true, false) ? close() : die();
  open({workflow_of(steps().wait_for(go).then(
      "Rush", [&](Context& ctx) { ctx.update(new_order, [](NewOrder& order) { ++order.priority; }); }))});
  let_go(id);
  crash();
  CHECK(outcome(id).get(new_order).customer == "Ada");
  CHECK(outcome(id).get(new_order).priority == 6);
  CHECK(outcome(id).get(old_order).fax == 0);
}

TEST_CASE_METHOD(DurableStage, "a value that no longer decodes makes one incident, which the right program mends") {
  const Var<std::string> x_as_text{"x"};
  const std::string reader = GENERATE(as<std::string>{}, "step", "update", "condition");
  CAPTURE(reader);
  const auto program = [&]<class T>(const Var<T>& var) {
    const auto looks = [var, reader](const Variables& vars) { return reader != "condition" || vars.get(var) != T{}; };
    const auto uses = [var, reader](Context& ctx) {
      reader == "update" ? ctx.update(var, [](T& value) { value += value; })
                         : ctx.set(var, ctx.get(var) + ctx.get(var));
    };
    return workflow_of(undoable("A").wait_for(go).if_(looks).do_("Use", uses).with_retry({.delay = 0s}));
  };
  open({program(x)});
  const InstanceId number = begin(options.workflows.front(), {x = 7});
  const InstanceId words = begin(options.workflows.front(), {x_as_text = "ab"});
  close();

  open({program(x_as_text)});
  CHECK(let_go(words).get(x_as_text) == "abab");
  CHECK(let_go(number).status() == Status::incident);
  CHECK_THAT(outcome(number).error().message, names_it("x") && has("expected text, found an integer"));
  at(number).retry();
  CHECK(outcome(number).status() == Status::incident);
  die();

  open({program(x)});
  at(number).retry();
  CHECK(outcome(number).get(x) == 14);
  CHECK(trace() == "A A");
}

TEST_CASE_METHOD(DurableStage, "a transient variable keeps its instance in memory, and is lost with its process") {
  const auto use = [&](Context& ctx) { ctx.set(x, ctx.get(lookup).rows); };
  open({workflow_of(step("Load", [](Context& ctx) { ctx.set(lookup, {7}); }).wait_for(go).then("Use", use))});
  const InstanceId kept = begin(options.workflows.front());
  const InstanceId lost = begin(options.workflows.front());
  begin(workflow_of(steps().wait_for(go), "plain"));
  poll_until("the plain one has left memory", [&] { return engine->stats().in_memory <= 2; });
  CHECK(let_go(kept).get(x) == 7);

  suffer(GENERATE(Upset::restart, Upset::crash));
  CHECK(let_go(lost).status() == Status::incident);
  CHECK_THAT(outcome(lost).error().message, names_it("lookup") && has("transient") && has("restart_as_unit"));
  CHECK(trace() == "Load Load");
}

TEST_CASE_METHOD(DurableStage, "a block that restarts as a unit is undone, and rebuilds its transient variables") {
  const bool is_in_flight = GENERATE(false, true);
  const auto use = [](Context& ctx) { ctx.set(x, ctx.get(lookup).rows); };
  const auto load = [&](Context& ctx) { ctx.set(lookup, {count("Load")}); };
  const Fragment pause = is_in_flight ? step("Pause", defers()) : step("Pause").sleep_for(1h);
  const InstanceId id = open_and_begin(undoable("Before")
                                           .then(undoable("Load", load).then(pause).then(step("Use", use)))
                                           .restart_as_unit()
                                           .wait_for(go));
  const Deferred lost = is_in_flight ? take("Pause") : Deferred{};
  const bool stops = GENERATE(false, true);
  stops ? close(0s) : die();
  reopen();
  is_in_flight ? take("Pause").complete() : clock->advance(1h);
  settle();
  CHECK(trace() == "Before Load Pause undo-Load Load Pause Use");

  suffer(Upset::crash);  // The block is over, so it stays done.
  CHECK(let_go(id).get(x) == 2);
  CHECK(count_facts(at(id), FactKind::block_restarted) == 1);
  CHECK(count("Load") == 2);
}

TEST_CASE_METHOD(DurableStage, "a block restarts for a transient variable of its child") {
  const Workflow child = workflow_of(step("Load", [](Context& ctx) { ctx.set(lookup, {7}); })
                                         .sleep_for(1h)
                                         .then(step("Use", [](Context& ctx) { ctx.set(x, ctx.get(lookup).rows); })),
                                     "child");
  const InstanceId id = open_and_begin(steps().then(step("A").child(child).output(x)).restart_as_unit());
  suffer(GENERATE(Upset::crash, Upset::restart));
  clock->advance(1h);
  CHECK(outcome(id).status() == Status::completed);
  CHECK(trace() == "A Load A Load Use");
}

}  // namespace test
