#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <loomwork/codec/msgpack.hpp>
#include <loomwork/support/text.hpp>
#include <new>
#include <string>

namespace loomwork {
namespace detail {

inline constexpr std::string_view before_path = "field \"";
inline constexpr std::string_view after_path = "\": ";

}  // namespace detail

LOOMWORK_INLINE CodecError::CodecError(std::string_view path, std::string_view reason)
    : std::runtime_error(path.empty() ? std::string{reason}
                                      : detail::concat({detail::before_path, path, detail::after_path, reason})),
      path_size_(path.size()) {}

LOOMWORK_INLINE std::string_view CodecError::path() const noexcept {
  return path_size_ == 0 ? std::string_view{} : std::string_view{what() + detail::before_path.size(), path_size_};
}

LOOMWORK_INLINE std::string_view CodecError::reason() const noexcept {
  return path_size_ == 0 ? what() : what() + detail::before_path.size() + path_size_ + detail::after_path.size();
}

namespace detail {

/// Text from the data, made fit for a message.
inline std::string excerpt_of(std::string_view text) {
  constexpr std::size_t longest = 64;
  std::size_t size = std::min(text.size(), longest);
  while (size > 0 && size < text.size() && (static_cast<std::uint8_t>(text[size]) & 0xc0) == 0x80) --size;  // UTF-8
  std::string excerpt{text.substr(0, size)};
  for (char& c : excerpt) c = static_cast<std::uint8_t>(c) < 0x20 ? '?' : c;
  return size < text.size() ? excerpt + "..." : excerpt;
}

[[noreturn]] inline void rethrow_under(const CodecError& error, std::string_view step) {
  constexpr std::size_t longest_path = 200;
  const std::string_view inner = error.path();
  if (inner.size() > longest_path) {
    throw CodecError{concat({inner.starts_with("...") ? "" : "...", inner}), error.reason()};
  }
  const bool needs_dot = !step.empty() && !inner.empty() && inner.front() != '[';
  throw CodecError{concat({step, needs_dot ? "." : "", inner}), error.reason()};
}

LOOMWORK_INLINE void rethrow_in(const CodecError& error, std::string_view field) {
  rethrow_under(error, excerpt_of(field));
}

LOOMWORK_INLINE void rethrow_in(const CodecError& error, std::size_t index) {
  rethrow_under(error, concat({"[", std::to_string(index), "]"}));
}

LOOMWORK_INLINE void rethrow_as_codec_error(const std::exception& error) {
  if (dynamic_cast<const CodecError*>(&error) != nullptr || dynamic_cast<const std::bad_alloc*>(&error) != nullptr)
    throw;
  refuse(error.what());
}

LOOMWORK_INLINE void refuse(std::string_view reason) { throw CodecError{std::string{reason}}; }

LOOMWORK_INLINE void refuse_text(std::string_view text, std::string_view what) {
  refuse(concat({in_quotes(excerpt_of(text)), " is not ", what}));
}

LOOMWORK_INLINE void refuse_nesting() {
  refuse(concat({"the value is nested more than ", std::to_string(max_nesting), " levels deep"}));
}

LOOMWORK_INLINE void Writer::negative(std::int64_t value) {
  if (value >= -32) {
    put(static_cast<std::uint8_t>(value));
  } else if (value >= std::numeric_limits<std::int8_t>::min()) {
    put(0xd0, static_cast<std::uint8_t>(value));
  } else if (value >= std::numeric_limits<std::int16_t>::min()) {
    put(0xd1, static_cast<std::uint16_t>(value));
  } else if (value >= std::numeric_limits<std::int32_t>::min()) {
    put(0xd2, static_cast<std::uint32_t>(value));
  } else {
    put(0xd3, static_cast<std::uint64_t>(value));
  }
}

LOOMWORK_INLINE void Writer::long_header(unsigned tag, std::size_t count) {
  if (count <= 0xffff) {
    put(tag, static_cast<std::uint16_t>(count));
  } else if (count <= 0xffff'ffff) {
    put(tag + 1, static_cast<std::uint32_t>(count));
  } else {
    refuse(concat({"a length of ", std::to_string(count), " is more than MessagePack can hold"}));
  }
}

LOOMWORK_INLINE void Writer::long_text(std::string_view value) {
  value.size() <= 0xff ? put(0xd9, static_cast<std::uint8_t>(value.size())) : long_header(0xda, value.size());
  raw(value);
}

LOOMWORK_INLINE void Writer::binary(std::string_view bytes) {
  bytes.size() <= 0xff ? put(0xc4, static_cast<std::uint8_t>(bytes.size())) : long_header(0xc5, bytes.size());
  raw(bytes);
}

LOOMWORK_INLINE void Writer::extension(std::int8_t type, std::string_view bytes) {
  if (bytes.size() <= 16 && std::has_single_bit(bytes.size())) {
    put(0xd4 + static_cast<unsigned>(std::countr_zero(bytes.size())));
  } else {
    bytes.size() <= 0xff ? put(0xc7, static_cast<std::uint8_t>(bytes.size())) : long_header(0xc8, bytes.size());
  }
  put(static_cast<std::uint8_t>(type));
  raw(bytes);
}

LOOMWORK_INLINE void Writer::expect(std::size_t bytes) {
  if (size() < limit_) grow(std::min(bytes, limit_ - size()));
}

LOOMWORK_INLINE void Writer::grow(std::size_t more) {
  const std::size_t used = size();
  if (used > limit_ || more > limit_ - used)
    refuse(concat({"the encoded value passes the limit of ", std::to_string(limit_), " bytes"}));
  if (used + more > capacity_) {
    // The margin keeps the few bytes that follow one long text from copying it all again.
    const std::size_t wanted = std::max(2 * capacity_, used + more + (more > first_capacity ? first_capacity : 0));
    const std::size_t capacity = std::max(first_capacity, std::min(wanted, limit_));
    char* const buffer = static_cast<char*>(Pool::allocate(capacity));
    if (begin_ != nullptr) {
      std::memcpy(buffer, begin_, used);
      Pool::free(begin_, capacity_);
    }
    begin_ = buffer;
    next_ = buffer + used;
    capacity_ = capacity;
  }
  limit_to(limit_);
}

LOOMWORK_INLINE void Reader::refuse_end() { refuse("the bytes end in the middle of a value"); }

LOOMWORK_INLINE void Reader::mismatch(std::string_view expected) const {
  static constexpr std::array<std::string_view, 9> names{"nil",   "a boolean", "an integer", "a real number", "text",
                                                         "bytes", "an array",  "a map",      "an extension"};
  const std::string_view found = at_end() ? "the end of the bytes" : names[static_cast<std::size_t>(peek())];
  refuse(concat({"expected ", expected, ", found ", found}));
}

LOOMWORK_INLINE Reader::Kind Reader::peek() const {
  const unsigned first = tag();
  if (first < 0x80 || first >= 0xe0) return Kind::integer;
  if (first < 0x90) return Kind::map;
  if (first < 0xa0) return Kind::array;
  if (first < 0xc0) return Kind::text;
  if (first == 0xc0) return Kind::nil;
  if (first == unused_tag) at_end() ? refuse_end() : refuse("the byte 0xc1 starts no MessagePack value");
  if (first < 0xc4) return Kind::boolean;
  if (first < 0xc7) return Kind::binary;
  if (first < 0xca) return Kind::extension;
  if (first < 0xcc) return Kind::real;
  if (first < 0xd4) return Kind::integer;
  if (first < 0xd9) return Kind::extension;
  if (first < 0xdc) return Kind::text;
  return first < 0xde ? Kind::array : Kind::map;
}

LOOMWORK_INLINE bool Reader::peek_negative() const noexcept {
  return tag() >= 0xe0 || ((tag() & 0xfc) == 0xd0 && left() > 1 && static_cast<std::uint8_t>(next_[1]) >= 0x80);
}

LOOMWORK_INLINE double Reader::whole_real(double lowest, double beyond) {
  const double value = exact_real();
  if (std::trunc(value) != value) refuse("expected an integer, found a real number with a fraction");
  if (value < lowest || value >= beyond) refuse("a real number is out of range for an integer");
  return value;
}

LOOMWORK_INLINE std::int64_t Reader::long_integer() {
  switch (tag()) {
    case 0xcc: return tagged<std::uint8_t>();
    case 0xcd: return tagged<std::uint16_t>();
    case 0xce: return tagged<std::uint32_t>();
    case 0xcf: {
      const auto value = tagged<std::uint64_t>();
      if (value >> 63 != 0) refuse(concat({std::to_string(value), " is out of range for a signed integer"}));
      return static_cast<std::int64_t>(value);
    }
    case 0xd0: return static_cast<std::int8_t>(tagged<std::uint8_t>());
    case 0xd1: return static_cast<std::int16_t>(tagged<std::uint16_t>());
    case 0xd2: return static_cast<std::int32_t>(tagged<std::uint32_t>());
    case 0xd3: return static_cast<std::int64_t>(tagged<std::uint64_t>());
    case 0xca:
    case 0xcb: return static_cast<std::int64_t>(whole_real(-0x1p63, 0x1p63));
    default:
      if (tag() < 0xe0) mismatch("an integer");
      return static_cast<std::int8_t>(*next_++);
  }
}

LOOMWORK_INLINE std::uint64_t Reader::long_natural() {
  if (tag() == 0xcf) return tagged<std::uint64_t>();
  if ((tag() | 1) == 0xcb) return static_cast<std::uint64_t>(whole_real(0, 0x1p64));
  const std::int64_t value = long_integer();
  if (value < 0) refuse(concat({std::to_string(value), " is out of range for an unsigned integer"}));
  return static_cast<std::uint64_t>(value);
}

LOOMWORK_INLINE double Reader::exact_real() {
  if (tag() == 0xcb) return std::bit_cast<double>(tagged<std::uint64_t>());
  return static_cast<double>(std::bit_cast<float>(tagged<std::uint32_t>()));
}

LOOMWORK_INLINE double Reader::real() {
  if ((tag() | 1) == 0xcb) return exact_real();
  if (at_end() || peek() != Kind::integer) mismatch("a number");
  return peek_negative() ? static_cast<double>(integer()) : static_cast<double>(natural());
}

LOOMWORK_INLINE std::size_t Reader::long_count(unsigned tag_of_16, const char* expected) {
  if (tag() == tag_of_16) return tagged<std::uint16_t>();
  if (tag() != tag_of_16 + 1) mismatch(expected);
  return tagged<std::uint32_t>();
}

LOOMWORK_INLINE std::size_t Reader::long_text_size() {
  return tag() == 0xd9 ? tagged<std::uint8_t>() : long_count(0xda, "text");
}

LOOMWORK_INLINE std::string_view Reader::binary() {
  return take(tag() == 0xc4 ? tagged<std::uint8_t>() : long_count(0xc5, "bytes"));
}

LOOMWORK_INLINE Reader::Extension Reader::extension() {
  std::size_t size = 0;
  if (tag() >= 0xd4 && tag() <= 0xd8) {
    size = std::size_t{1} << (low_bits(0xff) - 0xd4);
  } else {
    size = tag() == 0xc7 ? tagged<std::uint8_t>() : long_count(0xc8, "an extension");
  }
  const auto type = static_cast<std::int8_t>(take(1).front());
  return {type, take(size)};
}

LOOMWORK_INLINE std::string_view Reader::skip() {
  const char* const start = next_;
  for (std::size_t owed = 1; owed > 0; owed = plausible(owed - 1, 1)) {
    switch (peek()) {
      case Kind::nil:
      case Kind::boolean: ++next_; break;
      // The two low bits of a wide integer's tag give its width.
      case Kind::integer: take(tag() < 0x80 || tag() >= 0xe0 ? 1 : 1 + (std::size_t{1} << (tag() & 3))); break;
      case Kind::real: take(tag() == 0xca ? 5 : 9); break;
      case Kind::text: text(); break;
      case Kind::binary: binary(); break;
      case Kind::extension: extension(); break;
      case Kind::array: owed += array(); break;
      case Kind::map: owed += 2 * map(); break;
    }
  }
  return {start, static_cast<std::size_t>(next_ - start)};
}

}  // namespace detail
}  // namespace loomwork
