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

LOOMWORK_INLINE void Async::note_waiter(const Instance& instance) {
  Runtime& runtime = *instance.runtime_;
  if (runtime.durability && runtime.lane(Lane::io).running_here()) instance.actor_->ledger().is_awaited = true;
}

LOOMWORK_INLINE void Async::wait(const Instance& instance, std::optional<Duration> patience,
                                 Done<std::optional<Result>> done) {
  Runtime& runtime = *instance.runtime_;
  if (auto error = runtime.durability ? outcome_of([&] { instance.actor_->ledger().require_awaitable(); }) : nullptr) {
    done(std::move(error), std::nullopt);
    return;
  }
  note_waiter(instance);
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
  const auto started = std::make_shared<Instance>();
  const auto start = [&] {
    *started = engine.start(workflow, std::move(inputs));
    note_waiter(*started);
  };
  command(start, [started, done = std::move(done)](std::exception_ptr refusal) mutable {
    if (refusal) {
      done(std::move(refusal), {});
      return;
    }
    wait(*started, std::nullopt,
         [instance = *started, done = std::move(done)](std::exception_ptr error, std::optional<Result> result) mutable {
           if (result && result->status() != Status::completed)
             error = std::make_exception_ptr(InstanceFailed{instance, *result});
           done(std::move(error), result ? std::move(*result) : Result{});
         });
  });
}

LOOMWORK_INLINE void Async::submit(Engine& engine, const Workflow& workflow, Inputs inputs, OnEnd on_end, Done<> done) {
  bool is_full = false;
  std::exception_ptr error = outcome_of([&] { is_full = !engine.offer(workflow, inputs, on_end, nullptr, false); });
  if (!is_full) {
    done(std::move(error));
    return;
  }
  on_errand(
      *engine.runtime_,
      [&engine, workflow, inputs = std::move(inputs), on_end = std::move(on_end)]() mutable {
        engine.offer(workflow, inputs, on_end, nullptr, true);
      },
      std::move(done));
}

LOOMWORK_INLINE Instance*& Async::unconfirmed() noexcept {
  static constinit thread_local Instance* instance = nullptr;
  return instance;
}

LOOMWORK_INLINE void Async::command(Callback<void()> give, Done<> done) {
  Instance instance;
  Instance* const outer = std::exchange(unconfirmed(), &instance);
  const std::exception_ptr error = outcome_of(give);
  unconfirmed() = outer;
  const auto confirm = [instance, error] {
    if (instance.actor_) instance.runtime_->durability->confirm(*instance.actor_);
    if (error) std::rethrow_exception(error);
  };
  if (instance.actor_) {
    const Visit visit{*instance.runtime_};  // Keeps a shutdown from passing the phase that is read here.
    if (instance.runtime_->phase.load() != Phase::stopped) {
      on_errand(*instance.runtime_, confirm, std::move(done));
      return;
    }
  }
  done(outcome_of(confirm));
}

LOOMWORK_INLINE void Async::on_errand(Runtime& runtime, Callback<void()> call, Done<> done) {
  runtime.errands.run([call = std::move(call), done = std::move(done)]() mutable { done(outcome_of(call)); });
}

}  // namespace loomwork::detail
