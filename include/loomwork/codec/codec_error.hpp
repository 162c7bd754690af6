// The error of a value that cannot be encoded or decoded.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>

namespace loomwork {

/// Reads like `field "lines[2].quantity": expected an integer, found text`.
class CodecError : public std::runtime_error {
 public:
  explicit CodecError(const std::string& reason) : std::runtime_error(reason) {}
  CodecError(std::string_view path, std::string_view reason);

  /// Where in the value the fault lies; empty if in the value as a whole. Both views last as long as this error.
  [[nodiscard]] std::string_view path() const noexcept;
  [[nodiscard]] std::string_view reason() const noexcept;

 private:
  std::size_t path_size_ = 0;
};

namespace detail {

[[noreturn, gnu::cold]] void refuse(std::string_view reason);
/// Says that `text`, which may be long, is not `what`.
[[noreturn, gnu::cold]] void refuse_text(std::string_view text, std::string_view what);

// The path is put together as the error travels outwards, so a value without a fault pays nothing for it.
[[noreturn, gnu::cold]] void rethrow_in(const CodecError& error, std::string_view field);
[[noreturn, gnu::cold]] void rethrow_in(const CodecError& error, std::size_t index);

/// Called in a handler: turns what a user's Codec threw into a CodecError.
[[noreturn, gnu::cold]] void rethrow_as_codec_error(const std::exception& error);

}  // namespace detail
}  // namespace loomwork
