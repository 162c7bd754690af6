#include <loomwork/loomwork.hpp>

int main() {
  loomwork::Engine engine;
  engine.run(loomwork::WorkflowBuilder{"smallest"}.then("step", [](loomwork::Context&) {}).build());
}
