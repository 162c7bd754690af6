// The modifiers, written once for every face of the builder.
#pragma once

#include <loomwork/builder/part.hpp>
#include <loomwork/builder/slot.hpp>
#include <loomwork/support/time.hpp>
#include <string_view>
#include <utility>

namespace loomwork::detail {

/// Each modifier applies to the step, wait or fragment just added, or to the block after a `join`.
/// `Face` supplies `target()`, `tally()` and `compensated()`, which gives its type for after `with_compensation`.
template <class Face, bool AfterCompensation>
class Modifiable {
 public:
  /// `retries` more attempts, with the default backoff. Retrying a block compensates it first.
  Face with_retry(int retries) { return with_retry(Retry{.retries = retries}); }
  Face with_retry(const Retry& retry) { return set(&Modifiers::retry, retry); }
  /// For each attempt. A block's clock starts when it is entered.
  Face with_timeout(AnyDuration timeout) { return set(&Modifiers::timeout, timeout.value); }
  /// An attempt whose outcome is unknown leaves an incident, and is not repeated unasked.
  Face at_most_once() { return set(&Modifiers::at_most_once, true); }
  /// Once retries are spent, waits for `Instance::retry` instead of failing its scope.
  Face incident_on_failure() { return set(&Modifiers::incident_on_failure, true); }
  /// With a store: if the process dies while this block runs, or ends while there is a transient value, the block is
  /// compensated, as for a retry, and runs again from its start, with the signals that it had taken.
  Face restart_as_unit() { return set(&Modifiers::restarts_as_unit, true); }
  Face on(Lane lane) { return set(&Modifiers::lane, lane); }

  Face named(std::string_view name) {
    Part& part = unambiguous_target();
    part.name = Name{name};
    part.name_is_given = true;
    return face().same();
  }

  /// On a block, it takes the place of the compensations inside, unless a step in the block throws.
  template <class A = FromArguments, class... Args>
  auto with_compensation(Args&&... args) {
    Part compensation = make_part<A>(std::forward<Args>(args)...);
    face().tally().admit(compensation);
    std::optional<Part>& slot = own(unambiguous_target().modifiers).compensation;
    if (slot) face().tally().report("a step has two compensations: put both in one fragment");
    slot = std::move(compensation);
    return face().compensated();
  }

 private:
  friend Face;
  Modifiable() = default;

  Face& face() { return static_cast<Face&>(*this); }

  Part& unambiguous_target() {
    static_assert(!AfterCompensation,
                  "a modifier after with_compensation could mean the step or its compensation: "
                  "put it before, or give with_compensation a fragment that has it");
    return face().target();
  }

  template <class Field, class T>
  Face set(Field Modifiers::* field, const T& value) {
    own(unambiguous_target().modifiers).*field = value;
    return face().same();
  }
};

}  // namespace loomwork::detail
