// A machine with no threads and no clock around it: effects pile up in lists, and a test picks what happens next.
#pragma once

#include <algorithm>
#include <functional>
#include <loomwork/machine/machine.hpp>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "support/story.hpp"

namespace test {

using namespace loomwork::detail;

class Simulator : Pinned {
 public:
  explicit Simulator(const Workflow& workflow)
      : workflow_(workflow), state_(*workflow.graph(), FrameRef::with_room(0)) {}
  ~Simulator() = default;

  /// Gives the machine a command, and settles it.
  template <class Command>
  void send(const Command& command) {
    Machine<Simulator&> machine{state_, *this};
    command(machine);
    while (!machine.settle()) {
    }
  }
  void start() {
    send([](auto& machine) { machine.start(); });
  }

  /// Attempts and timers are known as "name/n", for the nth of that name.
  void complete(const std::string& attempt) {
    Writes writes;
    writes.set(Name{attempt}, Value::make<int>(type_of<int>, 1));
    send([&](auto& machine) { machine.complete(take(attempt), writes); });
  }
  void fail(const std::string& attempt, const std::exception_ptr& error) {
    send([&](auto& machine) { machine.fail(take(attempt), error); });
  }
  void fire(Token& token) {
    timers.erase(&token);
    send([&](auto& machine) { machine.fire(token); });
  }
  /// Fires the timers on the wall clock as they come due.
  void advance(Duration by) {
    for (const TimePoint end = now_ + by; now_ < end;) {
      const auto next = std::ranges::min_element(timers, {}, [](const auto& timer) { return timer.second; });
      const bool is_due = next != timers.end() && next->second <= end;
      now_ = is_due ? next->second : end;
      if (is_due) fire(*next->first);
    }
  }

  [[nodiscard]] Status status() const { return state_.status; }
  [[nodiscard]] const Error* error() const { return state_.error(); }
  [[nodiscard]] int starts(const std::string& step) { return starts_[step]; }

  /// Applies the facts that `original` has recorded since the last call.
  void catch_up_with(const Simulator& original) {
    Machine<Simulator&> machine{state_, *this};
    while (replayed_ < original.log_.size()) original.log_[replayed_++](machine, state_);
  }

  /// All that the state holds, as text.
  [[nodiscard]] std::string describe() const {
    std::string words = concat({to_string(state_.status), " ", std::to_string(state_.serial), " ", notices_});
    for (const Token* token : state_.all_tokens()) {
      words += concat({"\ntoken ", std::to_string(token->visit), " at ", std::to_string(token->node), " attempt ",
                       std::to_string(token->attempt), " ", boost::describe::enum_to_string(token->state, "?"), " in ",
                       boost::describe::enum_to_string(token->scope->state, "?")});
      if (!token->scope->notes) continue;
      for (const Undo& undo : token->scope->notes->undo) words += " undo " + std::to_string(undo.order);
    }
    for (const Entry& entry : state_.variables->entries())
      words += concat({"\n", entry.name.view(), " ", std::to_string(entry.version)});
    return words;
  }

  std::map<std::string, Token*> attempts;
  std::set<std::string> asked_to_stop;
  std::map<Token*, TimePoint> timers;

  // The machine's host

  template <class Fact>
  void record(const Token* token, const Fact& fact) {
    log_.emplace_back(
        [visit = token != nullptr ? token->visit : 0, kept = keep(fact)](Machine<Simulator&>& machine, State& state) {
          const std::vector<Token*> tokens = state.all_tokens();
          const auto found = std::ranges::find(tokens, visit, &Token::visit);
          if (visit != 0 && found == tokens.end()) throw std::logic_error{"a fact is about a token that is not there"};
          auto copy = kept;
          machine.replay(visit != 0 ? *found : nullptr, restore(copy));
        });
  }
  static bool wants_notices() { return true; }
  void notice(const Notice& notice) { notices_ += concat({to_string(notice.kind), std::to_string(notice.node), " "}); }
  [[nodiscard]] TimePoint now() const { return now_; }
  static double random() { return 0; }
  static Duration grace() { return 10s; }
  void start_attempt(Token& token, const Node& /*node*/) {
    const std::string step = state_.graph->step_name(token.node);
    attempts[concat({step, "/", std::to_string(++starts_[step])})] = &token;
  }
  void stop_attempt(Token& token) {
    for (const auto& [name, each] : attempts) {
      if (each == &token) asked_to_stop.insert(name);
    }
  }
  void start_timer(Token& token, TimePoint due) { timers[&token] = due; }
  void start_deadline(Token& token, Duration /*limit*/) { timers[&token] = TimePoint::max(); }
  void stop_timer(Token& token) { timers.erase(&token); }
  static void start_child(Token& /*token*/) { throw std::logic_error{"the simulator has one instance"}; }
  static void stop_child(Token& token, Halt /*halt*/) { start_child(token); }
  static void retry_child(Token& token) { start_child(token); }

 private:
  Token& take(const std::string& attempt) {
    Token& token = *attempts.at(attempt);
    attempts.erase(attempt);
    asked_to_stop.erase(attempt);
    return token;
  }

  // One fact only borrows its contents.
  static auto keep(const auto& fact) { return fact; }
  static std::vector<Entry> keep(const facts::StepCompleted& fact) { return {fact.writes.begin(), fact.writes.end()}; }
  static auto restore(auto& fact) { return std::move(fact); }
  static facts::StepCompleted restore(std::vector<Entry>& writes) { return {writes}; }

  Workflow workflow_;
  State state_;
  TimePoint now_;
  std::map<std::string, int> starts_;
  std::string notices_;
  std::vector<std::function<void(Machine<Simulator&>&, State&)>> log_;
  std::size_t replayed_ = 0;
};

}  // namespace test
