// The rules of execution. A command is decided into a fact; applying the fact changes the state and asks the host for
// effects. There is no thread, clock or disk here, and nothing depends on addresses or hash order, so the same facts
// always make the same state. The stack does not grow with a graph: tokens in transition wait on the agenda.
#pragma once

#include <concepts>
#include <cstdint>
#include <exception>
#include <loomwork/data/writes.hpp>
#include <loomwork/machine/facts.hpp>
#include <loomwork/machine/state.hpp>
#include <string>
#include <string_view>

namespace loomwork::detail {

/// How tokens are stopped. The second and the fourth do not wait for attempts to return.
enum class Halt : std::uint8_t { cancel, time_out, terminate, abort };

/// Something that happened, for observers and history. Replay gives the same notices.
struct Notice {
  FactKind kind;
  NodeId node = none;
  std::uint32_t attempt = 0;
  std::string_view detail{};
};

/// What surrounds a machine. None of these calls may enter the machine.
/// With a store, each start_* must wait until the facts recorded before it are durable.
template <class H>
concept MachineHost = requires(H& host, Token& token, const Node& node) {
  host.record(&token, facts::TimerFired{});  // Each fact, before it is applied. The token is null for the instance.
  { host.wants_notices() } -> std::same_as<bool>;
  host.notice(Notice{});
  { host.now() } -> std::same_as<TimePoint>;
  { host.random() } -> std::same_as<double>;
  { host.grace() } -> std::same_as<Duration>;  // How long to wait for an attempt that has timed out.
  host.start_attempt(token, node);             // Answered by begin (if it has a timeout), then complete, fail or skip.
  host.stop_attempt(token);
  host.start_child(token);  // Answered by complete or fail.
  host.stop_child(token, Halt::cancel);
  host.retry_child(token);
  host.start_timer(token, TimePoint{});    // These two are answered by fire, unless stopped. A token has one at most.
  host.start_deadline(token, Duration{});  // On the monotonic clock.
  host.stop_timer(token);                  // Also called when none is set.
};

enum class SignalOutcome : std::uint8_t { accepted, repeated, ended, wrong_type, too_many };

/// A view that any turn can make of an instance's state. Each command must be followed by `settle`.
/// `Host` is a reference, or a handle that is cheap to copy.
template <class Host>
class Machine {
 public:
  static constexpr std::size_t most_kept_signals = 1'000'000;

  LOOMWORK_HOT Machine(State& state, Host host) noexcept
      : state_(state), graph_(*state.graph), nodes_(graph_.nodes.data()), host_(host) {
    static_assert(MachineHost<Host>);
  }

  // Commands: commands.ipp
  LOOMWORK_HOT void start();
  void begin(Token& token);
  LOOMWORK_HOT void complete(Token& token, Writes& writes);
  /// For a step that returned but cannot commit. Only its compensation sees `writes`.
  void refuse(Token& token, FrameRef writes, std::exception_ptr reason);
  void fail(Token& token, std::exception_ptr exception);
  void fail(Token& token, Diagnosis diagnosis);
  void skip(Token& token);
  void fire(Token& token);
  void child_stalled(Token& token, Error error);
  void child_resumed(Token& token);
  /// To be followed by `complete` or `fail`. If the child has attempts out, returns a token to `skip` when it has none.
  Token* child_ended(Token& token, Effects effects, bool has_attempts_out);
  SignalOutcome signal(const Name& name, Value payload, std::string id);
  void cancel(bool has_timed_out = false);
  /// The second time, it stops waiting for activities.
  void terminate();
  /// False if there is no incident.
  bool retry();

  // Commands for a state that has outlived its process: recovery.ipp
  /// For each attempt that is out, and each abandoned token. True if the host is to start the attempt again.
  [[nodiscard]] bool recover(Token& token, bool may_have_run);
  /// Each outermost block that restarts as a unit. Returns the visits of their tokens.
  std::vector<Serial> restart_blocks();
  /// Leaves an incident in place of the attempt that is out, or the decision that is next.
  void blame(Token& token, const std::string& message);

  /// As `settle`, but it stops at the first decision, and so runs no user code.
  void coast() {
    propagate();
    update_status();
  }
  /// After `coast`: makes the decision that is next, and coasts again.
  void decide_once() {
    decide(*state_.agenda);
    coast();
  }
  /// Moves tokens until all are at rest. False if it stopped early to give others a turn, and must be called again.
  LOOMWORK_HOT bool settle();
  /// True if `settle` would do nothing, and the instance is running as it was.
  [[nodiscard]] LOOMWORK_HOT bool just_runs_on() const noexcept {
    return state_.agenda == nullptr && !state_.rarities && state_.attempts > 0 && state_.status == Status::running;
  }

  /// Applies a recorded fact. Runs no user code. `token` is null for a fact about the instance.
  template <class Fact>
  void replay(Token* token, Fact fact);

 private:
  /// A loop of conditions alone would otherwise keep its turn for ever.
  static constexpr int decisions_per_turn = 1024;

  // Deciding: commands.ipp
  template <class Fact>
  LOOMWORK_HOT void emit(Fact fact);
  template <class Fact>
  LOOMWORK_HOT void emit(Token& token, Fact fact);
  bool drop_if_late(Token& token);
  bool prepare_commit(Token& token, Writes& writes);
  void decide(Token& token);
  void choose(Token& token, const Node& node);
  void raise(Token& token);
  [[nodiscard]] FaultRef make_fault(const Token& token, Diagnosis diagnosis) const;
  template <class E>
  [[nodiscard]] FaultRef make_fault(const Token& token, NodeId subject, E exception,
                                    bool outcome_unknown = false) const;

  // Moving tokens: flow.ipp
  void apply(facts::Started fact);
  void apply(Token& token, facts::TokenYielded fact);
  void apply(Token& token, facts::EdgeChosen fact);
  void apply(Token& token, const facts::EdgesChosen& fact);
  LOOMWORK_HOT Token& spawn(Scope& scope, Role role = Role::ordinary);
  LOOMWORK_HOT void retire(Token& token);
  LOOMWORK_HOT void schedule(Token& token, TokenEvent event);
  void unschedule(Token& token);
  LOOMWORK_HOT void place(Token& token, NodeId node);
  LOOMWORK_HOT void enter(Token& token, NodeId node);
  LOOMWORK_HOT void restart(Token& token);
  LOOMWORK_HOT void leave(Token& token, const Node& node);
  template <class Edges>
  LOOMWORK_HOT void take(Token& token, const Edges& reversed);
  LOOMWORK_HOT void take(Token& token, const Edge& edge);
  bool work_through_agenda();
  Token* propagate();
  bool advance(Token& token);
  bool visit(Token& token);
  LOOMWORK_HOT void update_status();

  // Joins: joins.ipp
  LOOMWORK_HOT bool admits(Scope& scope, const Edge& edge);
  bool admits_by_edge(std::uint32_t* counters, const Node& join, const Edge& edge);
  bool fire_inclusive_join();
  [[nodiscard]] bool awaits_more(const Token& token) const;
  [[nodiscard]] NodeId unfinished_join(const Scope& scope) const;

  // Steps and their variables: steps.ipp
  void apply(Token& token, facts::AttemptBegan fact);
  void apply(Token& token, facts::AttemptLost fact);
  LOOMWORK_HOT void apply(Token& token, facts::StepCompleted fact);
  void apply(Token& token, const facts::StepFailed& fact);
  void apply(Token& token, facts::StepLeftInDoubt&& fact);
  void apply(Token& token, const facts::StepTimedOut& fact);
  void apply(Token& token, facts::AttemptDropped fact);
  void apply(Token& token, facts::ChildStalled&& fact);
  void apply(Token& token, facts::ChildResumed fact);
  void apply(Token& token, facts::ChildEnded fact);
  LOOMWORK_HOT void send_out(Token& token);
  LOOMWORK_HOT void take_back(Token& token);
  LOOMWORK_HOT FrameRef& readable(Scope& scope);
  static FrameRef& view_of(Scope& scope);
  FrameRef& current_view_of(Scope& scope);
  LOOMWORK_HOT void write(Token& token, const Name& name, Value value);
  void note_effect(Token& token, const FrameRef& variables);
  void note_undo(Token& token, FrameRef variables);
  void note_unknown_outcome(Token& token, FrameRef writes);

  // Timers and signals: waits.ipp
  void apply(Token& token, facts::TimerSet fact);
  void apply(Token& token, facts::TimerFired fact);
  void apply(facts::SignalReceived&& fact);
  [[nodiscard]] EdgeId edge_for_signal(const Token& token, const Name& name) const;
  [[nodiscard]] EdgeId edge_for_kept_signal(const Token& token) const;
  void take_kept_signal(Token& token, EdgeId edge);
  void take_signal(Token& token, EdgeId edge, Value payload);
  void start_waiting(Token& token);
  void stop_waiting(Token& token);
  void trigger(Token& token, EdgeId edge);
  void drop_watcher(Token& token);
  void report_unused_signals();

  // The life of a scope: scopes.ipp
  InnerScope& open(Token& token, FaultRef cause);
  void populate(Scope& scope);
  void drained(Scope& scope);
  bool wind_up(Scope& scope);
  bool unwind(Scope& scope);
  void undo_as_a_whole(InnerScope& scope);
  void run_shielded(Scope& scope, Undo undo);
  void hand_up_undo(InnerScope& scope);
  void close(InnerScope& scope);
  void close_root();
  void seal(Scope& scope);

  // Failure and stopping: failure.ipp
  void apply(facts::CancelRequested fact);
  void apply(facts::TerminateRequested fact);
  void apply(facts::RetryRequested fact);
  void apply(Token& token, facts::BlockRestarted fact);
  void dispose(Token& token, const FaultRef& fault, Effects effects = Effects::none);
  void try_again(Token& token, const Fault& fault);
  void spread(Token& token, const FaultRef& fault, Scope* failing);
  [[nodiscard]] bool has_retry_left(const Token& token, const Fault& fault) const;
  [[nodiscard]] Scope* scope_to_fail(const Token& token, const Fault& fault) const;
  void stall(Token& token, FaultRef fault);
  void outwait(Token& token);
  void stop(Scope& scope, ScopeEvent event);
  void stop_tokens(Scope& scope, Halt halt);
  void stop_token(Token& token, Halt halt);
  void withdraw(Token& token);
  void abandon(Token& token);
  void forget_abandoned(Token& token);
  void hold(Scope& scope);

  /// The path of a step makes its rare calls on a copy, so that this object's address is never taken and its
  /// members stay in registers.
  [[nodiscard]] LOOMWORK_HOT Machine aside() const noexcept { return {state_, host_}; }

  static ScopeNotes& notes(Scope& scope) {
    if (!scope.notes) scope.notes = std::make_unique<ScopeNotes>();
    return *scope.notes;
  }
  Rarities& rarities() {
    if (!state_.rarities) state_.rarities = std::make_unique<Rarities>();
    return *state_.rarities;
  }
  [[nodiscard]] LOOMWORK_HOT static const Node& node_of(const Token& token) { return *token.at; }
  LOOMWORK_HOT void notice(FactKind kind, const Token& token, std::string_view detail = {}) {
    if (host_.wants_notices()) [[unlikely]]
      aside().host_.notice({kind, token.node, token.attempt, detail});
  }
  LOOMWORK_HOT void notice(const Notice& notice) {
    if (host_.wants_notices()) [[unlikely]]
      host_.notice(notice);
  }

  State& state_;
  const Graph& graph_;
  const Node* nodes_;
  Host host_;
};

}  // namespace loomwork::detail

#include <loomwork/machine/commands.ipp>
#include <loomwork/machine/failure.ipp>
#include <loomwork/machine/flow.ipp>
#include <loomwork/machine/joins.ipp>
#include <loomwork/machine/recovery.ipp>
#include <loomwork/machine/scopes.ipp>
#include <loomwork/machine/steps.ipp>
#include <loomwork/machine/waits.ipp>
