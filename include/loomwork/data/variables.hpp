// Typed reading of an instance's variables.
#pragma once

#include <loomwork/data/encoded.hpp>
#include <loomwork/data/frame.hpp>
#include <loomwork/data/var.hpp>
#include <loomwork/data/variable_error.hpp>
#include <loomwork/data/writes.hpp>
#include <string>

namespace loomwork {

/// What a condition is given. A reference from it is good until the condition or step ends.
class Variables : detail::Pinned {
 public:
  /// Throws VariableError if the variable is not set or has another type.
  template <class T>
  [[nodiscard]] LOOMWORK_HOT const T& get(const Var<T>& var) const {
    const detail::Value* value = look_up(var.id());
    if (value == nullptr || !value->holds<T>(var.type())) [[unlikely]]
      value = decode_or_refuse(var, value);
    return value->as<T>();
  }

  /// Null if the variable is not set. Throws VariableError if it has another type.
  template <class T>
  [[nodiscard]] const T* find(const Var<T>& var) const {
    const detail::Value* value = look_up(var.id());
    if (value == nullptr || value->empty()) return nullptr;
    if (!value->holds<T>(var.type())) [[unlikely]]
      value = decode_or_refuse(var, value);
    return &value->as<T>();
  }

 protected:
  explicit Variables(const detail::Frame& frame) noexcept : frame_(&frame) {}
  LOOMWORK_HOT ~Variables() = default;

  /// Who is reading, for messages.
  [[nodiscard]] virtual std::string reader() const = 0;

  const detail::Frame* frame_;
  mutable detail::Writes writes_;  // Mutable because reading a write pins it.

 private:
  /// Null or empty if it is not set.
  [[nodiscard]] LOOMWORK_HOT const detail::Value* look_up(const detail::Name& name) const {
    if (!writes_.empty()) return writes_.read(name, *frame_);
    const detail::Entry* const entry = frame_->find(name);
    return entry != nullptr ? &entry->value : nullptr;
  }
  LOOMWORK_COLD const detail::Value* decode_or_refuse(const detail::Named& var, const detail::Value* found) const {
    if (const detail::Value* value = detail::decoded(found, var.type())) return value;
    detail::throw_unusable(reader() + " read", var.id(), found, var.type());
  }
};

}  // namespace loomwork
