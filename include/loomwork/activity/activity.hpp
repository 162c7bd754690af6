// Erases the type of an activity or a condition, after checking its shape with a message that a user can act on.
#pragma once

#include <concepts>
#include <loomwork/activity/context.hpp>
#include <loomwork/data/name.hpp>
#include <loomwork/support/function.hpp>
#include <loomwork/support/type_name.hpp>
#include <type_traits>
#include <utility>

namespace loomwork::detail {

using Activity = SharedFunction<void, Context&>;
using Condition = SharedFunction<bool, const Variables&>;

/// How to run an activity that returns R. <loomwork/asio.hpp> adds coroutines.
template <class R>
struct ActivityCaller {
  static_assert(std::is_void_v<R>,
                "an activity returns void; for a coroutine, include <loomwork/asio.hpp> and return awaitable<void>");
  template <class F>
  static void call(const F& activity, Context& context) {
    static_cast<void>(activity(context));
  }
};

template <class F, class... Args>
Activity make_activity(Args&&... args) {
  if constexpr (std::is_invocable_v<const F&, Context&>) {
    return Activity::make<F, ActivityCaller<std::invoke_result_t<const F&, Context&>>>(std::forward<Args>(args)...);
  } else {
    static_assert(never<F>, "an activity is shared by all instances, so it needs `void operator()(Context&) const`");
    return {};
  }
}

struct ConditionCaller {
  template <class F>
  static bool call(const F& condition, const Variables& variables) {
    return static_cast<bool>(condition(variables));
  }
};

template <class F>
Condition make_condition(F condition) {
  if constexpr (std::predicate<const F&, const Variables&>) {
    return Condition::make<F, ConditionCaller>(std::move(condition));
  } else {
    static_assert(never<F>, "a condition is a `bool(const Variables&)`");
    return {};
  }
}

template <class T>
inline constexpr Name step_name_of{unqualified(full_type_name<T>())};

}  // namespace loomwork::detail
