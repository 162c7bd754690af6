// Orders that use most of the engine, and a caller that sees them through. An order's number decides its fate.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "record.hpp"

namespace test::orders {

using namespace std::chrono_literals;

inline const Var<int> number{"number"};
inline const Var<int> lap{"lap"};
inline const Var<int> first_answer{"first_answer"};
inline const Var<int> second_answer{"second_answer"};
inline const Var<std::string> cargo{"cargo"};
inline const Var<std::string> papers{"papers"};
inline const Var<std::string> trail{"trail"};
inline const Var<std::string> child_trail{"child_trail"};
inline const Signal<int> answered{"answered"};

constexpr Status fate_of(int order) {
  if (order % 4 == 1) return Status::failed;
  return order % 4 == 2 ? Status::cancelled : Status::completed;
}
constexpr int answer_of(int order, int which) { return (2 * order) + which; }
inline Key key_of(int order) { return Key{"order-" + std::to_string(order)}; }

/// For every third order it is large enough to be stored apart.
inline std::string text_of(int order, char salt) {
  std::string text(order % 3 == 0 ? 6000 : 20, salt);
  return text.insert(text.size() / 2, std::to_string(order));
}
inline Inputs inputs_of(int order) { return {number = order, cargo = text_of(order, 'c'), lap = 0, trail = ""}; }

/// `holder` is a Context or a Result.
inline std::string values_in(const auto& holder) {
  std::string words;
  for (const Var<int>* var : {&number, &lap, &first_answer, &second_answer}) {
    const int* const value = holder.find(*var);
    words += (value != nullptr ? std::to_string(*value) : "-") + " ";
  }
  for (const Var<std::string>* var : {&cargo, &papers, &child_trail}) {
    const std::string* const value = holder.find(*var);
    words += (value != nullptr ? std::to_string(std::hash<std::string>{}(*value)) : "-") + " ";
  }
  return words;
}

/// Has its effect first, and then adds its name to the trail, so the trail lists what has committed.
struct Step {
  Record record;

  void operator()(Context& ctx) const {
    const int order = ctx.get(number);
    std::string name = ctx.step();
    if (name == "Count") name += std::to_string(ctx.get(lap));
    record({Line::Kind::ran, order, ctx.attempt(), to_string(ctx.instance_id()), name, ctx.idempotency_key(),
            ctx.get(trail), values_in(ctx)});
    if (name == "Quote" && ctx.attempt() == 1) throw std::runtime_error{"try again"};
    if (name == "Close" && fate_of(order) == Status::failed) throw Failure{"declined"};
    if (name == "Open") ctx.set(papers, text_of(order, 'o'));
    if (name == "Pack") ctx.set(papers, text_of(order, 'p'));
    if (name.starts_with("Count")) ctx.set(lap, ctx.get(lap) + 1);
    ctx.update(trail, [](std::string& steps, const std::string& step) { steps += step + " "; }, name);
  }
};

inline std::vector<Workflow> workflows(const Record& record) {
  const Step step{record};
  // clang-format off
  const Workflow shipment = WorkflowBuilder{"shipment"}
      .then("Label", step).with_compensation("undo-Label", step)
      .sleep_for(1ms)
      .then("Book", step)
      .build();
  const Workflow order = WorkflowBuilder{"order"}
      .then("Open", step).with_compensation("undo-Open", step)
      .parallel()
          .branch(steps().then("Reserve", step).with_compensation("undo-Reserve", step).then("Pack", step))
          .branch(steps().then("Quote", step).with_retry({.retries = 1, .delay = 1ms}).with_compensation("undo-Quote", step))
          .branch(steps().child(shipment).output(trail, child_trail))
      .join()
      .wait_for(answered, first_answer)
      .while_([](const Variables& vars) { return vars.get(lap) < 2; }).do_("Count", step)
      // Long enough for the instance to leave memory, and be woken from the store.
      .if_([](const Variables& vars) { return vars.get(number) % 64 == 63; }).do_(steps().sleep_for(1300ms))
      .wait_for(answered, second_answer)
      .then("Charge", step).at_most_once().with_compensation("undo-Charge", step)
      .then("Close", step)
      .build();
  // clang-format on
  return {order, shipment};
}

inline Options options_for(std::shared_ptr<Store> store, const Record& record) {
  return {.store = std::move(store), .workflows = workflows(record), .observers = {std::make_shared<Witness>(record)}};
}

/// What an order's caller does next. All before it has been acknowledged, and is never made good if it is lost.
enum class Due : std::uint8_t { start, first_answer, second_answer, result, nothing };

struct Errand {
  int order;
  Due due;
};

/// Takes its orders in turn, one command each. It holds no handle in between, so they may leave memory.
class Caller {
 public:
  Caller(Engine& engine, Workflow workflow, Record record)
      : engine_(engine), workflow_(std::move(workflow)), record_(std::move(record)) {}

  void take(Errand errand) {
    if (errand.due == Due::start) record_({.kind = Line::Kind::reached, .order = errand.order});
    errands_.push_back(errand);
  }
  [[nodiscard]] std::size_t load() const { return errands_.size(); }

  /// If it throws, the same command is given the next time.
  void serve_next() {
    Errand errand = errands_.front();
    errand.due = serve(errand.order, errand.due);
    errands_.pop_front();
    if (errand.due != Due::nothing) errands_.push_back(errand);
  }

 private:
  Due serve(int order, Due due) {
    const std::optional<Instance> instance = due == Due::start ? start(order) : find(order);
    if (!instance) {
      record_({.order = order, .values = "its acknowledged start is lost"});
      return Due::nothing;
    }
    Line line{.kind = Line::Kind::reached, .order = order, .instance = to_string(instance->id())};
    if (due == Due::first_answer && fate_of(order) == Status::cancelled) {
      instance->cancel();
      due = Due::second_answer;
    } else if (due == Due::first_answer) {
      instance->signal(answered, answer_of(order, 1), Key{"first"});
    } else if (due == Due::second_answer) {
      instance->signal(answered, -1, Key{"first"});  // A repeat, which would be taken if its id were forgotten.
      instance->signal(answered, answer_of(order, 2), Key{"second"});
    } else if (due == Due::result) {
      const std::optional<Result> result = instance->wait_for(500us);
      if (result && result->status() == Status::incident) retry(order, *instance, result->error());
      if (!result || !has_ended(result->status())) return due;
      line.key = to_string(result->status());
      line.trail = result->get(trail);
      line.values = values_in(*result);
    }
    line.count = static_cast<int>(due) + 1;
    record_(line);
    return static_cast<Due>(line.count);
  }

  std::optional<Instance> start(int order) {
    if (order % 5 == 0) engine_.submit(workflow_, inputs_of(order), key_of(order));  // `start` must confirm this one.
    return engine_.start(workflow_, inputs_of(order), key_of(order));
  }
  std::optional<Instance> find(int order) {
    if (order % 7 != 3) return engine_.find(workflow_, key_of(order));
    const Instance instance = engine_.start(workflow_, key_of(order));
    return instance.was_new() ? std::nullopt : std::optional{instance};
  }

  /// Only two incidents are due to crashes: an at_most_once step in doubt, and a step that was killed while alone.
  void retry(int order, const Instance& instance, const Error& error) {
    const auto says = [&](const char* words) { return error.message.find(words) != std::string::npos; };
    if (!(error.step == "Charge" && says("is unknown")) && !says("the process died each time"))
      throw std::runtime_error{"order " + std::to_string(order) + " has an incident: " + error.message};
    const bool is_repeat = !unconfirmed_retries_.insert(order).second;
    if (!is_repeat) record_({.kind = Line::Kind::retrying, .order = order, .step = error.step});
    try {
      instance.retry();
    } catch (const UsageError&) {
      if (!is_repeat) throw;  // Otherwise the one whose outcome was unknown has taken effect.
    }
    unconfirmed_retries_.erase(order);
  }

  Engine& engine_;
  Workflow workflow_;
  Record record_;
  std::deque<Errand> errands_;
  std::set<int> unconfirmed_retries_;
};

}  // namespace test::orders
