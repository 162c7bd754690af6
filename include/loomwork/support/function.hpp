// Two erased callables that std::function cannot be: one is move-only and small, the other shared and const.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <loomwork/support/pool.hpp>
#include <memory>
#include <type_traits>
#include <utility>

namespace loomwork::detail {

template <class Signature>
class Callback;

/// A move-only callable. Up to three pointers' worth of plain captures need no allocation.
template <class R, class... Args>
class Callback<R(Args...)> {
 public:
  Callback() = default;
  Callback(std::nullptr_t) noexcept {}

  template <class F, class Target = std::decay_t<F>>
    requires(!std::same_as<Target, Callback> && std::is_invocable_r_v<R, Target&, Args...>)
  Callback(F&& target) {
    if constexpr (std::is_constructible_v<bool, Target&> && !std::is_empty_v<Target> &&
                  !std::is_function_v<std::remove_reference_t<F>>) {
      if (!static_cast<bool>(target)) return;
    }
    if constexpr (fits<Target>) {
      ::new (storage_.data()) Target(std::forward<F>(target));
    } else {
      ::new (storage_.data()) Boxed<Target>*(new Boxed<Target>{{}, std::forward<F>(target)});
    }
    operations_ = &operations_for<Target>;
  }

  Callback(Callback&& other) noexcept
      : operations_(std::exchange(other.operations_, nullptr)), storage_(other.storage_) {}
  Callback& operator=(Callback&& other) noexcept {
    std::swap(operations_, other.operations_);
    std::swap(storage_, other.storage_);
    return *this;
  }
  Callback(const Callback&) = delete;
  Callback& operator=(const Callback&) = delete;
  ~Callback() {
    if (operations_ != nullptr && operations_->destroy != nullptr) operations_->destroy(storage_.data());
  }

  explicit operator bool() const noexcept { return operations_ != nullptr; }
  R operator()(Args... args) { return operations_->call(storage_.data(), std::forward<Args>(args)...); }

 private:
  using Storage = std::array<std::byte, 3 * sizeof(void*)>;
  struct Operations {
    R (*call)(void*, Args&&...);
    void (*destroy)(void*);
  };
  template <class F>
  struct Boxed : Pooled {
    F target;
  };

  template <class F>
  static constexpr bool fits = sizeof(F) <= sizeof(Storage) && alignof(F) <= alignof(void*) &&
                               std::is_trivially_copy_constructible_v<F> && std::is_trivially_destructible_v<F>;

  template <class F>
  static R call(void* storage, Args&&... args) {
    if constexpr (fits<F>) {
      return static_cast<R>((*static_cast<F*>(storage))(std::forward<Args>(args)...));
    } else {
      return static_cast<R>((*static_cast<Boxed<F>**>(storage))->target(std::forward<Args>(args)...));
    }
  }
  template <class F>
  static void destroy(void* storage) {
    delete *static_cast<Boxed<F>**>(storage);
  }
  template <class F>
  static constexpr Operations operations_for{&call<F>, fits<F> ? nullptr : &destroy<F>};

  const Operations* operations_ = nullptr;
  alignas(void*) Storage storage_{};
};

/// One object that copies share and call as const, from any thread. A stateless one takes no memory.
template <class R, class Arg>
struct SharedFunction {
  using Call = R (*)(const void*, Arg);

  Call call = nullptr;
  std::shared_ptr<const void> object;

  explicit operator bool() const noexcept { return call != nullptr; }
  R operator()(Arg arg) const { return call(object.get(), arg); }

  /// Constructs an F; each call is `Caller::call(f, arg)`.
  template <class F, class Caller, class... Args>
  static SharedFunction make(Args&&... args) {
    if constexpr (std::is_empty_v<F> && std::is_trivially_default_constructible_v<F> &&
                  std::is_trivially_copyable_v<F> && (std::same_as<std::decay_t<Args>, F> && ...)) {
      return {[](const void*, Arg arg) -> R { return Caller::call(stateless<F>, arg); }, nullptr};
    } else {
      return {[](const void* f, Arg arg) -> R { return Caller::call(*static_cast<const F*>(f), arg); },
              construct<F>(std::forward<Args>(args)...)};
    }
  }

 private:
  template <class F>
  static constexpr F stateless{};  // Not a temporary, because a coroutine keeps a reference to it.

  template <class F, class... Args>
  static std::shared_ptr<const void> construct(Args&&... args) {
    if constexpr (std::is_constructible_v<F, Args...>) {
      return std::make_shared<F>(std::forward<Args>(args)...);
    } else {
      return std::shared_ptr<F>(new F{std::forward<Args>(args)...});
    }
  }
};

}  // namespace loomwork::detail
