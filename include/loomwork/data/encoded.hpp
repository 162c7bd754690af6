// A value that came from a store: MessagePack bytes, decoded on the first typed read.
#pragma once

#include <atomic>
#include <loomwork/data/name.hpp>
#include <loomwork/data/value.hpp>
#include <loomwork/data/variable_error.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace loomwork::detail {

/// Threads: any number may read one.
class Encoded : Pinned {
 public:
  explicit Encoded(std::string bytes) noexcept : bytes_(std::move(bytes)) {}
  ~Encoded();

  /// With no bytes, it stands for a transient value that ended with its process.
  [[nodiscard]] static Value make(std::string bytes);
  /// Null for a native or empty value.
  [[nodiscard]] static const Encoded* in(const Value& value) noexcept;

  [[nodiscard]] std::string_view bytes() const noexcept { return bytes_; }
  /// Good while this object lives. Throws what the codec throws.
  [[nodiscard]] const Value& as(const Type& type) const;

 private:
  struct Decoding {
    Value value;
    Decoding* older;
  };

  std::string bytes_;
  mutable std::atomic<Decoding*> newest_{nullptr};
};

/// For a value that is not of the type wanted: what it decodes to, or null.
[[nodiscard]] const Value* decoded(const Value* found, const Type& wanted) noexcept;

/// For when that is null. `attempted` says who did what, as in `step "Charge" read`.
[[noreturn]] void throw_unusable(std::string_view attempted, const Name& name, const Value* found, const Type& wanted);

/// `subject` is such as `variable "order"`.
[[nodiscard]] std::string why_unstorable(std::string_view subject, const Type& type);

}  // namespace loomwork::detail
