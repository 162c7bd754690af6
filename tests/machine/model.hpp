// What the documented rules say that a Plan does, written without tokens or a graph: each part runs and then calls
// what follows it, and one list holds all that can be undone.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "random_plan.hpp"

namespace test {

// NOLINTBEGIN(misc-no-recursion)
class Model {
 public:
  using Then = std::function<void()>;

  /// A part of the workflow that can be undone as a whole.
  struct Region {
    Region* outer;
    Then when_undone;
    bool takes_failures = false;
    bool will_repeat = false;
    bool is_doomed = false;
    bool is_over = false;
  };
  struct Work {
    enum class Kind : std::uint8_t { step, sleep, undo, finalizer };
    Kind kind;
    std::string name;
    Region* region;
    Then then;
    const Plan* plan = nullptr;
    int retries_used = 0;
    bool is_late = false;  // It has timed out.
    bool is_retried = false;
  };

  explicit Model(const Plan& plan)
      : root_(&add_region(nullptr, [this] { status = is_cancelled_ ? Status::cancelled : Status::failed; })) {
    run(plan, *root_, [this] { status = Status::completed; });
  }

  /// Attempts and sleeps under way, as "name/n".
  std::map<std::string, Work> work;
  Status status = Status::running;

  [[nodiscard]] static bool is_asked_to_stop(const Work& each) {
    return each.kind == Work::Kind::step && (each.is_late || is_stopped(each.region));
  }

  void complete(const std::string& key) { finish(key, true); }
  void fail(const std::string& key) { finish(key, false); }

  void time_out(const std::string& key) {
    Work& each = work.at(key);
    each.is_late = true;
    note_undo(each);
    each.is_retried = !is_stopped(each.region) && each.retries_used < each.plan->retries;
    if (!each.is_retried && !is_stopped(each.region)) fail_in(each.region);
    unwind();
  }

  void cancel() {
    if (status != Status::running || root_->is_doomed) return;
    is_cancelled_ = root_->is_doomed = true;
    unwind();
  }

 private:
  struct Undo {
    std::string name;
    Region* region;
    int identity;
  };

  Region& add_region(Region* outer, Then when_undone, bool takes_failures = true) {
    return regions_.emplace_back(Region{outer, std::move(when_undone), takes_failures});
  }
  static void fail_in(Region* region) {
    region->takes_failures ? void(region->is_doomed = true) : fail_in(region->outer);
  }
  static bool is_within(const Region* inner, const Region* outer) {
    return inner != nullptr && (inner == outer || is_within(inner->outer, outer));
  }
  static bool is_stopped(const Region* region) {
    return region != nullptr && (region->is_doomed || is_stopped(region->outer));
  }
  void begin(const Work& each) { work.emplace(each.name + "/" + std::to_string(++starts_[each.name]), each); }

  void run(const Plan& plan, Region& region, const Then& then) {
    using enum Plan::Kind;
    if (is_stopped(&region)) return;
    switch (plan.kind) {
      case step:
        identities_[plan.name] = ++visits_;
        begin({Work::Kind::step, plan.name, &region, then, &plan});
        break;
      case sleep: begin({Work::Kind::sleep, plan.name, &region, then}); break;
      case choice: run(plan.parts[answer(asked_[plan.name]++) ? 0 : 1], region, then); break;
      case loop:
        answer(asked_[plan.name]++) ? run(plan.parts[0], region, [=, this, &plan, &region] { run(plan, region, then); })
                                    : then();
        break;
      case caught:
        run(plan.parts[0], add_region(&region, [=, this, &plan, &region] { run(plan.parts[1], region, then); }), then);
        break;
      case retried: run_retried(plan, region, then); break;
      case finalized:
        begin({Work::Kind::step, "open-" + plan.name, &region,
               [=, this, &plan, &region] { run_finalized(plan, region, then); }, &plain_});
        break;
      case race: run_race(plan, region, then); break;
      default: run_ordered(plan, region, then);
    }
  }

  /// A sequence, a parallel block and a Dag differ only in what each part comes after.
  void run_ordered(const Plan& plan, Region& region, const Then& then) {
    struct Progress {
      std::set<std::size_t> begun;
      std::set<std::size_t> ended;
    };
    const auto progress = std::make_shared<Progress>();
    Then& go_on = continuations_.emplace_back();
    go_on = [=, this, &plan, &region, &go_on] {
      if (progress->ended.size() == plan.parts.size()) then();
      for (std::size_t i = 0; i < plan.parts.size(); ++i) {
        const bool is_ready =
            plan.kind == Plan::Kind::sequence
                ? progress->ended.size() == i
                : plan.kind == Plan::Kind::parallel || std::ranges::includes(progress->ended, plan.after[i]);
        if (!is_ready || !progress->begun.insert(i).second) continue;
        run(plan.parts[i], region, [=, &go_on] {
          progress->ended.insert(i);
          go_on();
        });
      }
    };
    go_on();
  }

  void run_retried(const Plan& plan, Region& region, const Then& then) {
    const Then again = [=, this, &plan, &region] { run(plan.parts[0], region, then); };
    Region& first = add_region(&region, again);
    first.will_repeat = true;
    run(plan.parts[0], first, then);
  }

  void run_finalized(const Plan& plan, Region& region, const Then& then) {
    const std::string name = "finally-" + plan.name;
    Region& block = add_region(&region, {}, false);
    const int identity = ++visits_;
    undo_.push_back({name, &block, identity});
    run(plan.parts[0], block,
        [=, this, &block] { due_finalizers_.emplace(identity, Work{Work::Kind::finalizer, name, &block, then}); });
  }

  /// A finalizer waits for the attempts in its block that timed out. If the block is stopped first, it is in the list.
  void begin_finalizers() {
    std::erase_if(due_finalizers_, [&](const auto& due) {
      if (is_stopped(due.second.region)) return true;
      if (has_work(*due.second.region, true)) return false;
      std::erase_if(undo_, [&](const Undo& undo) { return undo.identity == due.first; });
      begin(due.second);
      return true;
    });
  }

  [[nodiscard]] bool has_work(const Region& region, bool late) const {
    return std::ranges::any_of(
        work, [&](const auto& each) { return each.second.is_late == late && is_within(each.second.region, &region); });
  }

  void run_race(const Plan& plan, Region& region, const Then& then) {
    struct Race {
      std::vector<Region*> branches;
      std::size_t losers_left = 0;
    };
    const auto race = std::make_shared<Race>();
    for (std::size_t i = 0; i < plan.parts.size(); ++i) {
      race->branches.push_back(&add_region(&region, [=] { --race->losers_left == 0 ? then() : void(); }, false));
    }
    for (std::size_t i = 0; i < plan.parts.size(); ++i) {
      run(plan.parts[i], *race->branches[i], [=] {
        race->losers_left = race->branches.size() - 1;
        for (Region* branch : race->branches) branch->is_doomed = branch != race->branches[i];
      });
    }
  }

  void note_undo(const Work& each) {
    if (!each.plan->is_undoable) return;
    int identity = identities_.at(each.name);
    std::erase_if(undo_, [&](const Undo& undo) { return undo.identity == identity; });
    undo_.push_back({"undo-" + each.name, each.region, identity});
  }

  void finish(const std::string& key, bool has_succeeded) {
    Work each = std::move(work.extract(key).mapped());
    const bool goes_on = !is_stopped(each.region);
    if (has_succeeded && !each.is_late) {
      if (each.kind == Work::Kind::step) note_undo(each);
      if (goes_on && each.then) each.then();
    } else if (goes_on && (each.is_late ? each.is_retried : each.retries_used < each.plan->retries)) {
      begin({Work::Kind::step, each.name, each.region, each.then, each.plan, each.retries_used + 1});
    } else if (goes_on && !each.is_late) {
      fail_in(each.region);
    }
    unwind();
  }

  /// Each doomed region that is not inside another waits for its work, undoes the newest thing in it, and so on.
  void unwind() {
    for (std::size_t i = 0; i < regions_.size();) {
      std::erase_if(work, [](const auto& each) {
        return each.second.kind == Work::Kind::sleep && is_stopped(each.second.region);
      });
      Region& region = regions_[i];
      i = region.is_doomed && !region.is_over && !is_stopped(region.outer) && unwind(region) ? 0 : i + 1;
    }
    begin_finalizers();
  }

  /// True once the region is over.
  bool unwind(Region& region) {
    if (has_work(region, false)) return false;
    const auto newest = std::ranges::find_if(undo_.rbegin(), undo_.rend(),
                                             [&](const Undo& undo) { return is_within(undo.region, &region); });
    if (has_work(region, true) && (newest != undo_.rend() || region.will_repeat)) return false;
    if (newest != undo_.rend()) {
      begin({Work::Kind::undo, newest->name, &region, {}});
      undo_.erase(std::next(newest).base());
      return false;
    }
    region.is_over = true;
    region.when_undone();
    return true;
  }

  Plan plain_;
  std::deque<Region> regions_;
  std::deque<Then> continuations_;
  std::vector<Undo> undo_;
  std::map<int, Work> due_finalizers_;
  std::map<std::string, int> starts_;
  std::map<std::string, int> asked_;
  std::map<std::string, int> identities_;  // The latest visit of each step.
  int visits_ = 0;
  bool is_cancelled_ = false;
  Region* root_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace test
