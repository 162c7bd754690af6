// Typed names: Var for a variable of an instance, Signal for a message to one.
#pragma once

#include <concepts>
#include <loomwork/codec/codec.hpp>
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

template <class T>
void encode_value(Writer& out, const Value& value) {
  encode(out, value.as<T>());
}
template <class T>
Value decode_value(Reader& in, const Type& type) {
  return Value::make<T>(type, decode<T>(in));
}

template <class T>
inline constexpr Type stored_type_of{&typeid(T), full_type_name<T>(), &encode_value<T>, &decode_value<T>};
template <class T>
inline constexpr Type transient_type_of{&typeid(T), full_type_name<T>(), nullptr, nullptr, true};

template <class T, bool Storable>
constexpr const Type* type_for() {
  if constexpr (std::is_void_v<T>) {
    return nullptr;
  } else if constexpr (Storable) {
    return &stored_type_of<T>;
  } else {
    return &type_of<T>;
  }
}

template <class T>
inline constexpr bool is_storable_payload = storable<T>;
template <>
inline constexpr bool is_storable_payload<void> = false;

class Named {
 public:
  constexpr Named(std::string_view name, const Type* type) : name_(name), type_(type) {}
  [[nodiscard]] std::string_view name() const noexcept { return name_.view(); }
  [[nodiscard]] const Name& id() const noexcept { return name_; }
  /// Not for a Signal<>.
  [[nodiscard]] const Type& type() const noexcept { return *type_; }

 private:
  Name name_;
  const Type* type_;
};

/// A variable that a definition is known to write.
struct Declared {
  Name name;
  const Type* type;
};

}  // namespace detail

/// `Var<Table> table{"table", transient}` is never stored. See `restart_as_unit`.
struct Transient {};
inline constexpr Transient transient;

/// Names a variable and gives its type. It holds no value, and two with the same name are the same variable.
/// One made from a literal is constant-initialised, so other globals may use it.
template <class T>
class Var : public detail::Named {
  static_assert(std::is_object_v<T> && std::same_as<T, std::decay_t<T>>,
                "a Var holds a plain value type: no const, reference or array");

 public:
  using value_type = T;
  /// To be stored, T needs its description or Codec before this point. That is decided here, and not in a member, so
  /// that files with and without the description do not define one function in two ways.
  template <class Same = T, bool Storable = detail::storable<Same>>
  constexpr explicit Var(std::string_view name) : Named(name, detail::type_for<T, Storable>()) {}
  constexpr Var(std::string_view name, Transient /*transient*/) : Named(name, &detail::transient_type_of<T>) {}

  // NOLINTNEXTLINE(*-assign*): `var = value` names an input and assigns nothing
  [[nodiscard("`var = value` only names an input; to write a variable, call ctx.set(var, value)")]] Binding operator=(
      T value) const {
    return {id(), detail::Value::make<T>(type(), std::move(value))};
  }
};

/// Names a signal and gives the type of its payload; `Signal<>` has none.
template <class T = void>
class Signal : public detail::Named {
 public:
  using value_type = T;
  template <class Same = T, bool Storable = detail::is_storable_payload<Same>>
  constexpr explicit Signal(std::string_view name) : Named(name, detail::type_for<T, Storable>()) {}
};

}  // namespace loomwork
