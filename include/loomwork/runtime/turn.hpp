// One thread's exclusive spell with one instance: it feeds commands to the machine and carries out the effects.
// No activity runs inside a turn, so a turn is short, and nobody has to wait for one: see Mailbox.
#pragma once

#include <loomwork/machine/machine.hpp>
#include <loomwork/runtime/runtime.hpp>
#include <loomwork/runtime/stop_request.hpp>
#include <type_traits>
#include <utility>

namespace loomwork::detail {

/// A handle of two pointers, which the machine copies.
class Turn {
 public:
  /// The caller has won the actor's mailbox, and must call `end`.
  [[nodiscard]] LOOMWORK_HOT static Turn begin(Worker& worker, Actor& actor) noexcept {
    ++worker.turns;
    return {worker, actor};
  }

  /// Runs `command(turn)` now if the turn is free, or else leaves it for whoever has the turn. Turns never nest.
  /// The caller keeps the actor alive: by a reference, or by a token that the command answers for.
  template <class Command>
  static void send(Worker& worker, Actor& actor, Command command) noexcept {
    if (worker.turns > 0) {
      Turn{worker, actor}.write_to(actor, std::move(command));
    } else if (!try_now(worker, actor, command) && actor.mailbox.post(new LetterOf<Command>{std::move(command)})) {
      begin(worker, actor).end();
    }
  }
  /// Runs `command(turn)` if the turn is free. Not from inside a turn.
  template <class Command>
  [[nodiscard]] static bool try_now(Worker& worker, Actor& actor, Command&& command) noexcept {
    if (!actor.mailbox.try_take_turn()) return false;
    const Turn turn = begin(worker, actor);
    std::forward<Command>(command)(turn);
    turn.end();
    return true;
  }

  /// The first turn of an instance, which its creator has.
  LOOMWORK_HOT static void launch(Worker& worker, Actor& actor) {
    if (worker.turns > 0) [[unlikely]] {
      Turn{worker, actor}.owe_turn(actor, true);
    } else {
      take_won_turn(worker, actor, true);
    }
  }

  /// Settles the machine, reads the mail, and lets go. The actor may be gone afterwards.
  // NOLINTNEXTLINE(misc-no-recursion): do_chores returns at once while it is taking turns
  LOOMWORK_HOT void end() const noexcept {
    if (!machine().just_runs_on() || actor_.notes || !actor_.mailbox.try_end_turn()) aside().settle_and_end();
    --worker_.turns;
    if (worker_.has_chores) do_chores(worker_);
  }

  [[nodiscard]] LOOMWORK_HOT Machine<Turn> machine() const noexcept { return {actor_, *this}; }
  [[nodiscard]] Actor& actor() const noexcept { return actor_; }
  [[nodiscard]] Worker& worker() const noexcept { return worker_; }
  [[nodiscard]] LOOMWORK_HOT Runtime& runtime() const noexcept { return worker_.runtime; }
  [[nodiscard]] Result result() const;
  /// For a shutdown: ends the instance, or leaves it to the store, and has its waiters told why.
  void shut_down(Halt halt) const;

  /// Gives a ready attempt to a thread.
  void dispatch(Token& token) const;
  /// Makes an instance whose first turn the caller has the child of a call. That turn comes after this one.
  void adopt_child(Token& token, Actor& child) const;
  [[nodiscard]] Fact fact_of(const Notice& notice, TimePoint time) const;

  // What the machine asks of its host

  template <class Fact>
  LOOMWORK_HOT void record(const Token* token, const Fact& fact) const {
    if (!worker_.is_stored) [[likely]]
      return;
    if constexpr (std::is_trivially_copyable_v<Fact>) {
      const Fact copy = fact;  // So that, with no store, the fact stays in registers.
      actor_.ledger().record(token, &copy);
    } else {
      actor_.ledger().record(token, &fact);
    }
  }
  [[nodiscard]] LOOMWORK_HOT bool wants_notices() const noexcept { return worker_.is_observed; }
  void notice(const Notice& notice) const noexcept;
  [[nodiscard]] TimePoint now() const { return runtime().options.clock->now(); }
  [[nodiscard]] double random() const { return std::uniform_real_distribution<double>{}(worker_.random); }
  [[nodiscard]] Duration grace() const noexcept { return runtime().options.grace; }

  LOOMWORK_HOT void start_attempt(Token& token, const Node& node) const {
    if (worker_.is_stored) [[unlikely]] {
      actor_.ledger().hold(token);
    } else if (node.plain) [[likely]] {
      worker_.add(Job{token});
    } else {
      aside().dispatch(token);
    }
  }
  static void stop_attempt(Token& token) noexcept { StopRequest{token}.make(); }
  void start_child(Token& token) const;
  void stop_child(Token& token, Halt halt) const;
  void retry_child(Token& token) const;
  void start_timer(Token& token, TimePoint due) const {
    runtime().timers.start(token, TimeBase::wall, due.time_since_epoch());
  }
  void start_deadline(Token& token, Duration limit) const {
    runtime().timers.start(token, TimeBase::monotonic,
                           saturating_add(Deadline{runtime().options.clock->monotonic()}, limit).time_since_epoch());
  }
  LOOMWORK_HOT void stop_timer(Token& token) const { runtime().timers.stop(token); }

 private:
  template <class Command>
  struct LetterOf final : Letter {
    explicit LetterOf(Command command) : command(std::move(command)) {}
    void open(Turn turn) override { command(turn); }
    Command command;
  };
  /// What must wait until the turn is over, since it may destroy the actor.
  struct Aftermath {
    int references_to_drop = 0;
    bool calls_on_end = false;
  };

  Turn(Worker& worker, Actor& actor) noexcept : worker_(worker), actor_(actor) {}
  /// As Machine::aside.
  [[nodiscard]] LOOMWORK_HOT Turn aside() const noexcept { return *this; }

  /// From inside this turn. Letters from one instance to another arrive in order.
  template <class Command>
  void write_to(Actor& other, Command command) const {
    if (other.mailbox.post(new LetterOf<Command>{std::move(command)})) owe_turn(other, false);
  }
  /// To its parent or a child, which leaves memory along with it. Each termination goes on to all descendants, so one
  /// more at each level would make their number grow with the depth: `terminates` says that the command is one.
  template <class Command>
  void write_to_kin(Actor& other, Command command, bool terminates = false) const {
    if (worker_.is_stored) actor_.ledger().send();
    const bool is_leaving = worker_.is_stored && actor_.ledger().is_dismissed();
    write_to(other, [is_leaving, terminates, command = std::move(command)](Turn turn) mutable {
      Ledger* const ledger = is_leaving ? &turn.actor_.ledger() : nullptr;
      if (ledger != nullptr && !ledger->is_dismissed() && ledger->dismiss(turn) && !terminates)
        turn.machine().terminate();
      command(turn);
    });
  }
  void owe_turn(Actor& other, bool is_first) const;
  static void do_chores(Worker& worker) noexcept;
  static void take_owed_turns(Worker& worker) noexcept;
  static void take_won_turn(Worker& worker, Actor& actor, bool is_first) noexcept;

  LOOMWORK_HOT void start() const;
  void settle_and_end() const noexcept;
  void settle(Aftermath& aftermath) const;
  void resume_later() const;
  void publish(Status status, Aftermath& aftermath) const;
  void serve_waiters(Status status) const;
  void fail_later(Token& token, std::exception_ptr error) const;

  // children.ipp
  [[nodiscard]] const Graph* find_child_graph(const CallInfo& call) const;
  void report_to_parent(bool has_just_ended) const;
  void take_child_result(Token& call, bool has_attempts_out) const;
  void report_attempts_back() const;

  Worker& worker_;
  Actor& actor_;
};

/// Instances are numbered from blocks of this many, each from one past a multiple of it.
inline constexpr std::uint64_t numbers_at_a_time = 4096;

/// A new instance, whose first turn the caller has. Unless it `borrows` its graph, it keeps the graph alive.
LOOMWORK_HOT Actor& create_actor(Worker& worker, const Graph& graph, FrameRef inputs, bool borrows = false) {
  if (worker.next_number % numbers_at_a_time == 0) [[unlikely]]
    worker.next_number = worker.runtime.numbers_given.fetch_add(numbers_at_a_time);
  Actor& actor = *new Actor{graph, std::move(inputs), ++worker.next_number};
  actor.owns_graph = !borrows;
  if (!borrows) worker.credit.take(graph);
  return actor;
}

}  // namespace loomwork::detail
