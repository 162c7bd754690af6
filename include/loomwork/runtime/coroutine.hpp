// Runs an activity that is a coroutine. It holds no thread while it waits, and a request to stop cancels what it
// awaits.
#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <loomwork/activity/activity.hpp>
#include <loomwork/runtime/asio_executor.hpp>
#include <memory>
#include <optional>
#include <stop_token>

namespace loomwork::detail {

/// Lives as long as the coroutine's completion handler, and is used on its strand alone.
class RunningCoroutine : public std::enable_shared_from_this<RunningCoroutine> {
 public:
  explicit RunningCoroutine(std::unique_ptr<Suspended> attempt)
      : attempt_(std::move(attempt)), strand_(AsioExecutor::of(attempt_->executor())) {}

  template <class F>
  void start(const F& activity) {
    boost::asio::post(strand_, [self = shared_from_this(), &activity] {
      Context& context = self->attempt_->context();
      boost::asio::co_spawn(
          self->strand_, [&activity, &context] { return activity(context); },
          boost::asio::bind_cancellation_slot(self->cancellation_.slot(),
                                              [self](std::exception_ptr error) { self->finish(std::move(error)); }));
      if (self->attempt_) self->on_stop_.emplace(context.stop_token(), Cancel{self, self->strand_});
    });
  }

 private:
  using Strand = boost::asio::strand<AsioExecutor::Any>;
  struct Cancel {
    std::weak_ptr<RunningCoroutine> coroutine;
    Strand strand;

    void operator()() const {
      boost::asio::post(strand, [weak = coroutine] {
        const auto self = weak.lock();
        if (self && self->attempt_) self->cancellation_.emit(boost::asio::cancellation_type::terminal);
      });
    }
  };

  void finish(std::exception_ptr error) {
    on_stop_.reset();
    std::exchange(attempt_, nullptr)->finish(std::move(error));
  }

  std::unique_ptr<Suspended> attempt_;
  Strand strand_;
  boost::asio::cancellation_signal cancellation_;
  std::optional<std::stop_callback<Cancel>> on_stop_;
};

template <>
struct ActivityCaller<boost::asio::awaitable<void>> {
  template <class F>
  static void call(const F& activity, Context& context) {
    std::make_shared<RunningCoroutine>(suspend(context))->start(activity);
  }
};

}  // namespace loomwork::detail
