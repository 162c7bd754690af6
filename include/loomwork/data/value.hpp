// A value of any type. A small plain one lies in place; any other is boxed once and shared, never copied.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <loomwork/support/pool.hpp>
#include <loomwork/support/type_name.hpp>
#include <memory>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>

namespace loomwork::detail {

class Reader;
class Value;
class Writer;

/// A C++ type, and what a store does with it.
struct Type {
  const std::type_info* info;
  std::string_view name;
  void (*encode)(Writer&, const Value&) = nullptr;  // These two are null if it has no codec, or is transient.
  Value (*decode)(Reader&, const Type&) = nullptr;
  bool is_transient = false;

  [[nodiscard]] constexpr bool suits_a_store() const noexcept { return encode != nullptr || is_transient; }
  // One C++ type may have several: in shared libraries, and with and without a codec.
  friend bool operator==(const Type& a, const Type& b) noexcept { return &a == &b || *a.info == *b.info; }
};

template <class T>
inline constexpr Type type_of{&typeid(T), full_type_name<T>()};

class Value {
 public:
  Value() = default;

  /// Here and below, `type` is a Type of T.
  template <class T, class... Args>
  [[nodiscard]] LOOMWORK_HOT static Value make(const Type& type, Args&&... args) {
    Value value;
    if constexpr (in_place<T>) {
      // By way of a whole word: a wide load just after a narrow store would stall.
      const T object(std::forward<Args>(args)...);
      std::uintptr_t word = 0;
      std::memcpy(&word, static_cast<const void*>(std::addressof(object)), sizeof(std::array<T, 1>));
      value.set_word(word);
    } else {
      value.set_word(std::bit_cast<std::uintptr_t>(static_cast<Box*>(new BoxOf<T>(std::forward<Args>(args)...))));
    }
    value.tag_ = tag_of<T>(type);
    return value;
  }

  LOOMWORK_HOT Value(const Value& other) noexcept : tag_(other.tag_) {
    set_word(other.word());
    if (is_boxed()) box()->references.fetch_add(1, std::memory_order_relaxed);
  }
  LOOMWORK_HOT Value(Value&& other) noexcept : tag_(std::exchange(other.tag_, 0)) { set_word(other.word()); }
  Value& operator=(const Value& other) noexcept { return *this = Value{other}; }
  LOOMWORK_HOT Value& operator=(Value&& other) noexcept {
    const Value old{std::move(*this)};
    tag_ = std::exchange(other.tag_, 0);
    set_word(other.word());
    return *this;
  }
  LOOMWORK_HOT ~Value() {
    if (is_boxed()) release(box());
  }

  [[nodiscard]] bool empty() const noexcept { return tag_ == 0; }
  /// Requires a value that is not empty.
  [[nodiscard]] const Type& type() const noexcept { return *std::bit_cast<const Type*>(tag_ & ~boxed_bit); }

  template <class T>
  [[nodiscard]] LOOMWORK_HOT bool holds(const Type& type) const noexcept {
    return tag_ == tag_of<T>(type) || holds_slowly(type);
  }
  /// Whether one is a copy of the other. Neither has then changed since.
  [[nodiscard]] bool is_identical(const Value& other) const noexcept {
    return tag_ == other.tag_ && (empty() || word() == other.word());
  }
  /// What its copies share; null for one that lies in place.
  [[nodiscard]] const void* identity() const noexcept { return is_boxed() ? box() : nullptr; }
  [[nodiscard]] bool has_copies() const noexcept {
    return is_boxed() && box()->references.load(std::memory_order_relaxed) > 1;
  }

  /// Requires holds<T>().
  template <class T>
  [[nodiscard]] LOOMWORK_HOT const T& as() const noexcept {
    if constexpr (in_place<T>) {
      return *std::launder(static_cast<const T*>(static_cast<const void*>(bytes_.data())));
    } else {
      return static_cast<const BoxOf<T>*>(box())->object;
    }
  }

  /// Requires holds<T>(). Copies the object first if another Value shares it.
  template <class T>
  [[nodiscard]] T& edit() {
    if constexpr (in_place<T>) {
      return *std::launder(static_cast<T*>(static_cast<void*>(bytes_.data())));
    } else {
      // Acquire: pairs with release(), so that the other holders have finished reading.
      if (box()->references.load(std::memory_order_acquire) != 1) *this = make<T>(type(), as<T>());
      return static_cast<BoxOf<T>*>(box())->object;
    }
  }

 private:
  using Bytes = std::array<std::byte, sizeof(void*)>;
  struct Box : Pooled, Pinned {
    virtual ~Box() = default;
    std::atomic<std::size_t> references{1};
  };
  template <class T>
  struct BoxOf final : Box {
    template <class... Args>
    explicit BoxOf(Args&&... args) : object(std::forward<Args>(args)...) {}
    T object;
  };

  static constexpr std::uintptr_t boxed_bit = 1;
  template <class T>
  static constexpr bool in_place = sizeof(std::array<T, 1>) <= sizeof(Bytes) && std::is_trivially_copyable_v<T>;
  template <class T>
  LOOMWORK_HOT static std::uintptr_t tag_of(const Type& type) noexcept {
    return std::bit_cast<std::uintptr_t>(&type) + (in_place<T> ? 0 : boxed_bit);
  }

  [[nodiscard]] bool is_boxed() const noexcept { return (tag_ & boxed_bit) != 0; }
  [[nodiscard]] Box* box() const noexcept { return std::bit_cast<Box*>(word()); }
  [[nodiscard]] LOOMWORK_HOT std::uintptr_t word() const noexcept {
    std::uintptr_t word = 0;
    std::memcpy(&word, bytes_.data(), sizeof word);
    return word;
  }
  LOOMWORK_HOT void set_word(std::uintptr_t word) noexcept { std::memcpy(bytes_.data(), &word, sizeof word); }
  [[nodiscard]] LOOMWORK_COLD bool holds_slowly(const Type& wanted) const noexcept {
    return !empty() && type() == wanted;
  }
  [[gnu::noinline]] static void release(Box* box) noexcept {
    if (box->references.fetch_sub(1, std::memory_order_acq_rel) == 1) delete box;
  }

  std::uintptr_t tag_ = 0;  // The address of the Type, plus boxed_bit.
  alignas(void*) Bytes bytes_{};
};

}  // namespace loomwork::detail
