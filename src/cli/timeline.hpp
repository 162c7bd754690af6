// Draws the spans of an instance against time, in a bounded number of lines however long its history.
#pragma once

#include <fmt/core.h>

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "spans.hpp"
#include "table.hpp"
#include "time_text.hpp"

namespace loomwork::cli {

class Timeline {
 public:
  /// Requires some history.
  Timeline(const Details& details, TimePoint now)
      : details_(details), spans_(SpanFinder::spans_of(details, now)), from_(details.history.front().time), to_(from_) {
    for (const Span& span : spans_) {
      from_ = std::min(from_, span.from);
      to_ = std::max(to_, span.to);
    }
  }

  /// Empty if no step has begun.
  [[nodiscard]] std::string text(const std::string& indent) const {
    if (spans_.empty()) return {};
    const std::string length = length_of_time(seconds_between(from_, to_));
    Table table{{{"", 36}, {fmt::format("0{:>{}}", length, width - 1), width}, {"", 12, true}, {"", 44}}};
    std::array<bool, marks.size()> is_used{};
    for (const Row& row : rows()) {
      std::string bar;
      for (const Mark mark : paint(row)) {
        bar += marks[mark].glyph;
        is_used[mark] = true;
      }
      table.add({row.label, bar, time_in(row), outcome_of(row)});
    }
    std::string legend;
    for (std::size_t mark = idle + 1; mark < marks.size(); ++mark) {
      if (is_used[mark])
        legend += fmt::format("{}{} {}", legend.empty() ? "" : "   ", marks[mark].glyph, marks[mark].meaning);
    }
    return table.text(indent) + '\n' + indent + legend + '\n';
  }

 private:
  static constexpr std::size_t width = 40;
  static constexpr std::size_t most_rows = 40;  // With the rest of `show`, about a tall screen.

  /// Where two fall in one cell, the later one here is drawn.
  enum Mark : std::uint8_t { idle, rest, work, undo, stall, failure, ongoing };
  struct Look {
    std::string_view glyph;
    std::string_view meaning;
  };
  static constexpr std::array<Look, 7> marks{{{"·", ""},
                                              {"░", "wait"},
                                              {"█", "step"},
                                              {"▒", "compensation"},
                                              {"!", "incident"},
                                              {"×", "did not complete"},
                                              {"►", "not ended"}}};

  struct Row {
    std::string label;
    std::vector<const Span*> spans;
  };

  [[nodiscard]] static std::string label_of(const Span& span, bool counts_attempts) {
    std::string label = printable(span.step, 36);
    if (counts_attempts && span.kind == Span::Kind::attempt && span.attempt > 1)
      label = fmt::format("{}, attempt {}", printable(span.step, 22), span.attempt);
    return label;
  }

  /// A row for each span; or, if those are too many, for each step; or for the first and last steps and one for the
  /// rest.
  [[nodiscard]] std::vector<Row> rows() const {
    std::vector<Row> rows;
    const bool merges = spans_.size() > most_rows;
    std::map<std::string_view, std::size_t> row_of;
    for (const Span& span : spans_) {
      const std::size_t at = merges ? row_of.try_emplace(span.step, rows.size()).first->second : rows.size();
      if (at == rows.size()) rows.push_back({label_of(span, !merges), {}});
      rows[at].spans.push_back(&span);
    }
    if (rows.size() <= most_rows) return rows;
    const auto first = rows.begin() + (most_rows / 2);
    const auto last = rows.end() - ((most_rows / 2) - 1);
    for (auto row = first + 1; row != last; ++row)
      first->spans.insert(first->spans.end(), row->spans.begin(), row->spans.end());
    first->label = fmt::format("({} more steps)", last - first);
    rows.erase(first + 1, last);
    return rows;
  }

  [[nodiscard]] Mark mark_of(const Span& span) const {
    if (span.kind == Span::Kind::incident) return stall;
    if (span.kind != Span::Kind::attempt) return rest;
    return details_.undoes.contains(span.step) ? undo : work;
  }

  [[nodiscard]] std::array<Mark, width> paint(const Row& row) const {
    const double whole = seconds_between(from_, to_);
    const auto cell = [&](TimePoint time) {
      return whole > 0 ? std::min(static_cast<std::size_t>(seconds_between(from_, time) / whole * width), width - 1)
                       : 0;
    };
    std::array<Mark, width> cells{};
    for (const Span* span : row.spans) {
      const std::size_t last = cell(span->to);
      for (std::size_t at = cell(span->from); at <= last; ++at) cells[at] = std::max(cells[at], mark_of(*span));
      if (span->end == Span::End::badly) cells[last] = std::max(cells[last], failure);
      if (span->end == Span::End::not_yet) cells[last] = ongoing;
    }
    return cells;
  }

  static std::string time_in(const Row& row) {
    if (row.spans.size() == 1 && row.spans.front()->end == Span::End::unrecorded) return "?";
    double seconds = 0;
    for (const Span* span : row.spans) seconds += seconds_between(span->from, span->to);
    return length_of_time(seconds);
  }

  [[nodiscard]] std::string outcome_of(const Row& row) const {
    if (row.spans.size() == 1) {
      const Span& span = *row.spans.front();
      const auto undone = details_.undoes.find(span.step);
      if (undone == details_.undoes.end() || span.kind != Span::Kind::attempt) return span.outcome;
      return span.end == Span::End::badly ? span.outcome : fmt::format("{}, undoes {}", span.outcome, undone->second);
    }
    std::map<std::string_view, std::size_t> counts;
    for (const Span* span : row.spans) {
      if (span->kind != Span::Kind::backoff || span->end == Span::End::not_yet)
        ++counts[std::string_view{span->outcome}.substr(0, span->outcome.find_first_of(":,"))];
    }
    std::string text;
    for (const auto& [outcome, count] : counts)
      text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, outcome);
    return text;
  }

  const Details& details_;
  std::vector<Span> spans_;
  TimePoint from_;
  TimePoint to_;
};

}  // namespace loomwork::cli
