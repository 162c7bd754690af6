// The async_ members of Engine and Instance, for any Asio completion token.
// A handler runs once, on its own executor if it has one, or else where `on_end` does; never inside the call, unless
// it has no executor and the engine has stopped. The Engine must live until an operation has been initiated.
#pragma once

#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <loomwork/engine/async.hpp>
#include <loomwork/runtime/asio_executor.hpp>
#include <type_traits>
#include <utility>

namespace loomwork {
namespace detail {

template <class Handler>
inline constexpr bool has_own_executor =
    std::is_same_v<boost::asio::associated_executor_t<Handler>,
                   boost::asio::associated_executor_t<Handler, boost::asio::io_context::executor_type>>;

/// Carries the news to where the handler runs, and keeps its executor from running out of work until then.
template <class... Values, class Handler>
Async::Done<Values...> deliver_to(Handler handler, Async::RuntimeRef runtime) {
  const auto bind = [](Handler& target, std::exception_ptr& error, Values&... values) {
    return [target = std::move(target), error = std::move(error), ... values = std::move(values)]() mutable {
      std::move(target)(std::move(error), std::move(values)...);
    };
  };
  if constexpr (has_own_executor<Handler>) {
    auto work = boost::asio::make_work_guard(boost::asio::get_associated_executor(handler));
    return [bind, handler = std::move(handler), work = std::move(work)](std::exception_ptr error,
                                                                        Values... values) mutable {
      boost::asio::post(work.get_executor(), bind(handler, error, values...));
      work.reset();
    };
  } else {
    auto work = Async::keep_host_busy(*runtime);
    return [bind, handler = std::move(handler), runtime = std::move(runtime), work = std::move(work)](
               std::exception_ptr error, Values... values) mutable {
      Async::post(*runtime, bind(handler, error, values...));
      work.reset();
    };
  }
}

/// `begin(done)` starts the operation.
template <class... Values, class Token, class Begin>
// NOLINTNEXTLINE(*-missing-std-forward): Asio forwards it
auto initiate(Token&& token, const Async::RuntimeRef& runtime, Begin begin) {
  return boost::asio::async_initiate<Token, void(std::exception_ptr, Values...)>(
      [](auto handler, Async::RuntimeRef engine, Begin start) {
        start(deliver_to<Values...>(std::move(handler), std::move(engine)));
      },
      token, runtime, std::move(begin));
}

/// For a call that waits for nothing but the store.
template <class... Values, class Token, class Call>
auto initiate_call(Token&& token, const Async::RuntimeRef& runtime, Call call) {
  return initiate<Values...>(
      std::forward<Token>(token), runtime, [call = std::move(call)](Async::Done<Values...> done) mutable {
        const auto values = std::make_shared<std::tuple<Values...>>();
        Async::command(
            [&] {
              if constexpr (sizeof...(Values) == 0) {
                call();
              } else {
                *values = {call()};
              }
            },
            [values, done = std::move(done)](std::exception_ptr error) mutable {
              std::apply([&](Values&... each) { done(std::move(error), std::move(each)...); }, *values);
            });
      });
}

}  // namespace detail

template <class Token>
auto Instance::async_wait(Token&& token) const {
  return detail::initiate<Result>(
      std::forward<Token>(token), detail::Async::runtime_of(*this), [self = *this](detail::Async::Done<Result> done) {
        detail::Async::wait(self, std::nullopt,
                            [done = std::move(done)](std::exception_ptr error, std::optional<Result> result) mutable {
                              done(std::move(error), result ? std::move(*result) : Result{});
                            });
      });
}

template <class Token>
auto Instance::async_wait_for(detail::AnyDuration patience, Token&& token) const {
  return detail::initiate<std::optional<Result>>(
      std::forward<Token>(token), detail::Async::runtime_of(*this),
      [self = *this, patience](auto done) { detail::Async::wait(self, patience.value, std::move(done)); });
}

template <class T, class Token>
auto Instance::async_signal(const Signal<T>& signal, std::type_identity_t<T> value, Token&& token) const {
  return detail::initiate_call(
      std::forward<Token>(token), detail::Async::runtime_of(*this),
      [self = *this, signal, value = std::move(value)]() mutable { self.signal(signal, std::move(value)); });
}

template <class Token>
auto Instance::async_signal(const Signal<>& signal, Token&& token) const {
  return detail::initiate_call(std::forward<Token>(token), detail::Async::runtime_of(*this),
                               [self = *this, signal] { self.signal(signal); });
}

template <class Token>
auto Instance::async_cancel(Token&& token) const {
  return detail::initiate_call(std::forward<Token>(token), detail::Async::runtime_of(*this),
                               [self = *this] { self.cancel(); });
}

template <class Token>
auto Instance::async_terminate(Token&& token) const {
  return detail::initiate_call(std::forward<Token>(token), detail::Async::runtime_of(*this),
                               [self = *this] { self.terminate(); });
}

template <class Token>
auto Instance::async_retry(Token&& token) const {
  return detail::initiate_call(std::forward<Token>(token), detail::Async::runtime_of(*this),
                               [self = *this] { self.retry(); });
}

template <class Token>
auto Engine::async_run(const Workflow& workflow, Inputs inputs, Token&& token) {
  return detail::initiate<Result>(std::forward<Token>(token), runtime_,
                                  [this, workflow, inputs = std::move(inputs)](auto done) mutable {
                                    detail::Async::run(*this, workflow, std::move(inputs), std::move(done));
                                  });
}

template <class Token>
auto Engine::async_run(const Workflow& workflow, Token&& token) {
  return async_run(workflow, {}, std::forward<Token>(token));
}

template <class Token>
auto Engine::async_start(const Workflow& workflow, Inputs inputs, Token&& token) {
  return detail::initiate_call<Instance>(
      std::forward<Token>(token), runtime_,
      [this, workflow, inputs = std::move(inputs)]() mutable { return start(workflow, std::move(inputs)); });
}

template <class Token>
auto Engine::async_start(const Workflow& workflow, Inputs inputs, Key key, Token&& token) {
  return detail::initiate_call<Instance>(std::forward<Token>(token), runtime_,
                                         [this, workflow, inputs = std::move(inputs), key = std::move(key)]() mutable {
                                           return start(workflow, std::move(inputs), key);
                                         });
}

template <class Token>
auto Engine::async_submit(const Workflow& workflow, Inputs inputs, OnEnd on_end, Token&& token) {
  return detail::initiate(std::forward<Token>(token), runtime_,
                          [this, workflow, inputs = std::move(inputs), on_end = std::move(on_end)](auto done) mutable {
                            detail::Async::submit(*this, workflow, std::move(inputs), std::move(on_end),
                                                  std::move(done));
                          });
}

template <class Token>
auto Engine::async_wait_idle(Token&& token) {
  return detail::initiate(std::forward<Token>(token), runtime_, [this](auto done) {
    detail::Async::on_errand(*runtime_, [this] { wait_idle(); }, std::move(done));
  });
}

template <class Token>
auto Engine::async_stop(detail::AnyDuration grace, Token&& token) {
  return detail::initiate(std::forward<Token>(token), runtime_, [this, grace](auto done) {
    detail::Async::on_errand(*runtime_, [this, grace] { stop(grace); }, std::move(done));
  });
}

}  // namespace loomwork
