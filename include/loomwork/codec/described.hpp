// The stored forms of a user's own types: enums and structs by their description, others by their Codec.
#pragma once

#include <array>
#include <boost/describe/bases.hpp>
#include <concepts>
#include <loomwork/codec/form.hpp>
#include <loomwork/codec/scalars.hpp>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

// NOLINTBEGIN(misc-no-recursion): a type may contain itself, and Nesting limits the depth
namespace loomwork::detail {

/// The name of a field or an enumerator, encoded at compile time.
template <class Descriptor>
struct EncodedName {
  static constexpr std::string_view name = Descriptor::name;
  static constexpr std::size_t head = name.size() < 32 ? 1 : 2;
  static constexpr auto storage = [] {
    static_assert(name.size() <= 0xff, "a stored name has at most 255 characters");
    std::array<char, head + name.size()> bytes{};
    bytes[head - 1] = static_cast<char>(name.size());
    bytes[0] = static_cast<char>(head == 1 ? 0xa0 | name.size() : 0xd9);
    for (std::size_t i = 0; i < name.size(); ++i) bytes[head + i] = name[i];
    return bytes;
  }();
  static constexpr std::string_view bytes{storage.data(), storage.size()};
};

template <std::size_t Count>
constexpr bool are_distinct(const std::array<std::string_view, Count>& names) {
  for (std::size_t i = 0; i < names.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      if (names[i] == names[j]) return false;
    }
  }
  return true;
}

template <class T, class Enumerators>
struct EnumForm;
template <class T, template <class...> class List, class... Enumerators>
struct EnumForm<T, List<Enumerators...>> : AlwaysSound {
  using Number = std::underlying_type_t<T>;

  static void write(Writer& out, T value) {
    if (!((value == Enumerators::value && (out.raw(EncodedName<Enumerators>::bytes), true)) || ...))
      Form<Number, StoredShape::integer>::write(out, static_cast<Number>(value));
  }
  static T read(Reader& in) {
    T value{};
    [[maybe_unused]] const auto is = [&](T found) {
      value = found;
      return true;
    };
    if (((in.take_raw(EncodedName<Enumerators>::bytes) && is(Enumerators::value)) || ...)) return value;
    if (in.peek() == Reader::Kind::integer) return static_cast<T>(Form<Number, StoredShape::integer>::read(in));
    const std::string_view name = in.text();
    if (((name == EncodedName<Enumerators>::name && is(Enumerators::value)) || ...)) return value;
    refuse_text(name, std::string{"a value of "}.append(unqualified(full_type_name<T>())));
  }
};

template <class T>
struct Form<T, StoredShape::enumeration> : EnumForm<T, boost::describe::describe_enumerators<T>> {};

/// Stands among the fields for a base that has state and no description.
struct UnknownFields {};

template <class T>
constexpr auto gather_fields() {
  namespace describe = boost::describe;
  if constexpr (!describe::has_describe_members<T>::value) {
    return std::conditional_t<std::is_empty_v<T>, TypeList<>, TypeList<UnknownFields>>{};
  } else {
    return []<template <class...> class List, class... Bases>(List<Bases...>) {
      // A virtual base turns up once for each way to it.
      return boost::mp11::mp_unique<
          boost::mp11::mp_append<TypeList<>, decltype(gather_fields<typename Bases::type>())...,
                                 describe::describe_members<T, describe::mod_any_access>>>{};
    }(describe::describe_bases<T, describe::mod_any_access>{});
  }
}

template <class Pointer>
struct MemberOf;
template <class Member, class Class>
struct MemberOf<Member Class::* const> {
  using type = Member;
  using Owner = Class*;
  using ConstOwner = const Class*;
};

template <class T, class Fields>
struct StructForm;
template <class T, class... Fields>
struct StructForm<T, TypeList<Fields...>> {
  template <class Field>
  using Member = MemberOf<decltype(Field::pointer)>;

  template <class Open>
  static constexpr bool is_sound() {
    // NOLINTNEXTLINE(bugprone-branch-clone): the next test compiles only if this one passes
    if constexpr ((std::is_same_v<Fields, UnknownFields> || ...)) {
      return false;
    } else if constexpr (!(is_sound_field<Fields, boost::mp11::mp_push_back<Open, T>>() && ...)) {
      return false;
    } else {
      return are_distinct<sizeof...(Fields)>({Fields::name...}) && requires { T(); } && std::is_move_constructible_v<T>;
    }
  }

  static void write(Writer& out, [[maybe_unused]] const T& value) {
    out.enter();
    out.map(sizeof...(Fields));
    ((out.raw(EncodedName<Fields>::bytes), detail::encode(out, field<Fields>(value))), ...);
    out.leave();
  }

  static T read(Reader& in) {
    T value = T();
    read_into(in, value);
    return value;
  }

  static void read_into(Reader& in, [[maybe_unused]] T& value) {
    std::size_t left = in.map();
    in.enter();
    // Fields nearly always come in the order they were written in, and then each costs one comparison.
    ((left > 0 && in.take_raw(EncodedName<Fields>::bytes) ? (--left, read_field<Fields>(in, value)) : void()), ...);
    for (; left > 0; --left) {
      [[maybe_unused]] const std::string_view name = in.text();
      if (!((name == EncodedName<Fields>::name && (read_field<Fields>(in, value), true)) || ...)) in.skip();
    }
    in.leave();
  }

 private:
  template <class Field, class Open>
  static constexpr bool is_sound_field() {
    using Value = typename Member<Field>::type;
    using Owner = typename Member<Field>::Owner;
    // NOLINTNEXTLINE(bugprone-branch-clone): the next test compiles only if this one passes
    if constexpr (std::is_const_v<Value> || !requires(T* object) { Owner(object); }) {
      return false;
    } else if constexpr (!has_sound_form<Value, Open>()) {
      return false;
    } else {
      return can_decode_into<Value>();
    }
  }

  /// A cast in this notation is the only one that reaches a private base.
  template <class Field, class Object>
  LOOMWORK_HOT static auto& field(Object& object) noexcept {
    using Owner =
        std::conditional_t<std::is_const_v<Object>, typename Member<Field>::ConstOwner, typename Member<Field>::Owner>;
    return Owner(std::addressof(object))->*Field::pointer;
  }

  template <class Field>
  static void read_field(Reader& in, T& value) {
    try {
      detail::decode_into(in, field<Field>(value));
    } catch (const CodecError& error) {
      rethrow_in(error, EncodedName<Field>::name);
    }
  }
};

template <class T>
struct Form<T, StoredShape::structure> : StructForm<T, decltype(gather_fields<T>())> {};

template <class T>
using StoredAs = std::remove_cvref_t<decltype(Codec<T>::to_stored(std::declval<const T&>()))>;

template <class T>
struct Form<T, StoredShape::custom> {
  template <class Open>
  static constexpr bool is_sound() {
    if constexpr (requires {
                    { Codec<T>::from_stored(std::declval<StoredAs<T>>()) } -> std::same_as<T>;
                  }) {
      return !std::is_same_v<StoredAs<T>, T> && std::is_move_constructible_v<T> &&
             can_store<StoredAs<T>, boost::mp11::mp_push_back<Open, T>>();
    } else {
      return false;
    }
  }
  static void write(Writer& out, const T& value) {
    try {
      detail::encode<StoredAs<T>>(out, Codec<T>::to_stored(value));
    } catch (const std::exception& error) {
      rethrow_as_codec_error(error);
    }
  }
  static T read(Reader& in) {
    try {
      return Codec<T>::from_stored(detail::decode<StoredAs<T>>(in));
    } catch (const std::exception& error) {
      rethrow_as_codec_error(error);
    }
  }
};

}  // namespace loomwork::detail
// NOLINTEND(misc-no-recursion)
