// A caller's name for something, which makes asking for it twice harmless.
#pragma once

#include <string>
#include <utility>

namespace loomwork {

/// Not an aggregate: g++ 12 destroys a temporary aggregate twice inside a co_await expression.
class Key {
 public:
  explicit Key(std::string text) : text_(std::move(text)) {}
  [[nodiscard]] const std::string& text() const noexcept { return text_; }

 private:
  std::string text_;
};

}  // namespace loomwork
