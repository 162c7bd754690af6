// A Context with no engine behind it, for calling one activity alone.
#pragma once

#include <exception>
#include <loomwork/activity/context.hpp>
#include <loomwork/data/inputs.hpp>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>

namespace loomwork {

namespace detail {
/// A base, so that it is made before the Context that reads it.
struct TestInputs {
  FrameRef inputs;
};
}  // namespace detail

/// `TestContext ctx{order = o}; Charge{}(ctx); ctx.get(receipt)`: reading it afterwards shows the activity's writes.
class TestContext final : detail::TestInputs, public Context {
 public:
  explicit TestContext(Inputs given = {}) : TestInputs{std::move(given.frame())}, Context(*inputs) {}
  template <std::same_as<Binding>... More>
  explicit TestContext(Binding first, More... more) : TestContext(Inputs{std::move(first), std::move(more)...}) {}
  ~TestContext() = default;

  void set_attempt(int attempt) { attempt_ = attempt; }
  void set_now(TimePoint now) { now_ = now; }
  void set_error(Error error) { error_ = std::move(error); }
  void request_stop() { stop_.request_stop(); }

  /// For an activity that deferred: false until its handle has answered. Then it takes in the handle's writes, or
  /// throws its failure.
  [[nodiscard]] bool take_answer() {
    if (!ending().answer) throw UsageError{"the activity did not call defer()"};
    auto given = ending().answer->take();
    if (!given) return false;
    if (given->second) std::rethrow_exception(given->second);
    writes_.append(std::move(given->first));
    return true;
  }

  [[nodiscard]] int attempt() const override { return attempt_; }
  [[nodiscard]] std::stop_token stop_token() const override { return stop_.get_token(); }
  [[nodiscard]] TimePoint now() const override { return now_; }
  [[nodiscard]] InstanceId instance_id() const override { return {0, 1}; }
  [[nodiscard]] std::string step() const override { return "test"; }
  [[nodiscard]] std::string idempotency_key() const override { return "test-key"; }
  [[nodiscard]] std::string compensated_key() const override { return "test-compensated-key"; }
  [[nodiscard]] const Error& error() const override { return error_; }

 private:
  [[nodiscard]] std::unique_ptr<detail::Suspended> suspend() override {
    throw UsageError{"to test a coroutine, co_spawn it with this context on an executor of the test's own"};
  }

  int attempt_ = 1;
  TimePoint now_;
  Error error_;
  std::stop_source stop_;
};

}  // namespace loomwork
