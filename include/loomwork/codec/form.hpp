// What every stored form provides, and the three entry points that dispatch to one.
// No write or read asks whether a type is storable, so none differs between files that disagree on that.
#pragma once

#include <cstddef>
#include <loomwork/codec/msgpack.hpp>
#include <loomwork/codec/shape.hpp>
#include <string_view>
#include <type_traits>

// NOLINTBEGIN(misc-no-recursion): a type may contain itself, and Nesting limits the depth
namespace loomwork::detail {

/// Specialised for each shape, with:
/// - `is_sound<Open>()`: whether the others compile and lose nothing. `Open` lists the user's types that are being
///   asked already, which is what ends the question for a recursive one;
/// - `write(Writer&, const T&)`;
/// - `read(Reader&)`, and perhaps `read_into(Reader&, T&)`.
template <class T, StoredShape = shape_of<T>()>
struct Form {
  template <class Open>
  static constexpr bool is_sound() {
    return false;
  }
};

/// Base of the forms that hold for every type of their shape.
struct AlwaysSound {
  template <class Open>
  static constexpr bool is_sound() {
    return true;
  }
};

/// For a type that is known to be complete, and may be a C array.
template <class T, class Open>
constexpr bool has_sound_form() {
  // A template that holds ever larger versions of itself would never come round to a type that is open.
  constexpr std::size_t most_open_types = 64;
  if constexpr (boost::mp11::mp_contains<Open, T>::value) {
    return true;
  } else if constexpr (boost::mp11::mp_size<Open>::value > most_open_types) {
    return false;
  } else {
    return Form<T>::template is_sound<Open>();
  }
}

template <class T, class Open>
constexpr bool can_store() {
  using Plain = std::remove_const_t<T>;
  if constexpr (!std::is_object_v<T> || std::is_array_v<T> || !is_safely_complete<Plain>()) {
    return false;
  } else {
    return has_sound_form<Plain, Open>();
  }
}

template <class Open, class... Ts>
constexpr bool can_store_all(TypeList<Ts...> /*types*/) {
  return (can_store<Ts, Open>() && ...);
}

/// Whether encode and decode take a T. Safe to ask of any type; a file keeps the first answer it gets.
template <class T>
inline constexpr bool storable = can_store<T, TypeList<>>();

/// Appends one value. After a CodecError, `out` holds part of it until it is truncated.
template <class T>
LOOMWORK_HOT void encode(Writer& out, const T& value) {
  Form<T>::write(out, value);
}

/// Consumes one value. After a CodecError, `in` is of no further use.
template <class T>
[[nodiscard]] LOOMWORK_HOT std::remove_const_t<T> decode(Reader& in) {
  return Form<std::remove_const_t<T>>::read(in);
}

template <class T>
constexpr bool can_decode_into() {
  if constexpr (std::is_array_v<T>) {
    return can_decode_into<std::remove_extent_t<T>>();
  } else {
    return !std::is_const_v<T> && std::is_move_assignable_v<T>;
  }
}

template <class T>
void decode_into(Reader& in, T& value) {
  if constexpr (requires { &Form<T>::read_into; }) {
    Form<T>::read_into(in, value);
  } else {
    value = Form<T>::read(in);
  }
}

/// Decodes the part of a value that `step`, a name or an index, leads to.
template <class T, class Step>
std::remove_const_t<T> decode_at(Reader& in, Step step) {
  try {
    return detail::decode<T>(in);
  } catch (const CodecError& error) {
    rethrow_in(error, step);
  }
}

inline std::string_view as_chars(const void* bytes, std::size_t size) noexcept {
  return {static_cast<const char*>(bytes), size};
}

}  // namespace loomwork::detail
// NOLINTEND(misc-no-recursion)
