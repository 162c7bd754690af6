// A change to one variable that waits for the commit, and the compile-time checks that keep it from dangling.
#pragma once

#include <functional>
#include <loomwork/data/encoded.hpp>
#include <loomwork/data/var.hpp>
#include <loomwork/support/function.hpp>
#include <ranges>
#include <type_traits>
#include <utility>

namespace loomwork::detail {

struct Update {
  Callback<void(Value&)> change;  // Requires a value of `type`. May run more than once, each time on another copy.
  const Type* type;
  bool can_throw;

  void apply(const Name& name, Value& value) {
    if (!accepts(value)) {
      const Value* const native = decoded(&value, *type);
      if (native == nullptr) throw_unusable("cannot update", name, &value, *type);
      value = *native;
    }
    change(value);
  }
  [[nodiscard]] bool accepts(const Value& value) const noexcept { return !value.empty() && value.type() == *type; }
};

template <class T>
inline constexpr bool is_reference_wrapper = false;
template <class T>
inline constexpr bool is_reference_wrapper<std::reference_wrapper<T>> = true;

template <class T>
concept RefersElsewhere =
    std::is_pointer_v<T> || is_reference_wrapper<T> || std::ranges::view<T> || std::input_or_output_iterator<T>;

template <class T, class F, class... Args>
Update make_update(const Var<T>& var, F function, Args... args) {
  static_assert(
      std::is_empty_v<F> || std::is_function_v<std::remove_pointer_t<F>> || std::is_member_function_pointer_v<F>,
      "update's function runs after the step returns, so it cannot capture: pass the values as arguments");
  static_assert((!RefersElsewhere<Args> && ...),
                "update's arguments outlive the step, so no pointer, view or iterator: pass an owning value");
  static_assert(std::is_invocable_v<F&, T&, const Args&...>, "update's function must take (T&, arguments...)");
  static_assert(std::is_member_function_pointer_v<F> || !std::is_invocable_v<F&, T&&, const Args&...>,
                "update's function must change its first parameter in place: take it as T&");
  static_assert(std::is_copy_constructible_v<T>, "update needs a type that can be copied; use set");
  return {[function, ... args = std::move(args)](Value& value) mutable {
            static_cast<void>(std::invoke(function, value.edit<T>(), std::as_const(args)...));
          },
          &var.type(), !std::is_nothrow_invocable_v<F&, T&, const Args&...>};
}

}  // namespace loomwork::detail
