// The stored forms of tuples, arrays and containers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <functional>
#include <iterator>
#include <loomwork/codec/form.hpp>
#include <loomwork/codec/notation.hpp>
#include <string>
#include <type_traits>
#include <utility>

// NOLINTBEGIN(misc-no-recursion): a type may contain itself, and Nesting limits the depth
namespace loomwork::detail {

inline void enter_array_of(Reader& in, std::size_t count) {
  if (const std::size_t found = in.array(); found != count) refuse_count(count, found, "elements");
  in.enter();
}

template <class Item, class Range>
void write_items(Writer& out, const Range& range, std::size_t count) {
  constexpr std::size_t large = 4096;
  if (count * sizeof(Item) >= large) out.expect(count * sizeof(Item));
  out.enter();
  out.array(count);
  for (const auto& item : range) detail::encode<Item>(out, item);
  out.leave();
}

/// Builds a T from the next values, one of each of `Parts`. Braces are what makes them be read in order.
template <class T, class... Parts, std::size_t... Index>
T read_parts(Reader& in, TypeList<Parts...> /*parts*/, std::index_sequence<Index...> /*indices*/) {
  enter_array_of(in, sizeof...(Parts));
  T value{detail::decode_at<Parts>(in, Index)...};
  in.leave();
  return value;
}

template <class T>
struct Form<T, StoredShape::tuple> {
  static constexpr std::size_t count = boost::mp11::mp_size<Arguments<T>>::value;

  template <class Open>
  static constexpr bool is_sound() {
    return can_store_all<Open>(Arguments<T>{}) && std::is_move_constructible_v<T>;
  }
  static void write(Writer& out, const T& value) {
    out.enter();
    out.array(count);
    write_each(out, value, std::make_index_sequence<count>{});
    out.leave();
  }
  static T read(Reader& in) { return detail::read_parts<T>(in, Arguments<T>{}, std::make_index_sequence<count>{}); }

 private:
  template <std::size_t... Index>
  static void write_each([[maybe_unused]] Writer& out, [[maybe_unused]] const T& value,
                         std::index_sequence<Index...> /*indices*/) {
    (detail::encode(out, get<Index>(value)), ...);
  }
};

template <class T, class Item, std::size_t Count>
struct ArrayForm {
  template <class Open>
  static constexpr bool is_sound() {
    if constexpr (std::is_const_v<Item> || !has_sound_form<std::remove_const_t<Item>, Open>()) {
      return false;
    } else {
      return std::is_array_v<T> || !std::is_array_v<Item> || is_filled_in_place();
    }
  }

  static void write(Writer& out, const T& value) {
    if constexpr (is_byte<Item>) {
      out.binary(as_chars(std::data(value), Count));
    } else {
      detail::write_items<Item>(out, value, Count);
    }
  }

  static auto read(Reader& in) {
    if constexpr (is_filled_in_place()) {
      T value = T();
      read_into(in, value);
      return value;
    } else {
      return detail::read_parts<T>(in, boost::mp11::mp_repeat_c<TypeList<Item>, Count>{},
                                   std::make_index_sequence<Count>{});
    }
  }

  static void read_into(Reader& in, T& value) {
    if constexpr (is_byte<Item>) {
      std::string scratch;
      const std::string_view bytes = read_bytes(in, scratch);
      if (bytes.size() != Count) refuse_count(Count, bytes.size(), "bytes");
      // NOLINTNEXTLINE(*-stringview-data-usage): its size is checked
      if constexpr (Count > 0) std::memcpy(std::data(value), bytes.data(), Count);
    } else {
      enter_array_of(in, Count);
      std::size_t index = 0;
      try {
        for (Item& item : value) {
          detail::decode_into(in, item);
          ++index;
        }
      } catch (const CodecError& error) {
        rethrow_in(error, index);
      }
      in.leave();
    }
  }

 private:
  static constexpr bool is_filled_in_place() { return std::is_default_constructible_v<T> && can_decode_into<Item>(); }
};

template <class T>
struct Form<T, StoredShape::array> : ArrayForm<T, FirstArgument<T>, ArgumentsOf<T>::size> {};
template <class Item, std::size_t Count>
struct Form<Item[Count], StoredShape::array> : ArrayForm<Item[Count], Item, Count> {};  // NOLINT(*-c-arrays)

template <class Policy>
inline constexpr bool is_stateless = std::is_empty_v<Policy> && std::is_default_constructible_v<Policy>;
// These claim to take any type, and fail only once they are called.
template <class Key>
inline constexpr bool is_stateless<std::less<Key>> = std::is_void_v<Key> || std::is_invocable_v<std::less<>, Key, Key>;
template <class Key>
inline constexpr bool is_stateless<std::equal_to<Key>> =
    std::is_void_v<Key> || std::is_invocable_v<std::equal_to<>, Key, Key>;

/// Whether a new T, given the same `Parts`, is the same container.
template <class T, class Open, class... Parts>
constexpr bool is_sound_container() {
  // NOLINTNEXTLINE(bugprone-branch-clone): the next test compiles only if this one passes
  if constexpr (!(can_store<Parts, Open>() && ...) || !std::is_default_constructible_v<typename T::allocator_type>) {
    return false;
  } else if constexpr (!full_type_name<T>().starts_with("std::") && !(std::is_move_assignable_v<Parts> && ...)) {
    return false;  // Most of Boost's shift their elements about.
  } else if constexpr (requires { typename T::key_compare; }) {
    return is_stateless<typename T::key_compare>;
  } else if constexpr (requires { typename T::hasher; }) {
    return is_stateless<typename T::hasher> && is_stateless<typename T::key_equal>;
  } else {
    return true;
  }
}

template <class T>
void prepare_for(T& container, std::size_t count) {
  if (count > container.max_size()) refuse_count(container.max_size(), count, "elements at most");
  if constexpr (requires { container.reserve(count); }) {
    // One byte may claim to be a large element, so a count earns only this much memory in advance.
    constexpr std::size_t most = (std::size_t{256} * 1024) / sizeof(typename T::value_type);
    container.reserve(count < most ? count : most);
  }
}

template <class T>
struct Form<T, StoredShape::sequence> {
  using Item = typename T::value_type;
  static constexpr bool is_singly_linked = requires(T& list) { list.before_begin(); };

  template <class Open>
  static constexpr bool is_sound() {
    return is_sound_container<T, Open, Item>();
  }
  static void write(Writer& out, const T& value) {
    if constexpr (is_singly_linked) {
      detail::write_items<Item>(out, value, static_cast<std::size_t>(std::distance(value.begin(), value.end())));
    } else {
      detail::write_items<Item>(out, value, value.size());
    }
  }
  static T read(Reader& in) {
    const std::size_t count = in.array();
    in.enter();
    T value;
    detail::prepare_for(value, count);
    if constexpr (is_singly_linked) {
      for (std::size_t i = 0; i < count; ++i) value.push_front(detail::decode_at<Item>(in, i));
      value.reverse();
    } else {
      for (std::size_t i = 0; i < count; ++i) value.push_back(detail::decode_at<Item>(in, i));
    }
    in.leave();
    return value;
  }
};

/// Inserts at the end, which is quick for sorted input and keeps equal keys in their order.
template <class T, class Step, class... Parts>
void append_entry(T& container, Step step, Parts&&... parts) {
  const std::size_t before = container.size();
  container.emplace_hint(container.end(), std::forward<Parts>(parts)...);
  if (container.size() == before) rethrow_in(CodecError{"the key occurs twice"}, step);
}

template <class T>
struct Form<T, StoredShape::set> {
  using Item = typename T::value_type;

  template <class Open>
  static constexpr bool is_sound() {
    return is_sound_container<T, Open, Item>();
  }
  static void write(Writer& out, const T& value) { detail::write_items<Item>(out, value, value.size()); }
  static T read(Reader& in) {
    const std::size_t count = in.array();
    in.enter();
    T value;
    detail::prepare_for(value, count);
    for (std::size_t i = 0; i < count; ++i) detail::append_entry(value, i, detail::decode_at<Item>(in, i));
    in.leave();
    return value;
  }
};

template <class T>
struct Form<T, StoredShape::map> {
  using Key = std::remove_const_t<typename T::key_type>;
  using Mapped = std::remove_const_t<typename T::mapped_type>;
  static constexpr bool is_by_name =
      innate_shape<Key>() == StoredShape::text && !unqualified(full_type_name<T>()).ends_with("multimap");

  template <class Open>
  static constexpr bool is_sound() {
    return is_sound_container<T, Open, Key, Mapped>();
  }
  static void write(Writer& out, const T& value) {
    out.enter();
    is_by_name ? out.map(value.size()) : out.array(value.size());
    for (const auto& entry : value) {
      if constexpr (is_by_name) {
        Form<Key, StoredShape::text>::write(out, entry.first);
        detail::encode(out, entry.second);
      } else {
        out.enter();
        out.array(2);
        detail::encode(out, entry.first);
        detail::encode(out, entry.second);
        out.leave();
      }
    }
    out.leave();
  }
  static T read(Reader& in) {
    const std::size_t count = is_by_name ? in.map() : in.array();
    in.enter();
    T value;
    detail::prepare_for(value, count);
    for (std::size_t i = 0; i < count; ++i) {
      if constexpr (is_by_name) {
        const std::string_view name = in.text();
        detail::append_entry(value, name, Key(name.begin(), name.end()), detail::decode_at<Mapped>(in, name));
      } else {
        auto entry = detail::decode_at<std::pair<Key, Mapped>>(in, i);
        detail::append_entry(value, i, std::move(entry.first), std::move(entry.second));
      }
    }
    in.leave();
    return value;
  }
};

/// A stack or a queue is stored as the container inside it.
template <class T>
struct Form<T, StoredShape::adaptor> {
  using Inner = typename T::container_type;
  static constexpr bool is_heap = requires { typename T::value_compare; };

  template <class Open>
  static constexpr bool is_sound() {
    if constexpr (!can_store<Inner, Open>()) {
      return false;
    } else if constexpr (is_heap) {
      return is_stateless<typename T::value_compare> && std::is_move_assignable_v<typename T::value_type> &&
             std::is_default_constructible_v<T> && can_decode_into<Inner>();
    } else {
      return true;
    }
  }
  static void write(Writer& out, const T& value) { detail::encode(out, value.*Opened::inner()); }
  static T read(Reader& in) {
    if constexpr (is_heap) {
      // Making a heap of what is one already could change the order in which equal elements leave.
      T value;
      Inner& items = value.*Opened::inner() = detail::decode<Inner>(in);
      const typename T::value_compare compare{};
      if (!std::is_heap(items.begin(), items.end(), compare)) std::make_heap(items.begin(), items.end(), compare);
      return value;
    } else {
      return T(detail::decode<Inner>(in));
    }
  }

 private:
  struct Opened : T {
    static constexpr Inner T::* inner() { return &Opened::c; }
  };
};

}  // namespace loomwork::detail
// NOLINTEND(misc-no-recursion)
