// An observer that writes to a logger of the host's.
#pragma once

#include <spdlog/logger.h>

#include <loomwork/loomwork.hpp>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace loomwork {

/// One line a fact: incidents and failed instances as errors, failed steps as warnings, the start and end of an
/// instance as info, and the rest as debug.
class SpdlogObserver final : public Observer {
 public:
  explicit SpdlogObserver(std::shared_ptr<spdlog::logger> logger) : logger_(std::move(logger)) {
    if (!logger_) throw UsageError{"SpdlogObserver needs a logger"};
  }

  void on_fact(const Fact& fact) override {
    const spdlog::level::level_enum level = level_of(fact);
    if (!logger_->should_log(level)) return;
    std::string line =
        fmt::format("{} workflow={:?} instance={}", to_string(fact.kind), fact.workflow, to_string(fact.instance));
    if (!fact.step.empty()) line += fmt::format(" step={:?}", fact.step);
    if (fact.attempt > 1) line += fmt::format(" attempt={}", fact.attempt);
    if (!fact.detail.empty()) line += fmt::format(" detail={:?}", fact.detail);
    logger_->log(level, std::string_view{line});
  }

  void on_callback_error(const Error& error) override { logger_->error("{} threw {:?}", error.step, error.message); }
  void on_store_error(const std::string& message) override { logger_->error("the store failed: {:?}", message); }

 private:
  static spdlog::level::level_enum level_of(const Fact& fact) {
    switch (fact.kind) {
      case FactKind::incident_raised: return spdlog::level::err;
      case FactKind::instance_ended:
        return fact.detail == to_string(Status::failed) ? spdlog::level::err : spdlog::level::info;
      case FactKind::step_failed:
      case FactKind::step_timed_out:
      case FactKind::step_interrupted:
      case FactKind::block_restarted:
      case FactKind::signal_unused: return spdlog::level::warn;
      case FactKind::instance_started:
      case FactKind::instance_migrated:
      case FactKind::compensation_started:
      case FactKind::retry_requested:
      case FactKind::cancel_requested:
      case FactKind::terminate_requested: return spdlog::level::info;
      default: return spdlog::level::debug;
    }
  }

  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace loomwork
