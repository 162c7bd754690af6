#include <taskflow/taskflow.hpp>

int main() {
  tf::Executor executor;
  tf::Taskflow graph;
  graph.emplace([] {});
  executor.run(graph).wait();
}
