#include <cstdlib>
#include <random>

#include "model.hpp"
#include "simulator.hpp"

namespace test {
namespace {

/// One random workflow under random events, in the machine, in the model, and in a replay of the machine's facts.
class Trial {
 public:
  explicit Trial(unsigned seed)
      : random_(seed), plan_(PlanMaker{random_}.make(1 + static_cast<int>(seed % 4))), failure_rate_(seed / 4 % 4) {}

  /// Returns the first disagreement, or nothing.
  std::string run() {
    machine_.start();
    for (settle(); disagreement().empty() && !model_.work.empty(); settle()) next_event();
    if (disagreement().empty() && !has_ended(machine_.status())) return "it never ended";
    return disagreement();
  }
  [[nodiscard]] Status status() const { return machine_.status(); }
  [[nodiscard]] const std::string& events() const { return events_; }

 private:
  bool chance(unsigned in_twenty) { return random_() % 20 < in_twenty; }

  /// Backoffs pass at once, and every attempt begins.
  void settle() {
    const auto backs_off = [](const auto& timer) { return timer.first->state == TokenState::backing_off; };
    for (auto timer = machine_.timers.end();
         (timer = std::ranges::find_if(machine_.timers, backs_off)) != machine_.timers.end();)
      machine_.fire(*timer->first);
    for (const auto& [name, token] : machine_.attempts) {
      if (begun_.insert(name).second) machine_.send([begun = token](auto& machine) { machine.begin(*begun); });
    }
    replica_.catch_up_with(machine_);
  }

  void next_event() {
    if (chance(failure_rate_) && chance(4)) {
      events_ += " cancel";
      model_.cancel();
      machine_.send([](auto& machine) { machine.cancel(); });
      return;
    }
    const auto [key, work] =
        *std::next(model_.work.begin(), static_cast<std::ptrdiff_t>(random_() % model_.work.size()));
    const bool is_step = work.kind == Model::Work::Kind::step;
    events_ += " " + key;
    if (work.kind == Model::Work::Kind::sleep) {
      model_.complete(key);
      machine_.fire(*sleeps().at(work.name));
    } else if (is_step && work.plan->has_timeout && !work.is_late && chance(3 * failure_rate_)) {
      events_ += ":timeout";
      model_.time_out(key);
      machine_.fire(*machine_.attempts.at(key));
    } else if (is_step && chance(failure_rate_)) {
      events_ += ":fails";
      model_.fail(key);
      machine_.fail(key, std::make_exception_ptr(std::runtime_error{"boom"}));
    } else {
      model_.complete(key);
      machine_.complete(key);
    }
  }

  [[nodiscard]] std::map<std::string, Token*> sleeps() const {
    std::map<std::string, Token*> found;
    for (const auto& [token, due] : machine_.timers) {
      if (token->state == TokenState::waiting) found[workflow_.graph()->step_name(token->node)] = token;
    }
    return found;
  }

  [[nodiscard]] std::string disagreement() const {
    std::set<std::string> expected;
    std::set<std::string> actual;
    for (const auto& [key, work] : model_.work)
      expected.insert(work.kind == Model::Work::Kind::sleep ? work.name
                                                            : key + (Model::is_asked_to_stop(work) ? "!" : ""));
    for (const auto& [key, token] : machine_.attempts)
      actual.insert(key + (machine_.asked_to_stop.contains(key) ? "!" : ""));
    for (const auto& [name, token] : sleeps()) actual.insert(name);
    expected.emplace(to_string(model_.status));
    actual.emplace(to_string(machine_.status() == Status::waiting ? Status::running : machine_.status()));
    if (expected != actual)
      return "the model has " + Catch::Detail::stringify(expected) + " and the machine " +
             Catch::Detail::stringify(actual);
    if (replica_.describe() != machine_.describe())
      return "replay gives\n" + replica_.describe() + "\nand not\n" + machine_.describe();
    return {};
  }

  std::mt19937 random_;
  Plan plan_;
  unsigned failure_rate_;
  Workflow workflow_ = workflow_of(build(plan_, nothing, 1h));
  Model model_{plan_};
  Simulator machine_{workflow_};
  Simulator replica_{workflow_};
  std::set<std::string> begun_;
  std::string events_;
};

}  // namespace

TEST_CASE("random graphs do what the model does, and their facts replay to the same state") {
  const char* const asked = std::getenv("LOOMWORK_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  const unsigned seeds = asked != nullptr ? static_cast<unsigned>(std::stoul(asked)) : 1000;
  std::map<Status, unsigned> outcomes;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    Trial trial{seed};
    const std::string disagreement = trial.run();
    INFO("seed " << seed << ", after" << trial.events());
    REQUIRE(disagreement == "");  // NOLINT(*-container-size-empty): so that it is shown
    ++outcomes[trial.status()];
  }
  for (const Status status : {Status::completed, Status::failed, Status::cancelled})
    CHECK(outcomes[status] > seeds / 40);
}

}  // namespace test
