// One thread's exclusive spell with one instance: it feeds commands to the machine and carries out the effects.
// No activity runs inside a turn, so a turn is short, and nobody waits for one: see Mailbox.
#pragma once

#include <loomwork/machine/machine.hpp>
#include <loomwork/runtime/runtime.hpp>
#include <loomwork/runtime/stop_request.hpp>
#include <type_traits>
#include <utility>

namespace loomwork::detail {

class Turn : Pinned {
 public:
  /// The caller has won the actor's mailbox, and must call `end`.
  LOOMWORK_HOT Turn(Runtime& runtime, Worker& worker, Actor& actor) noexcept
      : runtime_(runtime), worker_(worker), actor_(actor), is_inside_another_(std::exchange(worker.in_turn, true)) {}
  ~Turn() = default;

  /// Runs `command(turn)` now if the turn is free, or else leaves it for whoever has the turn.
  /// The caller keeps the actor alive: by a reference, or by a token that the command answers for.
  template <class Command>
  LOOMWORK_HOT static void send(Runtime& runtime, Worker& worker, Actor& actor, Command command) noexcept {
    if (actor.mailbox.try_take_turn()) [[likely]] {
      Turn turn{runtime, worker, actor};
      command(turn);
      turn.end();
    } else {
      send_letter(runtime, worker, actor, new LetterOf<Command>{std::move(command)});
    }
  }

  /// Settles the machine, reads the mail, and lets go. The actor may be gone afterwards.
  LOOMWORK_HOT void end() noexcept {
    settle();
    if (has_ended_ || !actor_.mailbox.try_end_turn()) [[unlikely]] end_slowly();
    worker_.in_turn = is_inside_another_;
    if (worker_.has_chores) do_chores(runtime_, worker_);
  }

  [[nodiscard]] LOOMWORK_HOT Machine<Turn> machine() noexcept { return {actor_, *this}; }
  [[nodiscard]] Actor& actor() const noexcept { return actor_; }
  [[nodiscard]] Result result() const;
  /// The first turn of an instance.
  void launch();
  /// For a shutdown: ends the instance, and has its waiters told why.
  void shut_down(Halt halt);

  // What the machine asks of its host

  template <class Fact>
  void record(const Token* /*token*/, const Fact& /*fact*/) noexcept {}
  LOOMWORK_HOT void notice(const Notice& notice) noexcept {
    if (runtime_.is_observed) [[unlikely]] tell_observers(notice.kind, notice.node, notice.attempt, notice.detail);
  }
  [[nodiscard]] TimePoint now() const { return runtime_.options.clock->now(); }
  [[nodiscard]] double random() { return std::uniform_real_distribution<double>{}(worker_.random); }
  [[nodiscard]] Duration grace() const noexcept { return runtime_.options.grace; }

  LOOMWORK_HOT void start_attempt(Token& token) {
    if (actor_.graph->nodes[token.node].plain || !send_to_lane(token)) [[likely]] worker_.add(Job{token});
  }
  static void stop_attempt(Token& token) noexcept { StopRequest{token}.make(); }
  void start_child(Token& token);
  void stop_child(Token& token, Halt halt);
  void retry_child(Token& token);
  void start_timer(Token& token, TimePoint due) { runtime_.timers.start(token, Timers::Base::wall, due.time_since_epoch()); }
  void start_deadline(Token& token, Duration limit) {
    runtime_.timers.start(token, Timers::Base::monotonic, saturating_add(Deadline{runtime_.options.clock->monotonic()}, limit).time_since_epoch());
  }
  void stop_timer(Token& token) { runtime_.timers.stop(token); }

 private:
  template <class Command>
  struct LetterOf final : Letter {
    explicit LetterOf(Command command) : command(std::move(command)) {}
    void open(Turn& turn) override { command(turn); }
    Command command;
  };

  static void send_letter(Runtime& runtime, Worker& worker, Actor& actor, Letter* letter) noexcept;
  /// From inside this turn. Letters from one instance to another arrive in order.
  template <class Command>
  void write_to(Actor& other, Command command) {
    if (other.mailbox.post(new LetterOf<Command>{std::move(command)})) owe_turn(other, false);
  }
  void owe_turn(Actor& other, bool is_first);
  static void do_chores(Runtime& runtime, Worker& worker) noexcept;
  static void take_owed_turn(Runtime& runtime, Worker& worker, Actor& actor, bool is_first) noexcept;

  LOOMWORK_HOT void settle() {
    if (!machine().settle()) [[unlikely]] resume_later();
    if (actor_.status != actor_.published.load(std::memory_order_relaxed) || actor_.notes) publish();
  }
  void resume_later();
  void publish();
  void serve_waiters();
  void end_slowly() noexcept;
  void tell_observers(FactKind kind, NodeId node, std::uint32_t attempt, std::string_view detail) noexcept;
  bool send_to_lane(Token& token);

  // children.ipp
  [[nodiscard]] const Graph* find_child_graph(const CallInfo& call) const;
  void fail_later(Token& token, std::exception_ptr error);
  void report_to_parent(bool has_just_ended);

  Runtime& runtime_;
  Worker& worker_;
  Actor& actor_;
  bool is_inside_another_;
  bool has_ended_ = false;  // The instance ended in this turn, or its last abandoned attempt returned.
  std::uint8_t references_to_drop_ = 0;
  bool calls_back_ = false;
};

/// A new instance, whose first turn the caller has. Unless it `borrows` its graph, it keeps the graph alive.
LOOMWORK_HOT Actor& create_actor(Runtime& runtime, Worker& worker, const Graph& graph, FrameRef inputs, bool borrows = false) {
  constexpr std::uint64_t numbers_at_a_time = 4096;
  if (worker.next_number % numbers_at_a_time == 0) [[unlikely]] worker.next_number = runtime.numbers_given.fetch_add(numbers_at_a_time);
  Actor& actor = *new Actor{graph, std::move(inputs), ++worker.next_number};
  actor.owns_graph = !borrows;
  if (!borrows) worker.credit.take(graph);
  return actor;
}

}  // namespace loomwork::detail
