// The stored forms of values that are one thing or another: optional and variant.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <loomwork/codec/containers.hpp>
#include <loomwork/codec/described.hpp>
#include <loomwork/codec/form.hpp>
#include <string_view>
#include <type_traits>
#include <utility>

namespace loomwork::detail {

template <class T>
constexpr bool may_be_nil() {
  if constexpr (constexpr StoredShape shape = shape_of<T>(); shape == StoredShape::custom) {
    return may_be_nil<StoredAs<T>>();
  } else {
    return shape == StoredShape::optional || shape == StoredShape::monostate || shape == StoredShape::json;
  }
}

/// Nil or the value. One that could itself be nil goes in an array of one, which tells the two apart.
template <class T>
struct Form<T, StoredShape::optional> {
  using Item = std::remove_const_t<FirstArgument<T>>;

  template <class Open>
  static constexpr bool is_sound() {
    return can_store<Item, Open>() && std::is_move_constructible_v<T>;
  }
  static void write(Writer& out, const T& value) {
    if (!value.has_value()) {
      out.nil();
    } else if constexpr (may_be_nil<Item>()) {
      out.enter();
      out.array(1);
      detail::encode(out, *value);
      out.leave();
    } else {
      detail::encode(out, *value);
    }
  }
  static T read(Reader& in) {
    T value;
    if (in.take_nil()) return value;
    if constexpr (may_be_nil<Item>()) enter_array_of(in, 1);
    value.emplace(detail::decode<Item>(in));
    if constexpr (may_be_nil<Item>()) in.leave();
    return value;
  }
};

/// The name of a type as every compiler and platform spells it, such as `vector<int32>`. It is stored: never change it.
class TypeLabel {
 public:
  template <class T>
  static constexpr TypeLabel of() {
    TypeLabel label;
    label.add_type<T>();
    return label;
  }
  [[nodiscard]] constexpr std::string_view view() const { return {text_.data(), size_}; }

 private:
  template <class Qualified>
  constexpr void add_type() {
    using T = std::remove_cv_t<Qualified>;
    constexpr StoredShape shape = innate_shape<T>();
    constexpr std::string_view name = unqualified(full_type_name<T>());
    if constexpr (shape == StoredShape::integer && !is_among(name, {"char", "wchar_t"})) {
      add(std::is_signed_v<T> ? "int" : "uint");
      add_number(8 * sizeof(T));
    } else if constexpr (!fixed_name(shape).empty()) {
      add(fixed_name(shape));
    } else if constexpr (shape == StoredShape::duration) {
      add("duration<");
      add_number(T::period::num);
      add("/");
      add_number(T::period::den);
      add(">");
    } else if constexpr (std::is_array_v<T>) {
      add_template("array", TypeList<std::remove_extent_t<T>>{});
    } else if constexpr (shape == StoredShape::map) {
      add_template(name, boost::mp11::mp_take_c<Arguments<T>, 2>{});
    } else if constexpr (shape == StoredShape::sequence || shape == StoredShape::set || shape == StoredShape::adaptor) {
      add_template(name, TypeList<FirstArgument<T>>{});
    } else {
      add_template(name, Arguments<T>{});
    }
  }

  template <class... Args>
  constexpr void add_template(std::string_view name, TypeList<Args...> /*arguments*/) {
    add(name);
    if constexpr (sizeof...(Args) > 0) {
      std::string_view separator = "<";
      ((add(std::exchange(separator, ",")), add_type<Args>()), ...);
      add(">");
    }
  }

  static constexpr std::string_view fixed_name(StoredShape shape) {
    switch (shape) {
      case StoredShape::text: return "string";
      case StoredShape::bytes: return "bytes";
      case StoredShape::time_point: return "time";
      case StoredShape::date: return "date";
      case StoredShape::decimal: return "decimal";
      case StoredShape::json: return "json";
      default: return {};
    }
  }

  constexpr void add(std::string_view piece) {
    for (const char c : piece.substr(0, text_.size() - size_)) text_[size_++] = c;
  }
  constexpr void add_number(std::uintmax_t number) {
    std::uintmax_t scale = 1;
    while (number / scale >= 10) scale *= 10;
    for (; scale > 0; scale /= 10) add(std::string_view{"0123456789"}.substr(number / scale % 10, 1));
  }

  std::array<char, 255> text_{};
  std::size_t size_ = 0;
};

template <class T>
inline constexpr TypeLabel label_of = TypeLabel::of<T>();

template <class T, class Alternatives, class Indices>
struct VariantForm;
template <class T, class... Alternatives, std::size_t... Index>
struct VariantForm<T, TypeList<Alternatives...>, std::index_sequence<Index...>> {
  template <class Open>
  static constexpr bool is_sound() {
    if constexpr (!(can_store<Alternatives, Open>() && ...)) {
      return false;
    } else {
      return are_distinct<sizeof...(Index)>({label_of<Alternatives>.view()...}) && std::is_move_constructible_v<T>;
    }
  }
  static void write(Writer& out, const T& value) {
    if (value.valueless_by_exception()) refuse("a variant has lost its value to an exception");
    out.enter();
    out.map(1);
    ((value.index() == Index ? (out.text(label_of<Alternatives>.view()), detail::encode(out, get<Index>(value)))
                             : void()),
     ...);
    out.leave();
  }
  static T read(Reader& in) {
    const std::string_view name = read_only_key(in);
    T (*reader)(Reader&) = nullptr;
    ((reader = name == label_of<Alternatives>.view() ? &read_as<Alternatives, Index> : reader), ...);
    if (reader == nullptr) refuse_text(name, "an alternative of the variant");
    return reader(in);
  }

 private:
  template <class Alternative, std::size_t At>
  static T read_as(Reader& in) {
    in.enter();
    T value(std::in_place_index<At>, detail::decode_at<Alternative>(in, label_of<Alternative>.view()));
    in.leave();
    return value;
  }
};

template <class T>
struct Form<T, StoredShape::variant>
    : VariantForm<T, Arguments<T>, std::make_index_sequence<boost::mp11::mp_size<Arguments<T>>::value>> {};

}  // namespace loomwork::detail
