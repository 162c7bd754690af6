// Activities that a test can watch and steer, so that it reads as a story and never sleeps.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <loomwork/store.hpp>
#include <loomwork/testing.hpp>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "catch.hpp"

namespace test {

using namespace loomwork;
using namespace std::chrono_literals;

inline const Var<int> x{"x"};
inline const Var<int> y{"y"};
inline const Var<std::string> text{"text"};
inline const Signal<> go{"go"};

inline constexpr auto always = [](const Variables&) { return true; };
inline constexpr auto never = [](const Variables&) { return false; };
inline constexpr auto nothing = [](Context&) {};
inline constexpr auto add_one = [](int& number) { ++number; };

inline auto sets(const Var<int>& var, int value) {
  return [var, value](Context& ctx) { ctx.set(var, value); };
}

inline void block_until_stopped(const Context& ctx) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait(lock, ctx.stop_token(), [] { return false; });
}

/// A log of words, and the means to wait for one. Each step that it makes logs its name as it starts.
class Story {
 public:
  void log(const std::string& word) {
    const std::lock_guard lock{mutex_};
    words_.push_back(word);
    changed_.notify_all();
  }
  /// Throws after a minute, so that a hang is a failure with a name.
  void await(const std::string& word, int times = 1) {
    std::unique_lock lock{mutex_};
    if (!changed_.wait_for(lock, 1min, [&] { return std::ranges::count(words_, word) >= times; }))
      throw std::runtime_error{"never logged: " + word};
  }
  [[nodiscard]] int count(const std::string& word) {
    const std::lock_guard lock{mutex_};
    return static_cast<int>(std::ranges::count(words_, word));
  }
  [[nodiscard]] std::string trace() {
    const std::lock_guard lock{mutex_};
    std::string joined;
    for (const std::string& word : words_) joined.append(joined.empty() ? "" : " ").append(word);
    return joined;
  }

  template <class F>
  Fragment step(const std::string& name, F then) {
    return steps().then(name, [this, name, then](Context& ctx) {
      log(name);
      then(ctx);
    });
  }
  Fragment step(const std::string& name) { return step(name, nothing); }
  Fragment throwing(const std::string& name, const std::string& message = "boom") {
    return step(name, [message](Context&) { throw std::runtime_error{message}; });
  }
  /// Compensated by a step named "undo-" and its name.
  template <class F>
  Fragment undoable(const std::string& name, F then) {
    return step(name, then).with_compensation(step("undo-" + name));
  }
  Fragment undoable(const std::string& name) { return undoable(name, nothing); }

  /// An activity that blocks its thread until this word is logged, and ignores requests to stop.
  auto blocks_until(const std::string& word) {
    return [this, word](Context&) { await(word); };
  }
  /// An activity that defers, for the test to `take`.
  auto defers() {
    return [this](Context& ctx) {
      const std::lock_guard lock{mutex_};
      handles_.emplace(ctx.step(), ctx.defer());
      changed_.notify_all();
    };
  }
  [[nodiscard]] Deferred take(const std::string& step) {
    std::unique_lock lock{mutex_};
    if (!changed_.wait_for(lock, 1min, [&] { return handles_.contains(step); }))
      throw std::runtime_error{"never deferred: " + step};
    return std::move(handles_.extract(step).mapped());
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::string> words_;
  std::multimap<std::string, Deferred> handles_;
};

inline Workflow workflow_of(const Fragment& fragment, const std::string& name = "test") {
  return WorkflowBuilder{name}.then(fragment).build();
}

/// With LOOMWORK_TEST_STORE set, the stories that are told on a Stage are told of a durable engine.
inline std::shared_ptr<Store> store_for_stage() {
  return std::getenv("LOOMWORK_TEST_STORE") != nullptr ? memory_store() : nullptr;  // NOLINT(concurrency-mt-unsafe)
}

/// An engine on a manual clock, with history.
struct Stage : Story {
  std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();
  Engine engine{{.store = store_for_stage(), .clock = clock, .history = true}};

  /// Returns when the instance has gone as far as it can by itself.
  Instance start(const Fragment& fragment, Inputs inputs = {}) {
    Instance instance = engine.start(next_workflow(fragment), std::move(inputs));
    settle();
    return instance;
  }
  Result finish(const Fragment& fragment, Inputs inputs = {}) {
    return engine.start(next_workflow(fragment), std::move(inputs)).wait();
  }
  void settle() const { clock->advance(0s); }

 private:
  /// A store knows a workflow by its name and version.
  Workflow next_workflow(const Fragment& fragment) {
    return WorkflowBuilder{"test"}.then(fragment).version(++versions_).build();
  }
  int versions_ = 0;
};

inline int count_facts(const Instance& instance, FactKind kind) {
  return static_cast<int>(std::ranges::count(instance.history(), kind, &Fact::kind));
}

}  // namespace test
