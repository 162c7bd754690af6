// The name of a variable, signal or step in two words, which is all that comparing or copying one usually touches.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <loomwork/support/config.hpp>
#include <new>
#include <string_view>
#include <type_traits>

namespace loomwork::detail {

/// Up to 15 bytes lie in place. A longer text is borrowed if it is known at compile time, and otherwise shared.
class Name {
 public:
  constexpr Name() noexcept : near_{} {}

  constexpr explicit Name(std::string_view text) : near_{} {
    if (text.size() <= near_size) {
      for (std::size_t i = 0; i < text.size(); ++i) near_.text[i] = text[i];
      near_.tag = static_cast<std::uint8_t>(text.size());
      return;
    }
    std::uint32_t hash = 2166136261U;
    for (const char c : text) hash = (hash ^ static_cast<std::uint8_t>(c)) * 16777619U;
    far_ = Far{std::is_constant_evaluated() ? text.data() : share(text),
               static_cast<std::uint32_t>(text.size()),
               {static_cast<std::uint8_t>(hash >> 8U), static_cast<std::uint8_t>(hash >> 16U),
                static_cast<std::uint8_t>(hash >> 24U)},
               std::is_constant_evaluated() ? borrowed : shared};
  }

  LOOMWORK_HOT Name(const Name& other) noexcept : words_(other.words()) {
    if (other.tag() == shared) [[unlikely]]
      other.count().fetch_add(1, std::memory_order_relaxed);
  }
  LOOMWORK_HOT Name(Name&& other) noexcept : words_(other.words()) { other.words_ = {}; }
  Name& operator=(Name other) noexcept {
    const Words mine = words();
    words_ = other.words();
    other.words_ = mine;
    return *this;
  }
  LOOMWORK_HOT constexpr ~Name() {
    if (!std::is_constant_evaluated() && tag() == shared) [[unlikely]]
      release(far_.text);
  }

  /// Good while this object lives and does not move.
  [[nodiscard]] std::string_view view() const noexcept {
    return is_near() ? std::string_view{near_.text.data(), tag()} : std::string_view{far_.text, far_.size};
  }
  [[nodiscard]] bool empty() const noexcept { return tag() == 0; }

  /// Depends on the text alone.
  [[nodiscard]] std::uint32_t hash() const noexcept {
    constexpr std::uint64_t odd = 0x9E3779B97F4A7C15;
    std::uint64_t mixed = 0;
    if (is_near()) {
      mixed = words()[0] * odd;
      mixed ^= (mixed >> 32U) ^ words()[1];
    } else {
      std::memcpy(&mixed, far_.hash.data(), far_.hash.size());
    }
    mixed *= odd;
    return static_cast<std::uint32_t>(((mixed ^ (mixed >> 32U)) * odd) >> 32U);
  }

  /// Implies equality; and is implied by it, if either is near.
  [[nodiscard]] LOOMWORK_HOT bool is_identical(const Name& other) const noexcept {
    return words()[0] == other.words()[0] && words()[1] == other.words()[1];
  }
  [[nodiscard]] LOOMWORK_HOT bool is_near() const noexcept { return tag() <= near_size; }

  LOOMWORK_HOT friend bool operator==(const Name& a, const Name& b) noexcept {
    return a.is_identical(b) || (!a.is_near() && a.same_far_text(b));
  }

  struct Hash {
    std::size_t operator()(const Name& name) const noexcept { return name.hash(); }
  };

 private:
  using Words = std::array<std::uint64_t, 2>;
  using Count = std::atomic<std::size_t>;
  static constexpr std::size_t near_size = 15;
  static constexpr std::uint8_t borrowed = 0x40;
  static constexpr std::uint8_t shared = 0x80;

  struct Near {
    std::array<char, near_size> text;
    std::uint8_t tag;  // The size.
  };
  struct Far {
    const char* text;
    alignas(8) std::uint32_t size;
    std::array<std::uint8_t, 3> hash;
    std::uint8_t tag;
  };
  static_assert(sizeof(Near) == sizeof(Words) && sizeof(Far) == sizeof(Words));

  [[nodiscard]] LOOMWORK_HOT Words words() const noexcept {
    Words words;
    std::memcpy(words.data(), static_cast<const void*>(this), sizeof words);
    return words;
  }
  [[nodiscard]] LOOMWORK_HOT std::uint8_t tag() const noexcept {
    return static_cast<const std::uint8_t*>(static_cast<const void*>(this))[near_size];
  }
  [[nodiscard, gnu::noinline]] bool same_far_text(const Name& other) const noexcept {
    return !other.is_near() && far_.hash == other.far_.hash && view() == other.view();
  }

  // A shared text follows its reference count in one allocation.
  static Count& count_of(const char* text) noexcept {
    return *(static_cast<Count*>(const_cast<void*>(static_cast<const void*>(text))) - 1);  // NOLINT(*-const-cast)
  }
  [[nodiscard]] Count& count() const noexcept { return count_of(far_.text); }
  static const char* share(std::string_view text) {
    auto* count = ::new (::operator new(sizeof(Count) + text.size())) Count{1};
    return static_cast<const char*>(std::memcpy(static_cast<void*>(count + 1), text.data(), text.size()));
  }
  LOOMWORK_COLD static void release(const char* text) noexcept {
    if (count_of(text).fetch_sub(1, std::memory_order_acq_rel) == 1) ::operator delete(&count_of(text));
  }

  union {
    Near near_;
    Far far_;
    Words words_;
  };
};

}  // namespace loomwork::detail
