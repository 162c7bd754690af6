// The small things that records are made of, each written and read in one way.
#pragma once

#include <concepts>
#include <loomwork/graph/graph.hpp>
#include <loomwork/journal/layout.hpp>
#include <optional>
#include <string>
#include <type_traits>

namespace loomwork::detail::journal {

/// A number that may be `none`, which then takes one byte. Reading checks it against `limit`.
struct Index {
  std::uint32_t& number;
  std::size_t limit = none;
};

/// Packer and Unpacker take the same arguments, so that one function can describe a record for both.
struct Packer {
  Writer& out;

  LOOMWORK_HOT void operator()(const auto&... fields) const { (put(fields), ...); }

 private:
  LOOMWORK_HOT void put(bool flag) const { out.boolean(flag); }
  LOOMWORK_HOT void put(std::unsigned_integral auto number) const { out.natural(number); }
  LOOMWORK_HOT void put(std::signed_integral auto number) const { out.integer(number); }
  template <class E>
    requires std::is_enum_v<E>
  LOOMWORK_HOT void put(E value) const {
    out.natural(static_cast<std::underlying_type_t<E>>(value));
  }
  LOOMWORK_HOT void put(Index index) const { out.natural(static_cast<std::uint32_t>(index.number + 1)); }
  void put(const std::string& text) const { out.text(text); }
  void put(std::string_view text) const { out.text(text); }
  void put(const Name& name) const { out.text(name.view()); }
  void put(InstanceId id) const { (*this)(id.origin, id.serial); }
  template <class D>
  void put(std::chrono::sys_time<D> time) const {
    out.integer(time.time_since_epoch().count());
  }
  template <class T>
  void put(const std::optional<T>& field) const {
    field ? put(*field) : out.nil();
  }
};

struct Unpacker {
  Reader& in;

  void operator()(auto&&... fields) const { (take(fields), ...); }
  template <class T>
  [[nodiscard]] T next() const {
    T field{};
    take(field);
    return field;
  }
  /// An index that is not `none`.
  [[nodiscard]] std::uint32_t below(std::size_t limit) const {
    std::uint32_t number = 0;
    take(Index{number, limit});
    require(number != none);
    return number;
  }
  static void require(bool is_valid) {
    if (!is_valid) throw StoreDamaged{"it holds a number that is out of range"};
  }

 private:
  void take(bool& flag) const { flag = in.boolean(); }
  template <std::integral T>
  void take(T& number) const {
    const auto wide = [&] {
      if constexpr (std::is_signed_v<T>) {
        return in.integer();
      } else {
        return in.natural();
      }
    }();
    require(std::in_range<T>(wide));
    number = static_cast<T>(wide);
  }
  template <class E>
    requires std::is_enum_v<E>
  void take(E& value) const {
    value = static_cast<E>(next<std::underlying_type_t<E>>());
    if constexpr (boost::describe::has_describe_enumerators<E>::value)
      require(boost::describe::enum_to_string(value, nullptr) != nullptr);
  }
  void take(Index index) const {
    index.number = next<std::uint32_t>() - 1;
    require(index.number == none || index.number < index.limit);
  }
  void take(std::string& text) const { text = in.text(); }
  void take(Name& name) const { name = Name{in.text()}; }
  void take(InstanceId& id) const { (*this)(id.origin, id.serial); }
  template <class D>
  void take(std::chrono::sys_time<D>& time) const {
    time = std::chrono::sys_time<D>{D{in.integer()}};
  }
  template <class T>
  void take(std::optional<T>& field) const {
    field = in.take_nil() ? std::nullopt : std::optional{next<T>()};
  }
};

/// For a Packer, which only reads it.
inline Index index_of(const std::uint32_t& number, std::size_t limit = none) {
  return {const_cast<std::uint32_t&>(number), limit};  // NOLINT(*-const-cast)
}

/// A count, then `each(item)` for each item of a vector.
template <class Items, class Each>
void each_of(const Packer& pack, const Items& items, const Each& each) {
  pack.out.array(items.size());
  for (const auto& item : items) each(item);
}
template <class Items, class Each>
void each_of(const Unpacker& unpack, Items& items, const Each& each) {
  items.clear();
  for (std::size_t left = unpack.in.array(); left > 0; --left) each(items.emplace_back());
}

}  // namespace loomwork::detail::journal
