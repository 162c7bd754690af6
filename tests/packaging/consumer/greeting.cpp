#include <loomwork/store.hpp>
#include <string>

const loomwork::Var<std::string> text{"text"};

loomwork::Workflow greeting() {
  return loomwork::WorkflowBuilder{"greeting"}
      .then("Greet", [](loomwork::Context& ctx) { ctx.set(text, "hello from outside"); })
      .build();
}
