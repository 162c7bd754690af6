// The facts that an instance's state is made of. Each holds what the machine cannot work out for itself: what user
// code returned, what time it was, what came from outside. All that follows from one is worked out again on replay.
#pragma once

#include <cstdint>
#include <loomwork/data/frame.hpp>
#include <loomwork/machine/state.hpp>
#include <span>
#include <string>
#include <variant>

namespace loomwork::detail::facts {

// About the instance

struct Started {};
struct SignalReceived {
  Name name;
  Value payload;
  std::string id;
};
struct CancelRequested {
  bool has_timed_out;  // The call in its parent has.
};
struct TerminateRequested {};
struct RetryRequested {};

// About one token

struct AttemptBegan {};
struct StepCompleted {
  std::span<Entry> writes;  // Applying it moves the values out.
};
/// A step threw, a condition threw, or a token reached a raise.
struct StepFailed {
  FaultRef fault;
};
/// A step failed but may have taken effect. Only its compensation sees the writes that it could not commit.
struct StepLeftInDoubt {
  FaultRef fault;
  FrameRef writes;
};
struct StepTimedOut {
  FaultRef fault;
};
/// An attempt that was asked to stop never began, or one that was given up on has returned.
struct AttemptDropped {};
struct ChildStalled {
  FaultRef fault;
};
struct ChildResumed {};
/// Comes just before the child's result.
struct ChildEnded {
  Effects effects;
  bool has_attempts_out;  // An abandoned token then stands for them here.
};
/// The token goes to the bottom of the agenda, so that a loop of conditions cannot starve the others.
struct TokenYielded {};
struct EdgeChosen {
  std::uint32_t position;  // Among the node's edges.
};
struct EdgesChosen {
  PoolVector<std::uint32_t> positions;
};
struct TimerSet {
  TimePoint due;
};
struct TimerFired {};
/// An attempt may have been under way when its process ended. It is ready again, under the same number.
struct AttemptLost {};
/// About the token of a block that restarts as a unit.
struct BlockRestarted {};

/// A fact's place here is its tag in the log, so a new one goes last.
using Any =
    std::variant<const Started*, const SignalReceived*, const CancelRequested*, const TerminateRequested*,
                 const RetryRequested*, const AttemptBegan*, const StepCompleted*, const StepFailed*,
                 const StepLeftInDoubt*, const StepTimedOut*, const AttemptDropped*, const ChildStalled*,
                 const ChildResumed*, const ChildEnded*, const TokenYielded*, const EdgeChosen*, const EdgesChosen*,
                 const TimerSet*, const TimerFired*, const AttemptLost*, const BlockRestarted*>;

}  // namespace loomwork::detail::facts
