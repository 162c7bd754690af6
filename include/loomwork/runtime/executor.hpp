// An Asio executor behind a pointer, so that naming one in the options does not bring Asio into every file.
#pragma once

#include <loomwork/support/function.hpp>
#include <memory>

namespace loomwork {

namespace detail {

class ErasedExecutor : Pinned {
 public:
  virtual ~ErasedExecutor() = default;
  virtual void post(Callback<void()> work) const = 0;
  [[nodiscard]] virtual bool running_here() const noexcept = 0;
};

/// Specialised in asio_executor.hpp.
template <class E>
struct ExecutorAdapter {};

}  // namespace detail

/// Made from any Asio executor, where <loomwork/asio.hpp> is included.
class Executor {
 public:
  Executor() = default;
  template <class E>
    requires requires(const E& executor) { detail::ExecutorAdapter<E>::erase(executor); }
  Executor(const E& executor) : erased_(detail::ExecutorAdapter<E>::erase(executor)) {}

  explicit operator bool() const noexcept { return erased_ != nullptr; }
  const detail::ErasedExecutor* operator->() const noexcept { return erased_.get(); }

 private:
  std::shared_ptr<const detail::ErasedExecutor> erased_;
};

}  // namespace loomwork
