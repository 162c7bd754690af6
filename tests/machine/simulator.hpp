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
    complete(attempt, writes);
  }
  void complete(const std::string& attempt, Writes& writes) {
    send([&](auto& machine) { machine.complete(take(attempt), writes); });
  }
  void fail(const std::string& attempt, const std::exception_ptr& error) {
    send([&](auto& machine) { machine.fail(take(attempt), error); });
  }
  /// For a command that answers the attempt.
  Token& take(const std::string& attempt) {
    Token& token = *attempts.at(attempt);
    attempts.erase(attempt);
    asked_to_stop.erase(attempt);
    return token;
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
  [[nodiscard]] const State& state() const { return state_; }

  std::map<std::string, Token*> attempts;
  std::set<std::string> asked_to_stop;
  std::map<Token*, TimePoint> timers;
  std::function<void(const Token*, facts::Any)> on_fact;  // Before it is applied.
  std::function<void(const Notice&)> on_notice;

  // The machine's host

  void record(const Token* token, const auto& fact) const {
    if (on_fact) on_fact(token, &fact);
  }
  [[nodiscard]] bool wants_notices() const { return on_notice != nullptr; }
  void notice(const Notice& notice) const { on_notice(notice); }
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
  Workflow workflow_;
  State state_;
  TimePoint now_;
  std::map<std::string, int> starts_;
};

}  // namespace test
