// Each case must fail to compile with the message that follows its number. With no case chosen, the file compiles.
#include <loomwork/loomwork.hpp>
#include <string_view>

using namespace loomwork;

struct A {
  void operator()(Context& /*ctx*/) const {}
};

const Var<int> x{"x"};

void misuse([[maybe_unused]] WorkflowBuilder& builder, [[maybe_unused]] Context& ctx) {
#if CASE == 1  // branch() needs a parallel() before it
  builder.branch<A>();
#elif CASE == 2   // parallel() takes branch() calls and then needs a join()
  builder.parallel().branch<A>().then<A>();
#elif CASE == 3   // else_() needs an if_().do_() just before it
  builder.then<A>().else_<A>();
#elif CASE == 4   // try_() needs a catch_() or finally_() after it
  static_cast<void>(builder.try_<A>().build());
#elif CASE == 5   // could mean the step or its compensation
  builder.then<A>().with_compensation<A>().with_retry(3);
#elif CASE == 6   // could mean the step or its compensation
  SagaBuilder{"saga"}.activity<A>().with_compensation<A>().at_most_once();
#elif CASE == 7   // an activity returns void
  builder.then("a", [](Context&) { return 1; });
#elif CASE == 8   // an activity is shared by all instances
  builder.then("a", [n = 0](Context&) mutable { ++n; });
#elif CASE == 9   // a step is <Type>
  builder.then([](Context&) {});
#elif CASE == 10  // a condition is a
  builder.if_([] { return true; });
#elif CASE == 11  // so it cannot capture
  ctx.update(x, [&ctx](int& value) { value = ctx.attempt(); });
#elif CASE == 12  // no pointer, view or iterator
  ctx.update(x, [](int&, std::string_view) {}, std::string_view{});
#elif CASE == 13  // no pointer, view or iterator
  ctx.update(x, [](int&, Context*) {}, &ctx);
#elif CASE == 14  // take it as T&
  ctx.update(x, [](int value) { return value + 1; });
#elif CASE == 15  // only names an input
  x = 1;
#endif
}
