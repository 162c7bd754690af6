// An observer that prints the steps of one instance as they start and end, and then draws them against time.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <loomwork/loomwork.hpp>
#include <string>
#include <vector>

/// The facts of one instance never overlap, so it needs no lock.
class Timeline final : public loomwork::Observer {
 public:
  void on_fact(const loomwork::Fact& fact) override {
    using enum loomwork::FactKind;
    if (began_ == loomwork::TimePoint{}) began_ = fact.time;  // An instance that goes on has started long before.
    elapsed_ = std::chrono::duration<double>{fact.time - began_}.count();
    if (fact.kind != step_started && fact.kind != step_completed) return;
    if (fact.kind == step_started) bars_.push_back({fact.step, elapsed_, elapsed_});
    std::ranges::find(bars_, fact.step, &Bar::step)->end = elapsed_;
    std::cout << std::fixed << std::setprecision(3) << elapsed_ << " s  "
              << (fact.kind == step_started ? "start " : "end   ") << fact.step << '\n'
              << std::flush;
  }

  void draw() const {
    constexpr long width = 50;
    const auto column = [&](double time) { return std::lround(time / elapsed_ * (width - 1)); };
    std::cout << '\n';
    for (const Bar& bar : bars_) {
      std::cout << std::left << std::setw(20) << bar.step;
      for (long at = 0; at < width; ++at) std::cout << (column(bar.start) <= at && at <= column(bar.end) ? "█" : "·");
      std::cout << '\n';
    }
  }

  /// In seconds.
  [[nodiscard]] double elapsed() const { return elapsed_; }

 private:
  struct Bar {
    std::string step;
    double start;
    double end;
  };

  loomwork::TimePoint began_;
  double elapsed_ = 0;
  std::vector<Bar> bars_;
};
