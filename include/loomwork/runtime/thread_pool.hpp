// An Asio io_context whose threads come with demand and go without it.
#pragma once

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <cstddef>
#include <exception>
#include <functional>
#include <list>
#include <loomwork/support/function.hpp>
#include <mutex>
#include <thread>

namespace loomwork::detail {

/// Threads: call from any, except `stop` from one of its own.
class ThreadPool : Pinned {
 public:
  using OnError = std::function<void(std::exception_ptr)>;

  /// `on_error` takes what a handler throws.
  ThreadPool(const char* name, std::size_t least, std::size_t most, OnError on_error)
      : name_(name), on_error_(std::move(on_error)), least_(least), most_(most) {}
  ~ThreadPool() { stop(); }

  [[nodiscard]] boost::asio::io_context& context() noexcept { return context_; }
  [[nodiscard]] bool running_here() noexcept { return context_.get_executor().running_in_this_thread(); }
  [[nodiscard]] std::size_t size();
  [[nodiscard]] bool has_demand();

  /// Starts the least number of threads. This and `add_demand` throw std::system_error only if there is no thread at
  /// all.
  void start();
  /// Keeps one thread beyond those in demand, for handlers that are posted straight to the context.
  void reserve_thread();
  /// Says that one more thread is needed, or one fewer.
  void add_demand();
  void drop_demand();
  void post(Callback<void()> work);
  /// Posts work that needs a thread to itself.
  void run(Callback<void()> work);
  /// Changes the most threads, for as long as one of them waits for work that may need this pool.
  void lend(int threads);

  /// Runs what is queued, then stops.
  void finish();
  /// Joins the threads and destroys the handlers that have not run.
  void stop();

 private:
  struct Context : boost::asio::io_context {
    using io_context::shutdown;
  };
  using Threads = std::list<std::thread>;

  void grow();
  void join();
  void serve(Threads::iterator self, bool permanent);
  bool retire(Threads::iterator self);

  const char* name_;
  OnError on_error_;
  Context context_;
  boost::asio::executor_work_guard<Context::executor_type> keep_running_{context_.get_executor()};

  std::mutex mutex_;  // Guards what follows.
  Threads threads_;
  std::thread retired_;  // Joined by the next to retire.
  std::size_t least_;
  std::size_t most_;
  std::size_t demand_ = 0;
  std::size_t reserved_ = 0;
  bool stopped_ = false;
};

}  // namespace loomwork::detail
