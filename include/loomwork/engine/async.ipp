#pragma once

#include <boost/asio/steady_timer.hpp>
#include <loomwork/engine/async.hpp>
#include <loomwork/runtime/asio_executor.hpp>
#include <loomwork/runtime/dispatch.hpp>
#include <loomwork/runtime/waiting.hpp>

namespace loomwork::detail {

LOOMWORK_INLINE const Async::RuntimeRef& Async::runtime_of(const Instance& instance) {
  static_cast<void>(instance.actor());
  return instance.runtime_;
}

LOOMWORK_INLINE void Async::post(Runtime& runtime, Callback<void()> handler) {
  post_callback(runtime, "a completion handler", std::move(handler));
}

LOOMWORK_INLINE std::shared_ptr<void> Async::keep_host_busy(Runtime& runtime) {
  const Executor host = runtime.host_executor();
  if (!host) return nullptr;
  return std::make_shared<AsioExecutor::Any>(
      boost::asio::prefer(AsioExecutor::of(host), boost::asio::execution::outstanding_work_t::tracked));
}

LOOMWORK_INLINE void Async::wait(const Instance& instance, std::optional<Duration> patience,
                                 Done<std::optional<Result>> done) {
  Runtime& runtime = *instance.runtime_;
  const auto answer = std::make_shared<Done<std::optional<Result>>>(std::move(done));
  const auto waiter = std::make_shared<Waiter>();
  const bool is_timed = patience && !has_ended(instance.status());
  // Used on the keeper alone, and owned by its handlers there.
  const auto timer = is_timed ? std::make_shared<boost::asio::steady_timer>(runtime.keeper.context()) : nullptr;
  waiter->receive = [&runtime, answer, weak_timer = std::weak_ptr{timer}](Result result, bool stopped) {
    if (auto running = weak_timer.lock()) runtime.keeper.post([running = std::move(running)] { running->cancel(); });
    auto finish = std::exchange(*answer, {});
    stopped ? finish(stopped_while_waiting(), std::nullopt) : finish(nullptr, std::move(result));
  };
  watch(runtime, *instance.actor_, waiter);
  if (is_timed && !waiter->served) {
    runtime.keeper.post([&runtime, timer, waiter, answer, actor = instance.actor_, deadline = deadline_in(*patience)] {
      if (waiter->served) return;
      timer->expires_at(deadline);
      timer->async_wait([&runtime, timer, waiter, answer, actor](const boost::system::error_code&) {
        if (unwatch(runtime, *actor, *waiter)) std::exchange(*answer, {})(nullptr, std::nullopt);
      });
    });
  }
}

LOOMWORK_INLINE void Async::run(Engine& engine, const Workflow& workflow, Inputs inputs, Done<Result> done) {
  Instance instance;
  try {
    instance = engine.start(workflow, std::move(inputs));
  } catch (...) {
    done(std::current_exception(), {});
    return;
  }
  wait(instance, std::nullopt,
       [instance, done = std::move(done)](std::exception_ptr error, std::optional<Result> result) mutable {
         if (result && result->status() != Status::completed)
           error = std::make_exception_ptr(InstanceFailed{instance, *result});
         done(std::move(error), result ? std::move(*result) : Result{});
       });
}

LOOMWORK_INLINE void Async::submit(Engine& engine, const Workflow& workflow, Inputs inputs, OnEnd on_end, Done<> done) {
  std::exception_ptr error;
  bool is_full = false;
  try {
    is_full = !engine.offer(workflow, inputs, on_end, nullptr, false);
  } catch (...) {
    error = std::current_exception();
  }
  if (!is_full) {
    done(std::move(error));
    return;
  }
  on_errand(
      engine,
      [&engine, workflow, inputs = std::move(inputs), on_end = std::move(on_end)]() mutable {
        engine.offer(workflow, inputs, on_end, nullptr, true);
      },
      std::move(done));
}

LOOMWORK_INLINE void Async::on_errand(Engine& engine, Callback<void()> call, Done<> done) {
  engine.runtime_->errands.run([call = std::move(call), done = std::move(done)]() mutable {
    std::exception_ptr error;
    try {
      call();
    } catch (...) {
      error = std::current_exception();
    }
    done(std::move(error));
  });
}

}  // namespace loomwork::detail
