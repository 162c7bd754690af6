// Carries a cause from where it is found to where the store's name and the thing being tried are known.
#pragma once

#include <cstdint>
#include <loomwork/store/errors.hpp>
#include <loomwork/support/text.hpp>
#include <stdexcept>
#include <system_error>

namespace loomwork::detail::sqlite {

class Cause : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t { other, busy, fenced, damaged, no_room };

  explicit Cause(const std::string& cause, Kind kind = Kind::other) : std::runtime_error(cause), kind_(kind) {}

  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

inline Cause system_failure(std::string_view what, int error) {
  return Cause{concat({what, ": ", std::generic_category().message(error)})};
}

/// Runs `work`, and turns a Cause into the StoreError of its kind.
template <class Work>
decltype(auto) trying_to(std::string_view action, const std::string& store, const Work& work) {
  try {
    return work();
  } catch (const Cause& failure) {
    const std::string message = concat({store, ": cannot ", action, ": ", failure.what()});
    switch (failure.kind()) {
      case Cause::Kind::busy: throw StoreBusy{message};
      case Cause::Kind::fenced: throw StoreFenced{message};
      case Cause::Kind::damaged: throw StoreDamaged{message};
      default: throw StoreError{message};
    }
  }
}

}  // namespace loomwork::detail::sqlite
