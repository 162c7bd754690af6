// A validated definition, ready for any engine.
#pragma once

#include <loomwork/activity/activity.hpp>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace loomwork {

namespace detail {
struct Graph;
}

/// A definition that cannot run. The message names the steps at fault.
class DefinitionError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Immutable and cheap to copy. Its instances keep it alive. Threads: use from any.
class Workflow {
 public:
  explicit Workflow(detail::Graph&& graph);
  // Moving copies, so that no Workflow is ever empty.
  Workflow(const Workflow&) = default;
  Workflow(Workflow&& other) noexcept : graph_(other.graph_) {}  // NOLINT(*-move-constructor-init, cert-oop11-cpp)
  Workflow& operator=(const Workflow&) = default;
  Workflow& operator=(Workflow&& other) noexcept { return *this = other; }  // NOLINT(*-assign*)
  ~Workflow() = default;

  [[nodiscard]] const std::string& name() const noexcept;
  [[nodiscard]] int version() const noexcept;

  /// A Mermaid flowchart.
  [[nodiscard]] std::string to_mermaid() const;
  /// A Graphviz digraph.
  [[nodiscard]] std::string to_graphviz() const;

  [[nodiscard]] const std::shared_ptr<const detail::Graph>& graph() const noexcept { return graph_; }

 private:
  std::shared_ptr<const detail::Graph> graph_;
};

namespace detail {

/// A copy in which `step` runs another activity. Throws DefinitionError if no activity has that name.
Workflow with_activity(const Workflow& workflow, std::string_view step, Activity activity);

}  // namespace detail
}  // namespace loomwork
