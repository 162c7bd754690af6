// Pairs the facts of a history into stretches of time: one for each attempt, wait, backoff and incident.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "inspect.hpp"

namespace loomwork::cli {

struct Span {
  enum class Kind : std::uint8_t { attempt, wait, backoff, incident };
  enum class End : std::uint8_t {
    well,
    badly,
    not_yet,
    unrecorded,  // It is over, and no fact says since when.
  };

  Kind kind;
  std::string step;
  int attempt;
  TimePoint from;
  TimePoint to;
  End end = End::unrecorded;
  std::string outcome{};
};

class SpanFinder {
 public:
  /// In order of their starts. What is still going on lasts until `now`.
  [[nodiscard]] static std::vector<Span> spans_of(const Details& details, TimePoint now) {
    SpanFinder finder;
    for (const HistoryEntry& fact : details.history) finder.take(fact, details);
    for (const Pending& place : details.pending) finder.prolong(place, details.history.back().time, now);
    // The backoff of a block ends with no fact under the block's name.
    std::erase_if(finder.spans_, [](const Span& span) { return span.kind == backoff && span.end == unrecorded; });
    return std::move(finder.spans_);
  }

 private:
  using enum Span::Kind;
  using enum Span::End;

  void take(const HistoryEntry& fact, const Details& details) {
    const auto with_detail = [&](const std::string& word) {
      return fact.detail.empty() ? word : word + ": " + fact.detail;
    };
    switch (fact.kind) {
      case FactKind::step_started:
        close(backoff, fact, well, "backoff");
        open(attempt, fact);
        break;
      case FactKind::step_completed: finish(attempt, fact, well, "completed"); break;
      case FactKind::step_failed: finish(attempt, fact, badly, with_detail("failed")); break;
      case FactKind::step_timed_out: finish(attempt, fact, badly, "timed out"); break;
      case FactKind::step_interrupted: finish(attempt, fact, badly, "interrupted: its process ended"); break;
      case FactKind::step_cancelled: finish(attempt, fact, badly, "cancelled"); break;
      case FactKind::wait_withdrawn:
        if (!close(wait, fact, badly, "cancelled")) close(backoff, fact, badly, "backoff, cancelled");
        break;
      case FactKind::retry_scheduled: open(backoff, fact); break;
      case FactKind::wait_started: open(wait, fact); break;
      case FactKind::timer_fired: finish(wait, fact, well, "timer fired"); break;
      case FactKind::signal_taken: finish(wait, fact, well, with_detail("signal")); break;
      case FactKind::incident_raised: open(incident, fact); break;
      case FactKind::retry_requested:
        close_all(fact, well, "incident, retried", [](const Span& span) { return span.kind == incident; });
        break;
      case FactKind::cancel_requested:
      case FactKind::terminate_requested: stop_resting(fact, details); break;
      default: break;
    }
  }

  void open(Span::Kind kind, const HistoryEntry& fact) {
    open_[{kind, fact.step}].push_back(spans_.size());
    spans_.push_back({kind, fact.step, fact.attempt, fact.time, fact.time, unrecorded, "stopped"});
  }

  /// The newest of its name, since an older one may be a wait that lost a race.
  bool close(Span::Kind kind, const HistoryEntry& fact, Span::End end, std::string outcome) {
    const auto found = open_.find({kind, fact.step});
    if (found == open_.end()) return false;
    Span& span = spans_[found->second.back()];
    span.to = std::max(span.from, fact.time);
    span.end = end;
    span.outcome = std::move(outcome);
    found->second.pop_back();
    if (found->second.empty()) open_.erase(found);
    return true;
  }

  /// Some ends have no start: a condition that threw, a signal that was already there.
  void finish(Span::Kind kind, const HistoryEntry& fact, Span::End end, std::string outcome) {
    if (fact.step.empty() && !open_.contains({kind, fact.step})) return;
    if (!open_.contains({kind, fact.step})) open(kind, fact);
    close(kind, fact, end, std::move(outcome));
  }

  /// Only the newest of each name, for the reason that `close` gives.
  void close_all(HistoryEntry fact, Span::End end, const std::string& outcome, const auto& applies) {
    std::vector<std::size_t> newest;
    newest.reserve(open_.size());
    for (const auto& each : open_) newest.push_back(each.second.back());
    for (const std::size_t at : newest) {
      fact.step = spans_[at].step;
      if (applies(spans_[at])) close(spans_[at].kind, fact, end, outcome);
    }
  }

  /// An attempt reports its own end, and a compensation outlasts a cancel.
  void stop_resting(const HistoryEntry& fact, const Details& details) {
    const bool is_cancel = fact.kind == FactKind::cancel_requested;
    close_all(fact, badly, is_cancel ? "cancelled" : "terminated", [&](const Span& span) {
      return span.kind != attempt && !(is_cancel && details.undoes.contains(span.step));
    });
  }

  /// That an attempt has begun is stored late, so one may have no fact yet. It was ready by the `last`.
  void prolong(const Pending& place, TimePoint last, TimePoint now) {
    const auto extend = [&](Span::Kind kind, const char* outcome) {
      if (!open_.contains({kind, place.step})) open(kind, {{}, place.step, place.attempt, last, {}});
      close(kind, {{}, place.step, place.attempt, now, {}}, not_yet, outcome);
    };
    switch (place.kind) {
      case Pending::Kind::running:
      case Pending::Kind::child:
        close(backoff, {{}, place.step, place.attempt, last, {}}, well, "backoff");
        extend(attempt, "running");
        break;
      case Pending::Kind::wait: extend(wait, "waiting"); break;
      case Pending::Kind::backoff: extend(backoff, "backoff"); break;
      case Pending::Kind::incident: extend(incident, "incident"); break;
      case Pending::Kind::watch: break;
    }
  }

  std::vector<Span> spans_;
  std::map<std::pair<Span::Kind, std::string>, std::vector<std::size_t>> open_;
};

}  // namespace loomwork::cli
