// The words of a saga, over the same builder.
#pragma once

#include <loomwork/builder/chain.hpp>
#include <string>
#include <utility>

namespace loomwork {
namespace detail {

template <bool AfterCompensation>
class Saga : public Modifiable<Saga<AfterCompensation>, AfterCompensation> {
 public:
  explicit Saga(std::string name) : chain_(std::move(name)) {}
  template <bool C>
  Saga(Saga<C> other) : chain_(std::move(other.chain_)) {}

  template <class A = FromArguments, class... Args>
  Saga<false> activity(Args&&... args) {
    return Saga<false>{chain_.then<A>(std::forward<Args>(args)...)};
  }
  /// Runs past the point of no return: if it fails, nothing is undone and the instance has an incident.
  template <class A = FromArguments, class... Args>
  Saga<false> on_complete(Args&&... args) {
    chain_.point_of_no_return();
    return activity<A>(std::forward<Args>(args)...);
  }
  Saga version(int number) { return Saga{chain_.version(number)}; }
  [[nodiscard]] Workflow build() const { return chain_.build(); }

 private:
  template <bool>
  friend class Saga;
  friend Modifiable<Saga, AfterCompensation>;

  explicit Saga(WorkflowBuilder chain) : chain_(std::move(chain)) {}
  Saga same() { return Saga{chain_.same()}; }
  Saga<true> compensated() { return Saga<true>{chain_.same()}; }
  Tally& tally() { return chain_.tally(); }
  Part& target() { return chain_.target(); }

  WorkflowBuilder chain_;
};

}  // namespace detail

using SagaBuilder = detail::Saga<false>;

}  // namespace loomwork
