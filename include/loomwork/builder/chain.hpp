// The fluent builder. Its type says where in a construct the chain is, so that misuse does not compile.
#pragma once

#include <concepts>
#include <cstdint>
#include <loomwork/builder/draft.hpp>
#include <loomwork/builder/modifiable.hpp>
#include <loomwork/builder/slot.hpp>
#include <loomwork/data/var.hpp>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace loomwork {
namespace detail {

enum class Root : std::uint8_t { workflow, fragment };
enum class Stage : std::uint8_t { open, if_head, if_body, while_head, parallel, try_body, try_handlers, first_of };

constexpr bool is_whole(Stage stage) {
  return stage == Stage::open || stage == Stage::if_body || stage == Stage::try_handlers;
}

template <class E>
bool is_exception_of(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const E&) {
    return true;
  } catch (...) {
    return false;
  }
}

template <class T>
EdgeRule signal_rule(const Signal<T>& signal, const Name& into) {
  EdgeRule rule{.signal = signal.id(), .into = into};
  if constexpr (!std::is_void_v<T>) rule.payload = &signal.type();
  return rule;
}

/// Each call adds to the definition in place and returns a handle on it, so a builder can be kept in a variable and
/// extended in a loop. A copy is a definition of its own.
template <Root R, Stage S = Stage::open, bool AfterCompensation = false>
class Chain : public Modifiable<Chain<R, S, AfterCompensation>, AfterCompensation> {
  using Modifiers = Modifiable<Chain, AfterCompensation>;

 public:
  explicit Chain(std::string name)
    requires(R == Root::workflow && S == Stage::open)
      : draft_(std::make_shared<Draft>(std::move(name))) {}
  Chain()
    requires(R == Root::fragment && S == Stage::open)
      : draft_(std::make_shared<Draft>()) {}

  Chain(const Chain& other) : Modifiers(), draft_(std::make_shared<Draft>(*other.draft_)) {}
  Chain(Chain&& other) noexcept
      : Modifiers(), draft_(other.draft_) {}  // NOLINT(*-move-constructor-init, cert-oop11-cpp): never empty
  template <Stage From, bool C>
    requires(S == From || (is_whole(S) && is_whole(From)))
  Chain(Chain<R, From, C> other) : draft_(other.draft_) {}
  Chain& operator=(Chain other) noexcept {
    draft_.swap(other.draft_);
    return *this;
  }
  ~Chain() = default;

  // Sequence

  template <class A = FromArguments, class... Args>
  Chain<R> then(Args&&... args) {
    whole().append(make_part<A>(std::forward<Args>(args)...));
    return at<Stage::open>();
  }
  template <class A = FromArguments, class... Args>
  Chain<R> start_with(Args&&... args) {
    return then<A>(std::forward<Args>(args)...);
  }
  template <class A = FromArguments, class... Args>
  Chain<R> end_with(Args&&... args) {
    return then<A>(std::forward<Args>(args)...);
  }

  /// Nothing before it is compensated, and a later failure that nothing handles is an incident.
  Chain<R> point_of_no_return() {
    whole().open(PartKind::seal, "point_of_no_return", true);
    return at<Stage::open>();
  }

  // Conditions. One runs inside its instance's turn, so it must be quick and must not wait.

  template <class F>
  Chain<R, Stage::if_head> if_(F condition) {
    whole().open(PartKind::choice, "if", false).rules.push_back({make_condition(std::move(condition))});
    return at<Stage::if_head>();
  }
  template <class F>
  Chain<R, Stage::while_head> while_(F condition) {
    whole().open(PartKind::loop, "while", false).rules.push_back({make_condition(std::move(condition))});
    return at<Stage::while_head>();
  }
  template <class A = FromArguments, class... Args>
  auto do_(Args&&... args) {
    static_assert(S == Stage::if_head || S == Stage::while_head, "do_() needs an if_() or while_() just before it");
    draft_->extend(S == Stage::if_head ? PartKind::choice : PartKind::loop, "do_",
                   make_part<A>(std::forward<Args>(args)...), true);
    return at<(S == Stage::if_head ? Stage::if_body : Stage::open)>();
  }
  template <class A = FromArguments, class... Args>
  Chain<R> else_(Args&&... args) {
    static_assert(S == Stage::if_body, "else_() needs an if_().do_() just before it");
    draft_->extend(PartKind::choice, "else_", make_part<A>(std::forward<Args>(args)...), true);
    return at<Stage::open>();
  }

  // Fork and join

  Chain<R, Stage::parallel> parallel() {
    whole().open(PartKind::parallel, "parallel", false);
    return at<Stage::parallel>();
  }
  template <class A = FromArguments, class... Args>
  Chain<R, Stage::parallel> branch(Args&&... args) {
    static_assert(S == Stage::parallel,
                  "branch() needs a parallel() before it; in a loop, call it on what parallel() returned");
    draft_->extend(PartKind::parallel, "branch", make_part<A>(std::forward<Args>(args)...), false);
    return at<Stage::parallel>();
  }
  Chain<R> join() {
    static_assert(S == Stage::parallel || S == Stage::first_of, "join() needs a parallel() or first_of() before it");
    draft_->close(S == Stage::parallel ? PartKind::parallel : PartKind::wait, "join");
    return at<Stage::open>();
  }
  /// Goes on when `winners` branches have ended and the others are cancelled and compensated.
  Chain<R> join_n(int winners) {
    static_assert(S == Stage::parallel, "join_any() and join_n() need a parallel() before them");
    draft_->close(PartKind::parallel, "join").quorum = winners;
    return at<Stage::open>();
  }
  Chain<R> join_any() { return join_n(1); }

  // Failure. The failed block is compensated before its handler runs.

  template <class A = FromArguments, class... Args>
  Chain<R, Stage::try_body> try_(Args&&... args) {
    whole().open(PartKind::attempt, "try", false);
    draft_->extend(PartKind::attempt, "try_", make_part<A>(std::forward<Args>(args)...), false);
    return at<Stage::try_body>();
  }
  /// Takes an exception of type E, or of a type derived from it. The first catch_ that matches wins.
  template <class E, class A = FromArguments, class... Args>
  Chain<R, Stage::try_handlers> catch_(Args&&... args) {
    return add_catch({.matches = &is_exception_of<E>, .type = full_type_name<E>()},
                     make_part<A>(std::forward<Args>(args)...));
  }
  /// Takes a Failure with this code.
  template <int = 0, class... Args>
  Chain<R, Stage::try_handlers> catch_(std::string code, Args&&... args) {
    return add_catch({.code = std::move(code)}, make_part<FromArguments>(std::forward<Args>(args)...));
  }
  /// Takes any failure.
  template <int = 0, HasPart F>
  Chain<R, Stage::try_handlers> catch_(const F& fragment) {
    return add_catch({}, fragment.as_part());
  }
  /// Runs however the block ends, short of `terminate()`, and is not interrupted by a cancellation.
  template <class A = FromArguments, class... Args>
  Chain<R> finally_(Args&&... args) {
    static_assert(S == Stage::try_body || S == Stage::try_handlers, "finally_() needs a try_() before it");
    draft_->extend(PartKind::attempt, "finally_", make_part<A>(std::forward<Args>(args)...), true);
    return at<Stage::open>();
  }

  // Waits. None holds a thread.

  Chain<R> sleep_for(AnyDuration delay) { return add_wait("sleep", {.delay = delay.value}); }
  template <class T>
  Chain<R> wait_for(const Signal<T>& signal) {
    return add_wait(concat({"wait_for(", signal.name(), ")"}), signal_rule(signal, {}));
  }
  template <class T>
  Chain<R> wait_for(const Signal<T>& signal, const Var<T>& into) {
    return add_wait(concat({"wait_for(", signal.name(), ")"}), signal_rule(signal, into.id()));
  }

  /// The first of the `on` and `after` that follow wins, and withdraws the others at that moment.
  Chain<R, Stage::first_of> first_of() {
    whole().open(PartKind::wait, "first_of", false);
    return at<Stage::first_of>();
  }
  using Modifiers::on;
  template <class A = FromArguments, class T, class... Args>
  Chain<R, Stage::first_of> on(const Signal<T>& signal, Args&&... args) {
    return on_signal<A>(signal, std::forward<Args>(args)...);
  }
  template <class A = FromArguments, class... Args>
  Chain<R, Stage::first_of> after(AnyDuration delay, Args&&... args) {
    return add_arm({.delay = delay.value}, make_optional_part<A>(std::forward<Args>(args)...));
  }

  // Children. One starts with a copy of this instance's variables, and gives back only what `output` names.

  Chain<R> child(const Workflow& workflow) {
    whole().open(PartKind::call, workflow.name(), true).call = {workflow.name(), workflow.graph()};
    return at<Stage::open>();
  }
  /// The newest version in the engine's `.workflows`; or this workflow itself, if that is its name.
  Chain<R> child(std::string_view name) {
    whole().open(PartKind::call, name, true).call.name = name;
    return at<Stage::open>();
  }
  /// When the child completes, makes `to` here what its `from` is, set or unset, as a step's write would.
  template <class T>
  Chain output(const Var<T>& from, const Var<T>& to) {
    draft_->add_output(from, to);
    return same();
  }
  template <class T>
  Chain output(const Var<T>& var) {
    return output(var, var);
  }

  // The whole

  Chain version(int number) {
    static_assert(R == Root::workflow, "a fragment has no version");
    draft_->set_version(number);
    return same();
  }
  /// Throws DefinitionError, naming the steps at fault. The builder is left as it is.
  [[nodiscard]] Workflow build() const {
    static_assert(R == Root::workflow, "a fragment is not built: pass it to a WorkflowBuilder");
    return whole().build();
  }
  [[nodiscard]] Part as_part() const
    requires(R == Root::fragment)
  {
    return whole().as_part();
  }

 private:
  template <Root, Stage, bool>
  friend class Chain;
  template <bool>
  friend class Saga;
  friend Modifiers;

  explicit Chain(std::shared_ptr<Draft> draft) : draft_(std::move(draft)) {}

  template <Stage To>
  Chain<R, To> at() {
    return Chain<R, To>{draft_};
  }
  Chain same() { return Chain{draft_}; }
  Chain<R, S, true> compensated() { return Chain<R, S, true>{draft_}; }
  Tally& tally() { return draft_->tally(); }
  Part& target() {
    static_assert(S != Stage::if_head && S != Stage::while_head, "if_() and while_() need a do_() just after them");
    return draft_->target();
  }

  [[nodiscard]] Draft& whole() const {
    static_assert(S != Stage::if_head && S != Stage::while_head, "if_() and while_() need a do_() just after them");
    static_assert(S != Stage::parallel, "parallel() takes branch() calls and then needs a join()");
    static_assert(S != Stage::first_of, "first_of() takes on() and after() calls and then needs a join()");
    static_assert(S != Stage::try_body, "try_() needs a catch_() or finally_() after it");
    return *draft_;
  }

  Chain<R, Stage::try_handlers> add_catch(Catcher which, Part handler) {
    static_assert(S == Stage::try_body || S == Stage::try_handlers, "catch_() needs a try_() before it");
    draft_->extend(PartKind::attempt, "catch_", std::move(handler), true).catches.push_back(std::move(which));
    return at<Stage::try_handlers>();
  }

  Chain<R> add_wait(std::string_view name, EdgeRule rule) {
    Body& body = whole().open(PartKind::wait, name, true);
    body.parts.emplace_back();
    body.rules.push_back(std::move(rule));
    return at<Stage::open>();
  }

  Chain<R, Stage::first_of> add_arm(EdgeRule rule, Part part) {
    static_assert(S == Stage::first_of, "on(signal) and after() need a first_of() before them");
    draft_->extend(PartKind::wait, "on or after", std::move(part), false).rules.push_back(std::move(rule));
    return at<Stage::first_of>();
  }
  template <class A, class T, class... Args>
  Chain<R, Stage::first_of> on_signal(const Signal<T>& signal, Args&&... args) {
    return add_arm(signal_rule(signal, {}), make_optional_part<A>(std::forward<Args>(args)...));
  }
  template <class A, class T, class Into, class... Args>
    requires std::derived_from<std::remove_cvref_t<Into>, Named>
  Chain<R, Stage::first_of> on_signal(const Signal<T>& signal, Into&& into, Args&&... args) {
    static_assert(std::same_as<std::remove_cvref_t<Into>, Var<T>>, "the variable must have the signal's type");
    return add_arm(signal_rule(signal, std::forward<Into>(into).id()),
                   make_optional_part<A>(std::forward<Args>(args)...));
  }

  std::shared_ptr<Draft> draft_;
};

}  // namespace detail

using WorkflowBuilder = detail::Chain<detail::Root::workflow>;

/// Steps with no workflow of their own. Any slot takes one, and keeps it as it was at that moment.
using Fragment = detail::Chain<detail::Root::fragment>;

[[nodiscard]] inline Fragment steps() { return {}; }

}  // namespace loomwork
