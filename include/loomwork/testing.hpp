// For tests of workflows and activities: a clock moved by hand, a Context with no engine, and stand-in activities.
#pragma once

#include <loomwork/loomwork.hpp>
#include <loomwork/testing/manual_clock.hpp>
#include <loomwork/testing/test_context.hpp>
#include <string_view>
#include <utility>

namespace loomwork {

/// A copy of the workflow in which `step` runs `activity`, under the same modifiers. Children are not searched.
/// Throws DefinitionError if no activity has that name.
template <class F>
[[nodiscard]] Workflow replace(const Workflow& workflow, std::string_view step, F activity) {
  return detail::with_activity(workflow, step, detail::make_activity<F>(std::move(activity)));
}

}  // namespace loomwork
