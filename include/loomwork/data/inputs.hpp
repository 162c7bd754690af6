// The variables that an instance starts with.
#pragma once

#include <concepts>
#include <loomwork/data/frame.hpp>
#include <loomwork/data/var.hpp>
#include <utility>

namespace loomwork {

/// Written `{order = o, limit = 3}`. The last value given for a name is the one that counts.
class Inputs {
 public:
  Inputs() = default;

  // Variadic, because g++ 12 cannot compile an initializer_list inside a co_await expression.
  template <std::same_as<Binding>... More>
  LOOMWORK_HOT Inputs(Binding first, More... more) : frame_(detail::FrameRef::with_room(1 + sizeof...(more))) {
    add(std::move(first));
    (add(std::move(more)), ...);
  }

  Inputs(const Inputs& other) : frame_(other.frame_ ? detail::FrameRef::copy_of(*other.frame_) : detail::FrameRef{}) {}
  Inputs(Inputs&&) noexcept = default;
  Inputs& operator=(const Inputs& other) { return *this = Inputs{other}; }
  Inputs& operator=(Inputs&&) noexcept = default;
  ~Inputs() = default;

  LOOMWORK_HOT Inputs& add(Binding input) {
    frame_.edit(input.name).value = std::move(input.value);
    return *this;
  }

  /// For the engine.
  [[nodiscard]] LOOMWORK_HOT detail::FrameRef& frame() {
    if (!frame_) frame_ = detail::FrameRef::with_room(0);
    return frame_;
  }

 private:
  detail::FrameRef frame_;
};

}  // namespace loomwork
