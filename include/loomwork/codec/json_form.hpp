// The stored form of nlohmann::json, which is the one its own to_msgpack writes. Only templates touch the type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <loomwork/codec/form.hpp>
#include <loomwork/codec/notation.hpp>
#include <loomwork/codec/scalars.hpp>
#include <string_view>
#include <utility>

namespace loomwork::detail {

// NOLINTBEGIN(misc-no-recursion): bounded by max_nesting

/// Builds a JSON value from any MessagePack. `Extras` says what becomes of what JSON lacks.
template <class Json, class Extras>
Json read_json(Reader& in) {
  using Kind = Reader::Kind;
  const Kind kind = in.peek();
  if (kind != Kind::array && kind != Kind::map) {
    if (in.take_nil()) return Json(nullptr);
    if (kind == Kind::boolean) return Json(in.boolean());
    if (kind == Kind::integer) return in.peek_negative() ? Json(in.integer()) : Json(in.natural());
    if (kind == Kind::real) return Json(in.real());
    return kind == Kind::text ? Json(typename Json::string_t(in.text())) : Extras::bytes(in);
  }
  in.enter();
  Json value = kind == Kind::array ? Json::array() : Json::object();
  for (std::size_t left = kind == Kind::array ? in.array() : in.map(); left > 0; --left) {
    Json& place = kind == Kind::array ? value.emplace_back() : value[Extras::key(in)];
    place = detail::read_json<Json, Extras>(in);
  }
  in.leave();
  return value;
}

template <class T>
struct Form<T, StoredShape::json> : AlwaysSound {
  static void write(Writer& out, const T& value) {
    using Type = typename T::value_t;
    switch (value.type()) {
      case Type::null: out.nil(); break;
      case Type::boolean: out.boolean(value.template get<bool>()); break;
      case Type::number_integer: out.integer(value.template get<std::int64_t>()); break;
      case Type::number_unsigned: out.natural(value.template get<std::uint64_t>()); break;
      case Type::number_float: out.real(value.template get<double>()); break;
      case Type::string: out.text(value.template get_ref<const typename T::string_t&>()); break;
      case Type::binary: write_binary(out, value.get_binary()); break;
      case Type::array:
      case Type::object: write_nested(out, value); break;
      case Type::discarded: refuse("the JSON value is the result of a failed parse");
    }
  }
  static T read(Reader& in) { return detail::read_json<T, Form>(in); }

  static typename T::string_t key(Reader& in) { return typename T::string_t(in.text()); }
  static T bytes(Reader& in) {
    using Bytes = typename T::binary_t::container_type;
    if (in.peek() == Reader::Kind::binary) return T::binary(Form<Bytes, StoredShape::bytes>::read(in));
    const Reader::Extension extension = in.extension();
    return T::binary(Bytes(extension.bytes.begin(), extension.bytes.end()), static_cast<std::uint8_t>(extension.type));
  }

 private:
  static void write_nested(Writer& out, const T& value) {
    out.enter();
    value.is_array() ? out.array(value.size()) : out.map(value.size());
    for (auto item = value.begin(); item != value.end(); ++item) {
      if (value.is_object()) out.text(item.key());
      write(out, *item);
    }
    out.leave();
  }
  static void write_binary(Writer& out, const typename T::binary_t& binary) {
    const std::string_view bytes = as_chars(binary.data(), binary.size());
    if (!binary.has_subtype()) {
      out.binary(bytes);
    } else {
      out.extension(static_cast<std::int8_t>(Form<std::uint8_t>::narrow(binary.subtype())), bytes);
    }
  }
};

// NOLINTEND(misc-no-recursion)

}  // namespace loomwork::detail
