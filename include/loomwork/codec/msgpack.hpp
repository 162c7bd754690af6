// Writes and reads MessagePack. The writer picks the smallest encoding; the reader takes any, and trusts none.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <loomwork/codec/codec_error.hpp>
#include <loomwork/support/config.hpp>
#include <loomwork/support/pool.hpp>
#include <string_view>
#include <utility>

namespace loomwork::detail {

/// Of arrays and maps inside one another. Codecs recurse, so this is what bounds their use of the stack.
inline constexpr unsigned max_nesting = 1000;

[[noreturn, gnu::cold]] void refuse_nesting();

/// Counts the levels for a codec that recurses. After a throw the count is stale.
class Nesting {
 public:
  LOOMWORK_HOT void enter() {
    if (++depth_ > max_nesting) [[unlikely]]
      refuse_nesting();
  }
  LOOMWORK_HOT void leave() noexcept { --depth_; }

 private:
  unsigned depth_ = 0;
};

/// Converts to big-endian order, and back.
template <class Word>
LOOMWORK_HOT Word big_endian(Word word) noexcept {
  if constexpr (std::endian::native == std::endian::big || sizeof word == 1) {
    return word;
  } else if constexpr (sizeof word == 2) {
    return __builtin_bswap16(word);
  } else if constexpr (sizeof word == 4) {
    return __builtin_bswap32(word);
  } else {
    return __builtin_bswap64(word);
  }
}

/// A view passed to a writer must not point into that writer.
class Writer : public Nesting {
 public:
  Writer() = default;
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  Writer(Writer&& other) noexcept { swap(other); }
  Writer& operator=(Writer&& other) noexcept {
    Writer taken{std::move(other)};
    swap(taken);
    return *this;
  }
  ~Writer() {
    if (begin_ != nullptr) Pool::free(begin_, capacity_);
  }

  LOOMWORK_HOT void nil() { put(0xc0); }
  LOOMWORK_HOT void boolean(bool value) { put(value ? 0xc3 : 0xc2); }

  LOOMWORK_HOT void natural(std::uint64_t value) { value < 0x80 ? put(value) : long_natural(value); }
  LOOMWORK_HOT void integer(std::int64_t value) {
    value >= 0 ? natural(static_cast<std::uint64_t>(value)) : negative(value);
  }

  void real(float value) { put(0xca, std::bit_cast<std::uint32_t>(value)); }
  /// In four bytes if that loses nothing.
  void real(double value) {
    constexpr auto largest = static_cast<double>(std::numeric_limits<float>::max());
    const auto bits = std::bit_cast<std::uint64_t>(value);
    constexpr std::uint64_t beyond_float = (std::uint64_t{1} << 29) - 1;
    if ((bits & beyond_float) == 0 && value >= -largest && value <= largest &&
        std::bit_cast<std::uint64_t>(static_cast<double>(static_cast<float>(value))) == bits) {
      real(static_cast<float>(value));
    } else {
      put(0xcb, bits);
    }
  }

  void text(std::string_view value) {
    if (value.size() >= 32) {
      long_text(value);
      return;
    }
    char* const at = claim(1 + value.size());
    *at = static_cast<char>(0xa0 | value.size());
    copy_short(at + 1, value.data(), value.size());
  }
  void binary(std::string_view bytes);
  void extension(std::int8_t type, std::string_view bytes);

  /// To be followed by `count` values.
  LOOMWORK_HOT void array(std::size_t count) { count < 16 ? put(0x90 | count) : long_header(0xdc, count); }
  /// To be followed by `count` keys, each with its value.
  LOOMWORK_HOT void map(std::size_t count) { count < 16 ? put(0x80 | count) : long_header(0xde, count); }

  /// Appends bytes that are already MessagePack.
  LOOMWORK_HOT void raw(std::string_view bytes) {
    if (!bytes.empty()) std::memcpy(claim(bytes.size()), bytes.data(), bytes.size());
  }

  /// A guess at how much is about to be written, which spares a large value a series of ever larger buffers.
  void expect(std::size_t bytes);

  [[nodiscard]] std::size_t size() const noexcept { return static_cast<std::size_t>(next_ - begin_); }
  [[nodiscard]] bool empty() const noexcept { return next_ == begin_; }
  /// Valid until the next write.
  [[nodiscard]] std::string_view view() const noexcept { return {begin_, size()}; }

  /// Keeps the first `bytes`, at most size(), and forgets the nesting: the way to go on after a throw.
  void truncate(std::size_t bytes) noexcept {
    next_ = begin_ + bytes;
    static_cast<Nesting&>(*this) = {};
  }
  void clear() noexcept { truncate(0); }

  /// From now on, a write that would take size() past `total_bytes` throws before it allocates.
  void limit_to(std::size_t total_bytes) noexcept {
    limit_ = total_bytes;
    const std::size_t usable = limit_ < capacity_ ? limit_ : capacity_;
    end_ = usable < size() ? next_ : begin_ + usable;
  }

 private:
  static constexpr std::size_t first_capacity = 128;

  LOOMWORK_HOT char* claim(std::size_t bytes) {
    if (static_cast<std::size_t>(end_ - next_) < bytes) [[unlikely]]
      grow(bytes);
    char* const at = next_;
    next_ = at + bytes;
    return at;
  }
  LOOMWORK_HOT void put(std::uint64_t tag) { *claim(1) = static_cast<char>(tag); }
  template <class Word>
  LOOMWORK_HOT void put(unsigned tag, Word word) {
    char* const at = claim(1 + sizeof word);
    *at = static_cast<char>(tag);
    word = big_endian(word);
    std::memcpy(at + 1, &word, sizeof word);
  }

  /// Fewer than 32 bytes, as two moves that may overlap: a call to memcpy would cost more than the copy.
  LOOMWORK_HOT static void copy_short(char* to, const char* from, std::size_t size) noexcept {
    if (size >= 16) {
      copy_ends<16>(to, from, size);
    } else if (size >= 8) {
      copy_ends<8>(to, from, size);
    } else if (size >= 4) {
      copy_ends<4>(to, from, size);
    } else if (size > 0) {
      to[size / 2] = from[size / 2];
      copy_ends<1>(to, from, size);
    }
  }
  template <std::size_t Width>
  LOOMWORK_HOT static void copy_ends(char* to, const char* from, std::size_t size) noexcept {
    std::memcpy(to, from, Width);
    std::memcpy(to + size - Width, from + size - Width, Width);
  }

  void swap(Writer& other) noexcept {
    std::swap<Nesting>(*this, other);
    std::swap(begin_, other.begin_);
    std::swap(next_, other.next_);
    std::swap(end_, other.end_);
    std::swap(capacity_, other.capacity_);
    std::swap(limit_, other.limit_);
  }

  void long_natural(std::uint64_t value) {
    if (value <= 0xff) {
      put(0xcc, static_cast<std::uint8_t>(value));
    } else if (value <= 0xffff) {
      put(0xcd, static_cast<std::uint16_t>(value));
    } else if (value <= 0xffff'ffff) {
      put(0xce, static_cast<std::uint32_t>(value));
    } else {
      put(0xcf, value);
    }
  }
  void negative(std::int64_t value);
  void long_text(std::string_view value);
  /// `tag` is that of the 16-bit form; the 32-bit one always follows it.
  void long_header(unsigned tag, std::size_t count);
  void grow(std::size_t more);

  char* begin_ = nullptr;
  char* next_ = nullptr;
  char* end_ = nullptr;  // Of the buffer, or the limit if that comes first.
  std::size_t capacity_ = 0;
  std::size_t limit_ = std::numeric_limits<std::size_t>::max();
};

/// The views it returns point into the bytes it was given. Every read throws CodecError rather than pass their end.
class Reader : public Nesting {
 public:
  enum class Kind : std::uint8_t { nil, boolean, integer, real, text, binary, array, map, extension };
  /// Bytes transcoded from JSON have text in place of what JSON lacks.
  enum class Source : std::uint8_t { msgpack, json };
  struct Extension {
    std::int8_t type;
    std::string_view bytes;
  };

  explicit Reader(std::string_view bytes, Source source = Source::msgpack) noexcept
      : source_(source), next_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  [[nodiscard]] Kind peek() const;
  /// Whether the next value is an integer below zero.
  [[nodiscard]] bool peek_negative() const noexcept;

  /// Consumes the next value only if it is nil.
  LOOMWORK_HOT bool take_nil() noexcept {
    if (tag() != 0xc0) return false;
    ++next_;
    return true;
  }
  /// Consumes `bytes`, which is not empty, only if they come next.
  LOOMWORK_HOT bool take_raw(std::string_view bytes) noexcept {
    if (left() < bytes.size() || std::memcmp(next_, bytes.data(), bytes.size()) != 0) return false;
    next_ += bytes.size();
    return true;
  }

  bool boolean() {
    const unsigned first = tag();
    if ((first | 1) != 0xc3) mismatch("a boolean");
    ++next_;
    return first == 0xc3;
  }
  /// Both also take a real that is exactly a whole number.
  std::int64_t integer() { return tag() < 0x80 ? *next_++ : long_integer(); }
  std::uint64_t natural() { return tag() < 0x80 ? static_cast<std::uint8_t>(*next_++) : long_natural(); }
  /// Also takes an integer.
  double real();

  std::string_view text() { return take((tag() & 0xe0) == 0xa0 ? low_bits(0x1f) : long_text_size()); }
  std::string_view binary();
  Extension extension();

  /// Both return a count that the remaining bytes could hold.
  std::size_t array() { return plausible((tag() & 0xf0) == 0x90 ? low_bits(0x0f) : long_count(0xdc, "an array"), 1); }
  std::size_t map() { return plausible((tag() & 0xf0) == 0x80 ? low_bits(0x0f) : long_count(0xde, "a map"), 2); }

  /// Passes one whole value, however deep, and returns its bytes.
  std::string_view skip();

  [[nodiscard]] bool at_end() const noexcept { return next_ == end_; }
  [[nodiscard]] std::string_view rest() const noexcept { return {next_, left()}; }
  [[nodiscard]] bool is_from_json() const noexcept { return source_ == Source::json; }

  /// Throws that the next value is not `expected`.
  [[noreturn, gnu::cold]] void mismatch(std::string_view expected) const;

 private:
  static constexpr unsigned unused_tag = 0xc1;

  [[nodiscard]] LOOMWORK_HOT std::size_t left() const noexcept { return static_cast<std::size_t>(end_ - next_); }
  /// At the end it is the tag that no value has, which sends every read down its slow path.
  [[nodiscard]] LOOMWORK_HOT unsigned tag() const noexcept {
    return at_end() ? unused_tag : static_cast<std::uint8_t>(*next_);
  }
  LOOMWORK_HOT std::size_t low_bits(unsigned mask) noexcept { return static_cast<std::uint8_t>(*next_++) & mask; }
  LOOMWORK_HOT std::string_view take(std::size_t bytes) {
    if (left() < bytes) refuse_end();
    return {std::exchange(next_, next_ + bytes), bytes};
  }
  [[nodiscard]] LOOMWORK_HOT std::size_t plausible(std::size_t count, std::size_t bytes_each) const {
    if (count > left() / bytes_each) refuse_end();
    return count;
  }
  /// Consumes a tag and the word after it.
  template <class Word>
  LOOMWORK_HOT Word tagged() {
    Word word = 0;
    std::memcpy(&word, take(1 + sizeof word).data() + 1, sizeof word);
    return big_endian(word);
  }

  std::int64_t long_integer();
  std::uint64_t long_natural();
  double exact_real();  // Requires that one comes next.
  double whole_real(double lowest, double beyond);
  std::size_t long_text_size();
  std::size_t long_count(unsigned tag_of_16, const char* expected);
  [[noreturn, gnu::cold]] static void refuse_end();

  Source source_;
  const char* next_;
  const char* end_;
};

}  // namespace loomwork::detail
