// Storable values as nlohmann::json, and back. Both ways pass through the stored bytes, so one description serves.
#pragma once

#include <loomwork/codec/codec.hpp>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#ifdef LOOMWORK_HEADER_ONLY
#include <loomwork/codec/msgpack.ipp>
#include <loomwork/codec/notation.ipp>
#include <loomwork/support/pool.ipp>
#include <loomwork/support/slab_heap.ipp>
#endif

namespace loomwork {
namespace detail {

/// Spells as text what JSON has no form for.
struct ExtrasAsText {
  static nlohmann::json bytes(Reader& in) {
    if (in.peek() == Reader::Kind::binary) return base64_of(in.binary());
    const Reader::Extension extension = in.extension();
    return extension.type == timestamp_extension ? text_of_timestamp(extension.bytes) : base64_of(extension.bytes);
  }
  /// A key that is not text becomes its JSON. An array or a map is refused: each level would double the escapes.
  static std::string key(Reader& in) {  // NOLINT(misc-no-recursion): only for a value without parts
    const Reader::Kind kind = in.peek();
    if (kind == Reader::Kind::text || kind == Reader::Kind::array || kind == Reader::Kind::map)
      return std::string{in.text()};
    const auto value = read_json<nlohmann::json, ExtrasAsText>(in);
    return value.is_string() ? value.get<std::string>() : value.dump();
  }
};

/// Any one MessagePack value as JSON. Throws CodecError if the bytes are anything else.
inline nlohmann::json json_of_bytes(std::string_view msgpack) {
  Reader in{msgpack};
  auto value = read_json<nlohmann::json, ExtrasAsText>(in);
  if (!in.at_end()) refuse("more bytes follow the value");
  return value;
}

}  // namespace detail

/// Bytes become base64 and time points ISO 8601 text. Throws CodecError if the value cannot be encoded.
template <class T>
  requires detail::storable<T>
[[nodiscard]] nlohmann::json as_json(const T& value) {
  detail::Writer out;
  detail::encode(out, value);
  return detail::json_of_bytes(out.view());
}

/// The reverse of as_json. Throws CodecError, naming the field, if `json` does not fit a T.
template <class T>
  requires detail::storable<T>
[[nodiscard]] T parse_as(const nlohmann::json& json) {
  detail::Writer out;
  detail::encode(out, json);
  detail::Reader in{out.view(), detail::Reader::Source::json};
  return detail::decode<T>(in);
}

}  // namespace loomwork
