// Judges the outside record of the orders line by line, and then holds the store against it.
#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "workload.hpp"

namespace test::orders {

/// Threads: `record()` may be called from any; so may `take` and `have_started`. The rest only while no engine runs.
class Audit {
 public:
  [[nodiscard]] Record record() {
    return [this](const Line& line) { take(line); };
  }

  void take(const Line& line) {
    const std::lock_guard lock{mutex_};
    switch (line.kind) {
      case Line::Kind::ran: ran(line); break;
      case Line::Kind::told: told(line); break;
      case Line::Kind::reached: reached(line); break;
      case Line::Kind::retrying:
        ++retries_;
        orders_[line.order].may_charge = orders_[line.order].may_charge || line.step == "Charge";
        break;
      default: complain(line.order, line.values);
    }
  }

  [[nodiscard]] std::vector<Errand> errands() const {
    std::vector<Errand> errands;
    for (const auto& [order, known] : orders_) {
      if (known.due != Due::nothing) errands.push_back({order, known.due});
    }
    return errands;
  }
  [[nodiscard]] int next_order() const { return orders_.empty() ? 0 : orders_.rbegin()->first + 1; }
  /// Whether so many starts have been acknowledged.
  [[nodiscard]] bool have_started(int count) {
    const std::lock_guard lock{mutex_};
    return std::ranges::count_if(orders_, [](const auto& each) { return each.second.due != Due::start; }) >= count;
  }
  /// Steps that ran again, as they may.
  [[nodiscard]] int repeats() const { return repeats_; }
  [[nodiscard]] int retries() const { return retries_; }

  /// Lets an engine that nothing hinders run the errands to their ends.
  void finish(const std::shared_ptr<Store>& store, const std::vector<Errand>& errands) {
    const Options options = options_for(store, record());
    Engine engine{options};
    Caller caller{engine, options.workflows.front(), record()};
    for (const Errand errand : errands) caller.take(errand);
    const auto deadline = std::chrono::steady_clock::now() + 30s;
    while (caller.load() > 0 && std::chrono::steady_clock::now() < deadline) caller.serve_next();
  }

  /// All that is wrong, a line each. It opens an engine of its own, so what it reads comes from the store.
  [[nodiscard]] std::string verdict(const std::shared_ptr<Store>& store) {
    Engine engine{options_for(store, record())};
    engine.wait_idle();
    constexpr std::size_t all = 1'000'000;
    std::map<std::string, Instance> instances;
    for (const Instance& instance : engine.list({.limit = all})) instances.emplace(to_string(instance.id()), instance);
    std::map<int, Order> orders;
    change([&] { orders = orders_; });  // An engine that is wrong may still be adding to them.
    for (const auto& [order, known] : orders) {
      const auto found = instances.extract(known.instance);
      const std::optional<Instance> by_key = engine.find("order", key_of(order));
      if (!found || !by_key || by_key->id() != found.mapped().id()) {
        take({.order = order, .values = "it is not in the store under its id and its key"});
      } else if (const std::string fault = fault_in(order, known, found.mapped()); !fault.empty()) {
        take({.order = order, .values = fault + "; its history is" + story_of(found.mapped())});
      }
      const auto child = instances.extract(known.child);
      if (!known.child.empty() && !(child && is_sound_child(known, child.mapped())))
        take({.order = order, .values = "its child is wrong:" + (child ? story_of(child.mapped()) : " it is lost")});
    }
    for (const auto& [id, instance] : instances) {
      // A child that was cancelled before its first step has left no line.
      if (instance.workflow() != "shipment" || instance.status() != Status::cancelled)
        take({.values = "nobody asked for " + id + ":" + story_of(instance)});
    }
    engine.stop();
    return complaints_;
  }

 private:
  struct Run {
    Line last;
    bool is_closed = false;  // It is known to have committed, or to have been given up.
  };
  struct Order {
    Due due = Due::start;
    std::string instance;
    std::string child;
    std::map<std::string, Run> runs;  // By step.
    bool may_charge = true;
    Line result;
  };
  using Counts = std::map<std::string, int>;

  void change(const auto& action) {
    const std::lock_guard lock{mutex_};
    action();
  }
  void complain(int order, const std::string& what) {
    constexpr std::size_t enough = 4000;
    if (complaints_.size() < enough) complaints_ += "order " + std::to_string(order) + ": " + what + "\n";
  }

  static bool is_childs(const std::string& step) { return step.ends_with("Label") || step == "Book"; }
  static bool is_undo(const std::string& step) { return step.starts_with("undo-"); }

  void expect_instance(const Line& line, std::string& known) {
    if (known.empty()) known = line.instance;
    if (known != line.instance) complain(line.order, "it has two instances, " + known + " and " + line.instance);
  }

  void ran(const Line& line) {
    Order& order = orders_[line.order];
    expect_instance(line, is_childs(line.step) ? order.child : order.instance);
    if (order.due == Due::nothing) complain(line.order, line.step + " ran after the result was seen");
    if (line.step == "Charge" && !std::exchange(order.may_charge, false))
      complain(line.order, "Charge ran twice with no retry()");
    const auto [found, is_new] = order.runs.try_emplace(line.step);
    is_new ? judge_first(line, order) : judge_repeat(line, found->second);
    found->second.last = line;
    newest_[line.instance + (line.step.starts_with("Count") ? "Count" : line.step)] = &found->second;

    // What it read had committed. And a compensation starts only when all else in its instance is over.
    for (auto& [step, run] : order.runs) {
      const bool is_over = is_undo(line.step) && step != line.step && (is_childs(step) || !is_childs(line.step));
      const bool follows_child = line.step.starts_with("Count") && is_childs(step);
      if (is_over || follows_child) run.is_closed = true;
    }
    for (const std::string& step : words_in(line.trail)) order.runs[step].is_closed = true;
  }

  void judge_first(const Line& line, const Order& order) {
    if (!keys_.insert(line.key).second) complain(line.order, line.step + " has the key of another step");
    if (!is_undo(line.step)) {
      const auto undoes_it = [&](const auto& run) {
        return is_undo(run.first) && (is_childs(line.step) || !is_childs(run.first));
      };
      if (std::ranges::any_of(order.runs, undoes_it)) complain(line.order, line.step + " ran after a compensation");
    } else if (fate_of(line.order) == Status::failed && !line.trail.ends_with(line.step.substr(5) + " ")) {
      complain(line.order, line.step + " did not read the variables as its step left them: " + line.trail);
    }
  }

  void judge_repeat(const Line& line, const Run& run) {
    const Line& last = run.last;
    if (run.is_closed) complain(line.order, line.step + " ran again after it had committed");
    if (line.key != last.key) complain(line.order, line.step + " ran again under another key");
    if (line.count < last.count) complain(line.order, line.step + " went back to an earlier attempt");
    if (line.count != last.count) return;
    ++repeats_;
    if (line.trail != last.trail || line.values != last.values)
      complain(line.order, line.step + " read " + last.trail + last.values + "and then " + line.trail + line.values);
  }

  void told(const Line& line) {
    if (const auto found = newest_.find(line.instance + line.step); found != newest_.end()) {
      found->second->is_closed = true;
    } else if (line.step != "shipment") {
      complain(-1, line.step + " of " + line.instance + " completed and never ran");
    }
  }

  void reached(const Line& line) {
    Order& order = orders_[line.order];
    order.due = static_cast<Due>(line.count);
    if (order.due != Due::start) expect_instance(line, order.instance);
    if (order.due == Due::nothing) order.result = line;
  }

  static std::string story_of(const Instance& instance) {
    std::string story;
    for (const Fact& fact : instance.history()) story.append(" ").append(to_string(fact.kind)).append(":" + fact.step);
    return story;
  }

  /// Whether the history has one start, one end, and one completion for each of `steps` and for no other.
  static bool history_matches(const Instance& instance, const std::vector<std::string>& steps) {
    Counts left{{"instance_started", 1}, {"instance_ended", 1}};
    for (const std::string& step : steps) ++left[step.starts_with("Count") ? "Count" : step];
    for (const Fact& fact : instance.history()) {
      if (fact.kind == FactKind::step_completed) --left[fact.step];
      if (fact.kind == FactKind::instance_started || fact.kind == FactKind::instance_ended)
        --left[std::string{to_string(fact.kind)}];
    }
    return std::ranges::all_of(left, [](const auto& each) { return each.second == 0; });
  }

  static bool is_sound_child(const Order& known, const Instance& child) {
    if (!has_ended(child.status())) return false;
    std::vector<std::string> steps = words_in(child.wait().get(trail));
    std::erase_if(steps, [](const std::string& step) { return !is_childs(step); });
    const bool is_whole = steps == std::vector<std::string>{"Label", "Book"};
    const bool is_undone = !steps.empty() && steps.back() == "undo-Label" && known.runs.contains("undo-Label");
    return history_matches(child, steps) && std::set(steps.begin(), steps.end()).size() == steps.size() &&
           (child.status() == Status::completed ? is_whole : child.status() == Status::cancelled && is_undone);
  }

  static std::string fault_in(int order, const Order& known, const Instance& instance) {
    if (instance.status() != fate_of(order)) return "it is " + std::string{to_string(instance.status())};
    const Result result = instance.wait();
    if (known.result.key != to_string(result.status()) || known.result.trail != result.get(trail) ||
        known.result.values != values_in(result))
      return "its result is not the one that its caller saw";
    std::vector<std::string> steps = words_in(result.get(trail));
    if (!has_right_steps(order, known, steps)) return "it has committed " + result.get(trail);
    if (!has_right_values(order, result)) return "its values are " + values_in(result);
    if (result.find(child_trail) != nullptr) steps.emplace_back("shipment");
    return history_matches(instance, steps) ? "" : "its history does not match " + result.get(trail);
  }

  static bool has_right_steps(int order, const Order& known, const std::vector<std::string>& steps) {
    const std::set<std::string> committed{steps.begin(), steps.end()};
    if (committed.size() != steps.size()) return false;
    if (!std::ranges::all_of(steps, [&](const std::string& step) { return known.runs.contains(step); })) return false;
    const auto is_undoable = [](const std::string& step) {
      return step == "Open" || step == "Reserve" || step == "Quote" || step == "Charge";
    };
    if (fate_of(order) == Status::cancelled) {
      // Whatever has had an effect is undone, committed or not. Quote's first attempt has none.
      return std::ranges::all_of(known.runs, [&](const auto& run) {
        const bool has_thrown = run.first == "Quote" && run.second.last.count == 1;
        return !is_undoable(run.first) || has_thrown || committed.contains("undo-" + run.first);
      });
    }
    std::vector<std::string> expected{"Open", "Reserve", "Pack", "Quote", "Count0", "Count1", "Charge"};
    if (steps.size() < expected.size()) return false;
    // The branches end in any order.
    const auto quote = std::ranges::find(steps, "Quote") - steps.begin();
    if (quote == 1 || quote == 2) std::rotate(expected.begin() + quote, expected.begin() + 3, expected.begin() + 4);
    if (fate_of(order) == Status::completed) expected.emplace_back("Close");
    for (std::size_t i = expected.size(); fate_of(order) == Status::failed && i-- > 0;) {
      if (is_undoable(expected[i])) expected.push_back("undo-" + expected[i]);
    }
    return steps == expected;
  }

  static bool has_right_values(int order, const Result& result) {
    const auto holds = [&](const auto& var, const auto& value) {
      return result.find(var) != nullptr && result.get(var) == value;
    };
    if (!holds(number, order) || !holds(cargo, text_of(order, 'c'))) return false;
    if (fate_of(order) == Status::cancelled) return result.find(first_answer) == nullptr;
    return holds(lap, 2) && holds(first_answer, answer_of(order, 1)) && holds(second_answer, answer_of(order, 2)) &&
           holds(papers, text_of(order, 'p')) && holds(child_trail, "Open Label Book ") &&
           result.error().code == (fate_of(order) == Status::failed ? "declined" : "");
  }

  std::mutex mutex_;  // Guards the rest.
  std::map<int, Order> orders_;
  std::map<std::string, Run*> newest_;  // By instance and step, as an observer names them.
  std::set<std::string> keys_;
  std::string complaints_;
  int repeats_ = 0;
  int retries_ = 0;
};

}  // namespace test::orders
