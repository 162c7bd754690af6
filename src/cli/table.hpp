// Lines text up in columns. Every cell is made printable here, so nothing that goes through a table can forget to be.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "printable.hpp"

namespace loomwork::cli {

class Table {
 public:
  struct Column {
    std::string heading{};
    std::size_t most = 48;  // A longer cell is cut.
    bool aligns_right = false;
  };

  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  /// Requires one cell for each column.
  void add(std::vector<std::string> cells) {
    for (std::size_t at = 0; at < cells.size(); ++at) cells[at] = printable(cells[at], columns_[at].most);
    rows_.push_back(std::move(cells));
  }

  /// A column with nothing in it is left out, and so is a line of headings that are all empty.
  [[nodiscard]] std::string text(const std::string& indent = {}) const {
    std::vector<std::size_t> widths(columns_.size());
    std::vector<std::string> headings;
    for (std::size_t at = 0; at < columns_.size(); ++at) {
      for (const auto& row : rows_) widths[at] = std::max(widths[at], columns_of(row[at]));
      headings.push_back(columns_[at].heading);
      if (widths[at] > 0) widths[at] = std::max(widths[at], columns_of(headings.back()));
    }
    std::string text = line(indent, headings, widths);
    for (const auto& row : rows_) text += line(indent, row, widths);
    return text;
  }

 private:
  [[nodiscard]] std::string line(const std::string& indent, const std::vector<std::string>& cells,
                                 const std::vector<std::size_t>& widths) const {
    std::string text = indent;
    for (std::size_t at = 0; at < cells.size(); ++at) {
      if (widths[at] == 0) continue;
      const std::string gap(widths[at] - columns_of(cells[at]), ' ');
      text.append(columns_[at].aligns_right ? gap + cells[at] : cells[at] + gap).append("  ");
    }
    text.erase(text.find_last_not_of(' ') + 1);
    return text.empty() ? text : text + '\n';
  }

  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace loomwork::cli
