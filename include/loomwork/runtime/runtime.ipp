#pragma once

#include <algorithm>
#include <loomwork/runtime/asio_executor.hpp>
#include <loomwork/runtime/dispatch.hpp>
#include <loomwork/runtime/runtime.hpp>
#include <loomwork/runtime/waiting.hpp>

namespace loomwork::detail {

inline Options with_defaults(Options options) {
  constexpr std::size_t absurd_threads = 100'000;
  const std::size_t cores = usable_cores();
  if (options.max_threads == 0 || options.max_active == 0)
    throw UsageError{"the options max_threads and max_active must be at least 1"};
  if (options.threads > absurd_threads) throw UsageError{"the option threads is over 100,000"};
  if (options.grace < Duration::zero()) throw UsageError{"the option grace is negative"};
  if (options.store_timeout <= Duration::zero()) throw UsageError{"the option store_timeout is not positive"};
  if (options.key_window < Duration::zero() || options.retention.value_or(Duration{}) < Duration::zero())
    throw UsageError{"the option retention or key_window is negative"};
  if (options.threads == 0) options.threads = std::min(cores, options.max_threads);
  options.max_threads = std::max(options.max_threads, options.threads);
  if (!options.clock) options.clock = std::make_shared<Clock>();
  std::erase(options.observers, nullptr);
  options.lanes.io.least = std::max<std::size_t>(options.lanes.io.least, 1);
  for (const auto& [lane, usual] : {std::pair{&options.lanes.io, cores},
                                    {&options.lanes.blocking, options.max_threads},
                                    {&options.lanes.compute, cores}}) {
    if (lane->most == 0) lane->most = std::max(usual, lane->least);
    if (lane->most < lane->least) throw UsageError{"a lane's most threads is below its least"};
  }
  return options;
}

LOOMWORK_INLINE void DeleteLedger::operator()(Ledger* ledger) const noexcept { delete ledger; }

LOOMWORK_INLINE Runtime::Runtime(Options given, Executor host)
    : options(with_defaults(std::move(given))),
      is_hosted(host),
      origin(random_word()),
      workers(*this, {options.store || options.history || !options.observers.empty(), static_cast<bool>(options.store)},
              origin),
      keys(options.kept_keys),
      intake(workers, options.max_active),
      keeper("loomwork-timers", 1, 1, error_reporter("a timer")),
      timers(*options.clock, keeper, [this] { fire_due_timers(*this); }),
      scheduler(*this, options.threads, options.max_threads),
      lanes{ThreadPool{"loomwork-io", options.lanes.io.least, options.lanes.io.most,
                       error_reporter("a handler on the I/O lane")},
            ThreadPool{"loomwork-block", options.lanes.blocking.least, options.lanes.blocking.most,
                       error_reporter("the blocking lane")},
            ThreadPool{"loomwork-cpu", options.lanes.compute.least, options.lanes.compute.most,
                       error_reporter("the compute lane")}},
      errands("loomwork-errand", 0, options.max_threads, error_reporter("a completion handler")),
      host_executor_(std::move(host)),
      io_executor_(lane(Lane::io).context().get_executor()) {
  std::map<std::pair<std::string_view, int>, const Graph*> versions;
  for (const Workflow& workflow : options.workflows) {
    const Graph* const graph = workflow.graph().get();
    if (versions.emplace(std::pair{std::string_view{graph->name}, graph->version}, graph).first->second != graph) {
      throw DefinitionError{concat({"two workflows are both ", in_quotes(graph->name), " version ",
                                    std::to_string(graph->version), ": give one another .version()"})};
    }
  }
  for (const auto& [name, graph] : versions) newest_by_name[name.first] = graph;
}

LOOMWORK_INLINE std::shared_ptr<Runtime> Runtime::open(Options given) {
  Executor host = std::move(given.executor);
  auto runtime = std::make_shared<Runtime>(std::move(given), std::move(host));
  if (const StoreRef& store = runtime->options.store) runtime->durability = store.opener()(*runtime, *store);
  if (runtime->options.clock->lead(runtime)) runtime->timers.follow_by_hand();
  runtime->keeper.start();
  runtime->scheduler.start();
  if (runtime->durability) runtime->durability->resume();
  return runtime;
}

LOOMWORK_INLINE Executor Runtime::coroutine_executor() {
  if (is_hosted) return host_executor();
  std::call_once(io_started_, [&] { lane(Lane::io).reserve_thread(); });
  return io_executor_;
}

LOOMWORK_INLINE Executor Runtime::host_executor() {
  if (!is_hosted) return {};
  const std::lock_guard lock{host_mutex_};
  return host_executor_;
}

LOOMWORK_INLINE void Runtime::close() {
  errands.finish();
  keys.clear();  // An instance can hold a handle, in a variable or in its error, and so this object.
  const std::lock_guard lock{host_mutex_};
  host_executor_ = {};
  // A coroutine that ignores cancellation, and awaits something of the host's, will come back to the I/O lane's context
  // and cannot be the one to destroy it. So that context is kept for good.
  if (!is_hosted && away.count() > 0) static_cast<void>(new std::shared_ptr{shared_from_this()});
}

LOOMWORK_INLINE void Runtime::report(const char* thrower, std::exception_ptr exception) noexcept {
  ++callback_errors;
  const Error error = diagnose(thrower, std::move(exception)).error;
  for (const auto& observer : options.observers) {
    try {
      observer->on_callback_error(error);
    } catch (...) {
      ++callback_errors;
    }
  }
}

LOOMWORK_INLINE void Runtime::catch_up() {
  timers.check();
  if (Visit::find(*this) == nullptr) await_rest(*this, stalled_at_);
}

}  // namespace loomwork::detail
