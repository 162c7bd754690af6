// Typed names: Var for a variable of an instance, Signal for a message to one.
#pragma once

#include <concepts>
#include <loomwork/data/name.hpp>
#include <loomwork/data/value.hpp>
#include <string_view>
#include <type_traits>
#include <utility>

namespace loomwork {

/// What `var = value` yields: one input of an instance.
class [[nodiscard]] Binding {
 public:
  Binding(detail::Name name, detail::Value value) noexcept : name(std::move(name)), value(std::move(value)) {}

  detail::Name name;
  detail::Value value;
};

namespace detail {

class Named {
 public:
  constexpr explicit Named(std::string_view name) : name_(name) {}
  [[nodiscard]] std::string_view name() const noexcept { return name_.view(); }
  [[nodiscard]] const Name& id() const noexcept { return name_; }

 private:
  Name name_;
};

}  // namespace detail

/// Names a variable and gives its type. It holds no value, and two with the same name are the same variable.
/// One made from a literal is constant-initialised, so other globals may use it.
template <class T>
class Var : public detail::Named {
  static_assert(std::is_object_v<T> && std::same_as<T, std::decay_t<T>>,
                "a Var holds a plain value type: no const, reference or array");

 public:
  using value_type = T;
  constexpr explicit Var(std::string_view name) : Named(name) {}

  // NOLINTNEXTLINE(*-assign*): `var = value` names an input and assigns nothing
  [[nodiscard("`var = value` only names an input; to write a variable, call ctx.set(var, value)")]] Binding operator=(
      T value) const {
    return {id(), detail::Value::make<T>(std::move(value))};
  }
};

/// Names a signal and gives the type of its payload; `Signal<>` has none.
template <class T = void>
class Signal : public detail::Named {
 public:
  using value_type = T;
  constexpr explicit Signal(std::string_view name) : Named(name) {}
};

}  // namespace loomwork
