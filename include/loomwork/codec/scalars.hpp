// The stored forms of values that have no parts.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstring>
#include <limits>
#include <loomwork/codec/form.hpp>
#include <loomwork/codec/notation.hpp>
#include <string>
#include <type_traits>

namespace loomwork::detail {

template <class T>
struct Form<T, StoredShape::boolean> : AlwaysSound {
  static void write(Writer& out, T value) { out.boolean(value); }
  static T read(Reader& in) { return in.boolean(); }
};

template <class T>
struct Form<T, StoredShape::integer> : AlwaysSound {
  using Wide = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
  static constexpr Wide lowest = std::numeric_limits<T>::min();  // NOLINT(*-signed-char-misuse): a number here
  static constexpr Wide highest = std::numeric_limits<T>::max();

  LOOMWORK_HOT static void write(Writer& out, T value) {
    if constexpr (std::is_signed_v<T>) {
      out.integer(value);
    } else {
      out.natural(value);
    }
  }
  static T read(Reader& in) {
    if constexpr (std::is_signed_v<T>) {
      return narrow(in.integer());
    } else {
      return narrow(in.natural());
    }
  }
  static T narrow(Wide value) {
    if constexpr (std::is_signed_v<T>) {
      if (value < lowest || value > highest) refuse_range(value, lowest, highest);
    } else {
      if (value > highest) refuse_range(value, highest);
    }
    return static_cast<T>(value);
  }
};

template <class T>
struct Form<T, StoredShape::real> : AlwaysSound {
  static void write(Writer& out, T value) { out.real(value); }
  static T read(Reader& in) {
    if constexpr (std::is_same_v<T, float>) {
      return read_float(in);
    } else {
      return in.real();
    }
  }
};

template <class T>
struct Form<T, StoredShape::text> : AlwaysSound {
  static void write(Writer& out, const T& value) { out.text(as_chars(value.data(), value.size())); }
  static T read(Reader& in) {
    const std::string_view text = in.text();
    if constexpr (std::is_same_v<typename T::value_type, char>) {
      return T(text.data(), text.size());
    } else {
      return T(text.begin(), text.end());
    }
  }
};

template <class T>
struct Form<T, StoredShape::bytes> {
  template <class Open>
  static constexpr bool is_sound() {
    return std::is_default_constructible_v<typename T::allocator_type>;
  }
  static void write(Writer& out, const T& value) { out.binary(as_chars(value.data(), value.size())); }
  static T read(Reader& in) {
    std::string scratch;
    const std::string_view bytes = read_bytes(in, scratch);
    const auto* const first = static_cast<const typename T::value_type*>(static_cast<const void*>(bytes.data()));
    return T(first, first + bytes.size());
  }
};

template <class T>
struct Form<T, StoredShape::duration> {
  using Rep = typename T::rep;
  static constexpr Period period{T::period::num, T::period::den};

  template <class Open>
  static constexpr bool is_sound() {
    return innate_shape<Rep>() == StoredShape::integer || innate_shape<Rep>() == StoredShape::real;
  }
  static void write(Writer& out, const T& value) {
    out.enter();
    out.map(1);
    write_unit(out, period);
    detail::encode(out, value.count());
    out.leave();
  }
  static T read(Reader& in) {
    Writer scratch;
    Reader ticks{read_ticks(in, period, std::is_integral_v<Rep>, scratch)};
    return T{detail::decode<Rep>(ticks)};
  }
};

template <class T>
struct Form<T, StoredShape::time_point> {
  using Rep = typename T::rep;
  static constexpr Period period{T::period::num, T::period::den};

  /// Other clocks start anew with the machine, or count leap seconds.
  template <class Open>
  static constexpr bool is_sound() {
    return std::is_same_v<typename T::clock, std::chrono::system_clock> &&
           innate_shape<Rep>() == StoredShape::integer && std::is_signed_v<Rep> &&
           (period.den == 1 || (period.num == 1 && std::nano::den % period.den == 0));
  }
  static void write(Writer& out, const T& value) { write_time(out, value.time_since_epoch().count(), period); }
  static T read(Reader& in) { return T{typename T::duration{Form<Rep>::narrow(read_time(in, period))}}; }
};

template <class T>
struct Form<T, StoredShape::date> : AlwaysSound {
  static void write(Writer& out, const T& value) { write_date(out, value); }
  static T read(Reader& in) { return read_date(in); }
};

template <class T>
struct Form<T, StoredShape::uuid> : AlwaysSound {
  static void write(Writer& out, const T& value) { write_uuid(out, value.begin()); }
  static T read(Reader& in) {
    T value{};
    read_uuid(in, value.begin());
    return value;
  }
};

template <class T>
struct Form<T, StoredShape::decimal> : AlwaysSound {
  static void write(Writer& out, const T& value) { out.text(value.str()); }
  static T read(Reader& in) {
    try {
      return T(read_decimal(in).c_str());
    } catch (const std::exception& error) {
      rethrow_as_codec_error(error);
    }
  }
};

template <class T>
struct Form<T, StoredShape::monostate> : AlwaysSound {
  static void write(Writer& out, const T& /*value*/) { out.nil(); }
  static T read(Reader& in) {
    if (!in.take_nil()) in.mismatch("nil");
    return {};
  }
};

}  // namespace loomwork::detail
