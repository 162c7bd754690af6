// The outside record: what steps did and what callers were told, kept where the engine cannot take it back.
#pragma once

#include <functional>
#include <loomwork/loomwork.hpp>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace test {

using namespace loomwork;

struct Line {
  enum class Kind : char {
    ran = 'r',       // A step or a compensation has had its effect.
    told = 't',      // An observer has heard that `step` completed.
    reached = 'c',   // The caller of `order` has got to the stage `count`.
    retrying = 'y',  // It is about to call retry().
    wrong = 'w',     // `values` says what it saw that cannot be right.
  };

  Kind kind = Kind::wrong;
  int order = -1;
  int count = 0;  // Of a step, its attempt.
  std::string instance{};
  std::string step{};
  std::string key{};
  std::string trail{};  // The steps whose writes it saw, each with a space after it.
  std::string values{};
};

/// Threads: call from any.
using Record = std::function<void(const Line&)>;

inline std::string to_text(const Line& line) {
  std::string text{static_cast<char>(line.kind)};
  for (const std::string& field : {std::to_string(line.order), std::to_string(line.count), line.instance, line.step,
                                   line.key, line.trail, line.values})
    text.append(field).push_back('\t');
  text.push_back('\n');
  return text;
}

inline Line parse_line(const std::string& text) {
  std::size_t at = 1;
  const auto next = [&] {
    const std::size_t end = text.find('\t', at);
    if (end == std::string::npos) throw std::runtime_error{"not a line of the record: " + text};
    const std::size_t start = std::exchange(at, end + 1);
    return text.substr(start, end - start);
  };
  return {static_cast<Line::Kind>(text.at(0)),
          std::stoi(next()),
          std::stoi(next()),
          next(),
          next(),
          next(),
          next(),
          next()};
}

inline std::vector<std::string> words_in(const std::string& trail) {
  std::vector<std::string> words;
  for (std::size_t at = 0, end = 0; (end = trail.find(' ', at)) != std::string::npos; at = end + 1)
    words.push_back(trail.substr(at, end - at));
  return words;
}

/// An observer hears only of what is durable, so each line of its is proof of a commit.
class Witness : public Observer {
 public:
  explicit Witness(Record record) : record_(std::move(record)) {}

  void on_fact(const Fact& fact) override {
    if (fact.kind == FactKind::step_completed)
      record_({.kind = Line::Kind::told, .instance = to_string(fact.instance), .step = fact.step});
  }
  void on_callback_error(const Error& error) override { record_({.values = "a callback threw: " + error.message}); }

 private:
  Record record_;
};

}  // namespace test
