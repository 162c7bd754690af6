// Shapes that the builder cannot make and BPMN can, put together from the machine's own vocabulary.
#include <loomwork/graph/assembler.hpp>

#include "simulator.hpp"

namespace test {
namespace {

struct Drawing : Assembler {
  Drawing() : Assembler("drawn", 1) {}

  NodeId task(const char* title, ScopeId where = root_scope) {
    const NodeId node = add_activity(where, make_activity<decltype(nothing)>());
    name(node, Name{title}, true);
    return node;
  }
  NodeId gateway(Join join) {
    const NodeId node = add(NodeKind::fork, root_scope);
    name(node, Name{"Join"}, true);
    set_join(node, join);
    return node;
  }
  /// A task in a scope of its own, which is what boundary events attach to.
  NodeId bounded_task(const char* title) {
    const NodeId node = add_scope(root_scope);
    task(title, inside(node));
    return node;
  }
  void path(std::initializer_list<NodeId> nodes) {
    for (const auto* node = nodes.begin(); node + 1 != nodes.end(); ++node) connect(node[0], node[1]);
  }
};

/// Sends two tokens through A and `b_tokens` through B to a parallel join before Z.
Workflow uneven_join(int b_tokens) {
  Drawing drawing;
  const NodeId fork = drawing.add(NodeKind::fork, root_scope);
  const NodeId a = drawing.task("A");
  const NodeId b = drawing.task("B");
  const NodeId join = drawing.gateway(Join::per_edge);
  for (int i = 0; i < 2; ++i) drawing.connect(fork, a);
  for (int i = 0; i < b_tokens; ++i) drawing.connect(fork, b);
  drawing.path({a, join, drawing.task("Z")});
  drawing.path({b, join});
  return std::move(drawing).finish();
}

Workflow timer_on_task(Watch watch, std::uint32_t repeats) {
  Drawing drawing;
  const NodeId review = drawing.bounded_task("Review");
  drawing.connect(review, drawing.task("Z"));
  drawing.connect(drawing.add_wait(drawing.inside(review), watch, repeats), drawing.task("Remind"), {.delay = 1h});
  return std::move(drawing).finish();
}

}  // namespace

TEST_CASE("a parallel join counts per flow") {
  Simulator run{uneven_join(2)};
  run.start();
  run.complete("A/1");
  run.complete("A/2");
  CHECK(run.starts("Z") == 0);
  run.complete("B/1");
  CHECK(run.starts("Z") == 1);
  run.complete("B/2");
  CHECK(run.starts("Z") == 2);
  run.complete("Z/1");
  run.complete("Z/2");
  CHECK(run.status() == Status::completed);
}

TEST_CASE("a token left at a join is an incident, not a completion") {
  Simulator run{uneven_join(1)};
  run.start();
  for (const char* attempt : {"A/1", "A/2", "B/1", "Z/1"}) run.complete(attempt);
  REQUIRE(run.status() == Status::incident);
  CHECK(run.error()->step == "Join");
}

TEST_CASE("an inclusive join notices a token that left") {
  Drawing drawing;
  const NodeId split = drawing.add(NodeKind::choose_some, root_scope);
  const NodeId a = drawing.task("A");
  const NodeId b = drawing.bounded_task("B");
  const NodeId unchosen = drawing.task("Unchosen");
  const NodeId join = drawing.gateway(Join::inclusive);
  const NodeId handler = drawing.bounded_task("H");
  drawing.scope(drawing.inside(b)).catches.push_back({.code = "broken", .handler = handler});
  for (const NodeId branch : {a, b, unchosen}) {
    drawing.connect(split, branch, {branch == unchosen ? make_condition(test::never) : make_condition(always)});
    drawing.connect(branch, join);
  }
  drawing.connect(join, drawing.task("Z"));

  Simulator run{std::move(drawing).finish()};
  run.start();
  run.complete("A/1");
  CHECK(run.starts("Z") == 0);
  const bool leaves = GENERATE(true, false);
  leaves ? run.fail("B/1", std::make_exception_ptr(Failure{"broken"})) : run.complete("B/1");
  CHECK(run.starts("Z") == 1);
  run.complete("Z/1");
  if (leaves) run.complete("H/1");
  CHECK(run.status() == Status::completed);
  CHECK(run.starts("Z") == 1);
  CHECK(run.starts("Unchosen") == 0);
}

TEST_CASE("a non-interrupting timer on a scope starts a token each time, until the scope ends") {
  Simulator run{timer_on_task(Watch::outside, 5)};
  run.start();
  run.advance(150min);
  CHECK(run.starts("Remind") == 2);
  CHECK(run.asked_to_stop.empty());
  run.complete("Review/1");
  CHECK(run.timers.empty());
  run.complete("Z/1");
  run.complete("Remind/1");
  CHECK(run.status() == Status::running);
  run.complete("Remind/2");
  CHECK(run.status() == Status::completed);
}

TEST_CASE("a timer that does not repeat fires once") {
  Simulator run{timer_on_task(Watch::outside, 0)};
  run.start();
  run.advance(5h);
  CHECK(run.starts("Remind") == 1);
}

TEST_CASE("an interrupting timer stops its scope, and then takes its own path") {
  Simulator run{timer_on_task(Watch::interrupt, 0)};
  run.start();
  run.advance(1h);
  CHECK(run.asked_to_stop == std::set<std::string>{"Review/1"});
  CHECK(run.starts("Remind") == 0);
  run.complete("Review/1");
  run.complete("Remind/1");
  CHECK(run.status() == Status::completed);
  CHECK(run.starts("Z") == 0);
}

TEST_CASE("a move that is not in a table is an error that names the state and the event") {
  Status status = Status::completed;
  CHECK_THROWS_WITH(instance_life.move(status, InstanceEvent::cancel),
                    "an instance in state \"completed\" cannot take event \"cancel\"");
  TokenState token = TokenState::stopping;
  CHECK_THROWS_WITH(token_life.move(token, TokenEvent::start),
                    "a token in state \"stopping\" cannot take event \"start\"");
  ScopeState scope = ScopeState::terminating;
  CHECK_THROWS_AS(scope_life.move(scope, ScopeEvent::cancel), IllegalMove);
  CHECK(status == Status::completed);
}

}  // namespace test
