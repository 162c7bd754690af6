// How a store is given to an engine. Making one is what links the journal, so a program with no store has none.
#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <utility>

namespace loomwork {

class Store;

namespace detail {

class Durability;
class Runtime;

using OpenDurability = std::unique_ptr<Durability>(Runtime& runtime, Store& store);
/// Defined by way of <loomwork/store.hpp>, which each store's own header includes.
OpenDurability open_durability;

class StoreRef {
 public:
  StoreRef() = default;
  StoreRef(std::nullptr_t) noexcept {}
  template <class S>
    requires std::convertible_to<S*, Store*>
  StoreRef(std::shared_ptr<S> store) : store_(std::move(store)), open_(&open_durability) {}
  template <class S>
    requires std::convertible_to<S*, Store*>
  StoreRef(std::unique_ptr<S> store) : StoreRef(std::shared_ptr<S>{std::move(store)}) {}

  explicit operator bool() const noexcept { return store_ != nullptr; }
  [[nodiscard]] OpenDurability* opener() const noexcept { return open_; }
  [[nodiscard]] Store& operator*() const noexcept { return *store_; }

 private:
  std::shared_ptr<Store> store_;
  OpenDurability* open_ = nullptr;
};

}  // namespace detail
}  // namespace loomwork
