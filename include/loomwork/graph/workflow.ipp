#pragma once

#include <loomwork/graph/graph.hpp>
#include <loomwork/graph/workflow.hpp>
#include <loomwork/support/text.hpp>

namespace loomwork {

LOOMWORK_INLINE Workflow::Workflow(detail::Graph&& graph)
    : graph_(new detail::Graph{std::move(graph)}, [](const detail::Graph* last) { last->release(); }) {}

LOOMWORK_INLINE const std::string& Workflow::name() const noexcept { return graph_->name; }

LOOMWORK_INLINE int Workflow::version() const noexcept { return graph_->version; }

namespace detail {

LOOMWORK_INLINE void Graph::destroy() const noexcept { delete this; }

LOOMWORK_INLINE Workflow with_activity(const Workflow& workflow, std::string_view step, Activity activity) {
  Graph graph = *workflow.graph();
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    Node& node = graph.nodes[id];
    if (node.kind != NodeKind::activity || graph.step_name(id) != step) continue;
    node.run = activity.call;
    node.object = activity.object.get();
    graph.objects.push_back(std::move(activity.object));
    return Workflow{std::move(graph)};
  }
  throw DefinitionError{concat({"workflow ", in_quotes(graph.name), " has no activity named ", in_quotes(step)})};
}

}  // namespace detail
}  // namespace loomwork
