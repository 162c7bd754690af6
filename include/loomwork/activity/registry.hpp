// Activities by name, for definitions that are data rather than code.
#pragma once

#include <functional>
#include <loomwork/activity/activity.hpp>
#include <loomwork/support/text.hpp>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace loomwork {

/// A step taken from a Registry. It fits any slot of a builder; if the name is unknown, `build()` says so.
struct RegisteredStep {
  detail::Name name;
  detail::Activity activity;
};

/// Threads: any number may read it while none adds. Workflows share its activities, and may outlive it.
class Registry {
 public:
  /// Each `add` throws UsageError if the name is taken.
  template <class A, class... Args>
  Registry& add(std::string_view name, Args&&... args) {
    return insert(name, detail::make_activity<A>(std::forward<Args>(args)...));
  }
  template <class A>
  Registry& add() {
    return add<A>(detail::step_name_of<A>.view());
  }
  template <int = 0, class F>
  Registry& add(std::string_view name, F activity) {
    return insert(name, detail::make_activity<F>(std::move(activity)));
  }

  [[nodiscard]] bool contains(std::string_view name) const { return activities_.contains(name); }

  [[nodiscard]] RegisteredStep operator[](std::string_view name) const {
    const auto found = activities_.find(name);
    return {detail::Name{name}, found != activities_.end() ? found->second : detail::Activity{}};
  }

  /// Sorted.
  [[nodiscard]] std::vector<std::string> names() const {
    std::vector<std::string> names;
    names.reserve(activities_.size());
    for (const auto& entry : activities_) names.push_back(entry.first);
    return names;
  }

 private:
  Registry& insert(std::string_view name, detail::Activity activity) {
    if (!activities_.emplace(name, std::move(activity)).second) {
      throw UsageError{"the registry already has an activity named " + detail::in_quotes(name)};
    }
    return *this;
  }

  std::map<std::string, detail::Activity, std::less<>> activities_;
};

}  // namespace loomwork
