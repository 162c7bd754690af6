// Makes an activity of a function that knows nothing of the engine.
#pragma once

#include <functional>
#include <loomwork/activity/context.hpp>
#include <loomwork/data/var.hpp>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace loomwork {

/// An activity that calls a function with the values of some variables.
template <class F, class... In>
class Call {
  static_assert(std::is_invocable_v<const F&, const In&...>,
                "call(fn, vars...): fn must take the values of these variables");
  using Returned = std::invoke_result_t<const F&, const In&...>;

 public:
  explicit Call(F function, const Var<In>&... in) : function_(std::move(function)), in_(in...) {}

  /// Returns what the function does, so that one with a result is no activity until `into` says where it goes.
  decltype(auto) operator()(Context& context) const {
    return std::apply([&](const auto&... in) -> Returned { return std::invoke(function_, context.get(in)...); }, in_);
  }

  template <class Out>
  [[nodiscard]] auto into(const Var<Out>& out) const {
    static_assert(std::is_convertible_v<Returned, Out>, "call(fn).into(var): fn must return the variable's type");
    return Into<Out>{*this, out};
  }

  /// The step's name, if it is given none.
  static constexpr std::string_view default_name = "call";

 private:
  template <class Out>
  struct Into;

  F function_;
  std::tuple<Var<In>...> in_;
};

template <class F, class... In>
template <class Out>
struct Call<F, In...>::Into {
  static constexpr std::string_view default_name = Call::default_name;
  void operator()(Context& context) const { context.set(out, call(context)); }
  [[nodiscard]] detail::Declared declared() const { return {out.id(), &out.type()}; }
  Call call;
  Var<Out> out;
};

/// `then("Price", call(price_of, order).into(total))`
template <class F, class... In>
[[nodiscard]] Call<F, In...> call(F function, const Var<In>&... in) {
  return Call<F, In...>{std::move(function), in...};
}

}  // namespace loomwork
