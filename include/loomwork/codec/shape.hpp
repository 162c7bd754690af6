// Sorts a type into the shape it is stored in. Library types are known by name, so their headers stay out of ours.
#pragma once

#include <boost/describe/enumerators.hpp>
#include <boost/describe/members.hpp>
#include <boost/mp11/algorithm.hpp>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <loomwork/support/type_name.hpp>
#include <string_view>
#include <type_traits>
#include <utility>

namespace loomwork {

/// Specialise this to store a type of your own as some other storable type. It overrides a description, and must be
/// declared before the first Var of the type, in every file that has one.
///
///     template <>
///     struct loomwork::Codec<Money> {
///       static std::string to_stored(const Money&);
///       static Money from_stored(std::string);   // Throws if the text is no amount.
///     };
template <class T>
struct Codec {
  using Unspecialised = void;
};

namespace detail {

enum class StoredShape : std::uint8_t {
  none,
  custom,
  boolean,
  integer,
  real,
  enumeration,
  structure,
  text,
  bytes,
  duration,
  time_point,
  date,
  uuid,
  decimal,
  json,
  monostate,
  optional,
  variant,
  tuple,
  array,
  sequence,
  set,
  map,
  adaptor,
};

template <class... Ts>
using TypeList = boost::mp11::mp_list<Ts...>;

template <class T>
inline constexpr bool has_codec = !requires { typename Codec<T>::Unspecialised; };

/// The type arguments of a template, read without instantiating it.
template <class T>
struct ArgumentsOf {
  using type = TypeList<>;
};
template <template <class...> class Template, class... Args>
struct ArgumentsOf<Template<Args...>> {
  using type = TypeList<Args...>;
};
template <template <class, std::size_t, class...> class Template, class First, std::size_t Size, class... Rest>
struct ArgumentsOf<Template<First, Size, Rest...>> {
  using type = TypeList<First, Rest...>;
  static constexpr std::size_t size = Size;
};
template <class T>
using Arguments = typename ArgumentsOf<T>::type;
template <class T>
using FirstArgument = boost::mp11::mp_front<Arguments<T>>;

/// Merely asking for the size of `pair<Incomplete, int>` is an error, so the arguments are asked first.
template <class T>
constexpr bool is_safely_complete() {
  if constexpr (!std::is_class_v<T> && !std::is_union_v<T>) {
    return true;
  } else if constexpr (!has_codec<T> && ![]<class... Args>(TypeList<Args...>) {
                         return (is_safely_complete<std::remove_cv_t<std::remove_all_extents_t<Args>>>() && ...);
                       }(Arguments<T>{})) {
    return false;
  } else {
    return requires { sizeof(T); };
  }
}

constexpr bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  for (const std::string_view other : names) {  // NOLINT(*-use-anyofallof): spares every user <algorithm>
    if (name == other) return true;
  }
  return false;
}

/// A list and not a test of members: what only looks like a container may have more state than its elements.
constexpr StoredShape shape_of_container(std::string_view name) {
  if (is_among(name, {"basic_string", "vector", "deque", "list", "forward_list", "small_vector", "static_vector",
                      "stable_vector", "devector"}))
    return StoredShape::sequence;
  if (name.starts_with("unordered_")) name.remove_prefix(10);
  if (name.starts_with("flat_") || name.starts_with("node_")) name.remove_prefix(5);
  if (name.starts_with("multi")) name.remove_prefix(5);
  if (name == "set") return StoredShape::set;
  return name == "map" ? StoredShape::map : StoredShape::none;
}

constexpr StoredShape shape_of_standard(std::string_view name) {
  if (name == "optional") return StoredShape::optional;
  if (name == "pair" || name == "tuple") return StoredShape::tuple;
  if (name == "array") return StoredShape::array;
  if (name == "variant") return StoredShape::variant;
  if (name == "monostate") return StoredShape::monostate;
  if (name == "duration") return StoredShape::duration;
  if (name == "time_point") return StoredShape::time_point;
  if (name == "year_month_day") return StoredShape::date;
  return is_among(name, {"stack", "queue", "priority_queue"}) ? StoredShape::adaptor : shape_of_container(name);
}

constexpr StoredShape shape_of_name(std::string_view full) {
  if (full.starts_with("std::")) return shape_of_standard(unqualified(full));
  if (full.starts_with("nlohmann::")) return unqualified(full) == "basic_json" ? StoredShape::json : StoredShape::none;
  if (!full.starts_with("boost::")) return StoredShape::none;
  if (full.starts_with("boost::container::") || full.starts_with("boost::unordered::"))
    return shape_of_container(unqualified(full));
  if (full == "boost::uuids::uuid") return StoredShape::uuid;
  if (!full.ends_with('>')) return StoredShape::none;
  if (full.starts_with("boost::array<")) return StoredShape::array;
  if (full.starts_with("boost::optional<")) return StoredShape::optional;
  if (full.starts_with("boost::multiprecision::number<boost::multiprecision::backends::cpp_dec_float<"))
    return StoredShape::decimal;
  return StoredShape::none;
}

template <class T>
inline constexpr bool is_byte = std::is_same_v<T, std::byte> || std::is_same_v<T, unsigned char>;

/// The shape as far as the name tells: the same in every file, whatever is described or complete there.
template <class T>
constexpr StoredShape innate_shape() {
  if constexpr (std::is_same_v<T, bool>) {
    return StoredShape::boolean;
  } else if constexpr (std::is_integral_v<T>) {
    return sizeof(T) <= sizeof(std::uint64_t) ? StoredShape::integer : StoredShape::none;
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return StoredShape::real;
  } else if constexpr (std::is_bounded_array_v<T>) {
    return StoredShape::array;
  } else if constexpr (!std::is_class_v<T>) {
    return StoredShape::none;
  } else if constexpr (constexpr StoredShape shape = shape_of_name(full_type_name<T>());
                       shape != StoredShape::sequence) {
    return shape;
  } else {
    constexpr std::string_view name = unqualified(full_type_name<T>());
    using Item = FirstArgument<T>;
    if (name == "basic_string" && (std::is_same_v<Item, char> || std::is_same_v<Item, char8_t>))
      return StoredShape::text;
    return is_byte<Item> && is_among(name, {"vector", "small_vector"}) ? StoredShape::bytes : StoredShape::sequence;
  }
}

/// Requires a complete type.
template <class T>
constexpr StoredShape shape_of() {
  if constexpr (has_codec<T>) {
    return StoredShape::custom;
  } else if constexpr (std::is_volatile_v<T>) {
    return StoredShape::none;
  } else if constexpr (std::is_enum_v<T>) {
    return boost::describe::has_describe_enumerators<T>::value ? StoredShape::enumeration : StoredShape::none;
  } else if constexpr (constexpr StoredShape shape = innate_shape<T>();
                       shape != StoredShape::none || !std::is_class_v<T>) {
    return shape;
  } else {
    return boost::describe::has_describe_members<T>::value ? StoredShape::structure : StoredShape::none;
  }
}

}  // namespace detail
}  // namespace loomwork
