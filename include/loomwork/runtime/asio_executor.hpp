// The Asio side of Executor.
#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>
#include <concepts>
#include <loomwork/runtime/executor.hpp>
#include <utility>

namespace loomwork::detail {

class AsioExecutor final : public ErasedExecutor {
 public:
  using Any = boost::asio::any_io_executor;

  explicit AsioExecutor(Any executor) : executor_(std::move(executor)) {}

  [[nodiscard]] static const Any& of(const Executor& executor) {
    return static_cast<const AsioExecutor*>(executor.operator->())->executor_;
  }

  void post(Callback<void()> work) const override { boost::asio::post(executor_, std::move(work)); }
  [[nodiscard]] bool running_here() const noexcept override { return runs_here(executor_); }

 private:
  using Io = boost::asio::io_context::executor_type;
  using ThreadPool = boost::asio::thread_pool::executor_type;
  template <class E>
  using Strand = boost::asio::strand<E>;

  // An erased executor cannot be asked, and its target<E>() does not check the type in every Boost.
  template <class E>
  static bool runs_here_as(const Any& executor) noexcept {  // NOLINT(misc-no-recursion): once for each strand around it
    if (executor.target_type() != typeid(E)) return false;
    const E& target = *executor.target<E>();
    if constexpr (requires { target.get_inner_executor(); }) {
      return runs_here(target.get_inner_executor());
    } else {
      return target.running_in_this_thread();
    }
  }
  static bool runs_here(const Any& executor) noexcept {  // NOLINT(misc-no-recursion)
    return runs_here_as<Io>(executor) || runs_here_as<ThreadPool>(executor) || runs_here_as<Strand<Io>>(executor) ||
           runs_here_as<Strand<ThreadPool>>(executor) || runs_here_as<Strand<Any>>(executor);
  }

  Any executor_;
};

template <class E>
  requires(!std::same_as<E, Executor> && boost::asio::execution::is_executor<E>::value)
struct ExecutorAdapter<E> {
  static std::shared_ptr<const ErasedExecutor> erase(const E& executor) {
    return std::make_shared<AsioExecutor>(executor);
  }
};

}  // namespace loomwork::detail
