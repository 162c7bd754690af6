// The asynchronous calls with their types erased. <loomwork/asio.hpp> puts completion tokens on them.
#pragma once

#include <exception>
#include <loomwork/engine/engine.hpp>
#include <optional>

namespace loomwork::detail {

/// Each `Done` runs once, on any thread and perhaps inside a turn, so it must only pass the news on.
struct Async {
  template <class... Values>
  using Done = Callback<void(std::exception_ptr, Values...)>;
  using RuntimeRef = std::shared_ptr<Runtime>;

  [[nodiscard]] static const RuntimeRef& runtime_of(const Engine& engine) noexcept { return engine.runtime_; }
  [[nodiscard]] static const RuntimeRef& runtime_of(const Instance& instance);

  /// For a handler with no executor of its own.
  static void post(Runtime& runtime, Callback<void()> handler);
  /// While the result lives, the host's executor, if there is one, does not run out of work.
  [[nodiscard]] static std::shared_ptr<void> keep_host_busy(Runtime& runtime);

  /// A shutdown lets an instance go on while a coroutine step waits for it.
  static void note_waiter(const Instance& instance);
  static void wait(const Instance& instance, std::optional<Duration> patience, Done<std::optional<Result>> done);
  static void run(Engine& engine, const Workflow& workflow, Inputs inputs, Done<Result> done);
  static void submit(Engine& engine, const Workflow& workflow, Inputs inputs, OnEnd on_end, Done<> done);
  /// Gives a command here and now, and waits for the store elsewhere.
  static void command(Callback<void()> give, Done<> done);
  /// While this thread is in `command`, where the instance goes that is to be confirmed; otherwise null.
  [[nodiscard]] static Instance*& unconfirmed() noexcept;
  /// Makes a call that blocks, on a thread kept for such.
  static void on_errand(Runtime& runtime, Callback<void()> call, Done<> done);
};

}  // namespace loomwork::detail
