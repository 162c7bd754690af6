// Steps ordered by their dependencies rather than by a chain.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <loomwork/activity/errors.hpp>
#include <loomwork/builder/modifiable.hpp>
#include <memory>
#include <ranges>
#include <utility>

namespace loomwork {

class Dag;

namespace detail {

template <bool AfterCompensation>
class DagNode : public Modifiable<DagNode<AfterCompensation>, AfterCompensation> {
 public:
  DagNode() = default;
  template <bool C>
  DagNode(DagNode<C> other) : dag_(std::move(other.dag_)), index_(other.index_) {}

  /// This node starts when all of those have ended. Each is a node or a range of nodes. It may be called again.
  template <class... Nodes>
  DagNode& after(const Nodes&... nodes) & {
    (depend_on(nodes), ...);
    return *this;
  }
  template <class... Nodes>
  DagNode after(const Nodes&... nodes) && {
    return std::move(after(nodes...));
  }

  DagNode after(std::initializer_list<DagNode<false>> nodes) {
    depend_on(nodes);
    return *this;
  }

  /// If the condition is false when the node's turn comes, it does nothing, and what follows it still runs.
  template <class F>
  DagNode when(F condition) {
    own(target().modifiers).when = make_condition(std::move(condition));
    return *this;
  }
  /// If `when` is false, all that depends on this node, directly or not, is skipped as well.
  DagNode skips_dependents() {
    own(target().modifiers).skips_dependents = true;
    return *this;
  }

 private:
  template <bool>
  friend class DagNode;
  friend Modifiable<DagNode, AfterCompensation>;
  friend Dag;

  DagNode(std::shared_ptr<Part> dag, std::uint32_t index) : dag_(std::move(dag)), index_(index) {}

  Body& body() {
    if (!dag_) throw UsageError{"this Dag::Node is empty: get one from Dag::add"};
    return own(dag_->body);
  }
  DagNode same() { return *this; }
  DagNode<true> compensated() { return *this; }
  Tally& tally() { return body().tally; }
  Part& target() { return body().parts[index_]; }

  template <bool C>
  void depend_on(const DagNode<C>& node) {
    if (node.dag_ == dag_) {
      body().links.push_back({node.index_, index_});
    } else {
      tally().report(concat({in_quotes(target().name.view()), " is to run after a node that is not in its Dag"}));
    }
  }
  template <std::ranges::input_range Nodes>
  void depend_on(const Nodes& nodes) {
    for (const auto& node : nodes) depend_on(node);
  }

  std::shared_ptr<Part> dag_;
  std::uint32_t index_ = 0;
};

}  // namespace detail

/// A fragment whose nodes each start as soon as those that they come `after` have ended.
/// A copy is a Dag of its own; nodes go on naming the original.
class Dag {
 public:
  using Node = detail::DagNode<false>;

  Dag() = default;
  Dag(const Dag& other) : dag_(std::make_shared<detail::Part>(*other.dag_)) {}
  Dag(Dag&& other) noexcept : dag_(other.dag_) {}  // NOLINT(*-move-constructor-init, cert-oop11-cpp): never empty
  Dag& operator=(Dag other) noexcept {
    dag_.swap(other.dag_);
    return *this;
  }
  ~Dag() = default;

  template <class A = detail::FromArguments, class... Args>
  Node add(Args&&... args) {
    detail::Part part = detail::make_part<A>(std::forward<Args>(args)...);
    detail::Body& body = detail::own(dag_->body);
    body.tally.admit(part);
    body.parts.push_back(std::move(part));
    return {dag_, static_cast<std::uint32_t>(body.parts.size() - 1)};
  }

  [[nodiscard]] detail::Part as_part() const { return *dag_; }

 private:
  std::shared_ptr<detail::Part> dag_ = std::make_shared<detail::Part>(detail::Part{.kind = detail::PartKind::dag});
};

}  // namespace loomwork
