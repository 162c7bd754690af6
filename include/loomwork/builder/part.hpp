// A definition as the builder holds it: a tree whose subtrees are shared, and copied only when written to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <loomwork/activity/activity.hpp>
#include <loomwork/graph/graph.hpp>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace loomwork::detail {

enum class PartKind : std::uint8_t { activity, sequence, dag, choice, loop, parallel, attempt, wait, call, seal };

struct Body;
struct Modifiers;

struct Part {
  PartKind kind = PartKind::sequence;
  bool name_is_given = false;
  Name name{};
  Activity activity{};
  std::shared_ptr<Modifiers> modifiers{};
  std::shared_ptr<Body> body{};
};

struct Modifiers {
  std::optional<Retry> retry;
  std::optional<Duration> timeout;
  std::optional<Part> compensation;
  std::optional<Lane> lane;
  bool at_most_once = false;
  bool incident_on_failure = false;
  bool restarts_as_unit = false;
  std::vector<Declared> declared;
  Condition when;  // These two are for a node of a Dag.
  bool skips_dependents = false;
};

/// What is known of a whole fragment before it is compiled, so that an absurd one is refused at once.
struct Tally {
  static constexpr std::size_t most_parts = std::size_t{1} << 24U;
  static constexpr std::size_t deepest = 1000;  // Compiling and destroying a tree recurse this deep.

  std::size_t parts = 0;
  std::size_t depth = 0;
  std::vector<std::string> problems;

  /// Counts a part that is being added. One past a limit is emptied, and leaves a problem.
  void admit(Part& part);
  void report(std::string problem);
};

struct Body {
  struct Link {
    std::uint32_t before;
    std::uint32_t after;
  };

  std::vector<Part> parts;
  std::vector<EdgeRule> rules;   // choice, loop: the condition. wait: one for each part.
  std::vector<Catcher> catches;  // attempt: parts are the body, one for each catch, and perhaps a finalizer.
  std::vector<Link> links;       // dag
  std::optional<int> quorum;     // parallel: how many branches win.
  CallInfo call;
  Tally tally;  // sequence, dag
};

/// The object behind `pointer`, which this makes the caller's alone.
template <class T>
T& own(std::shared_ptr<T>& pointer) {
  if (pointer.use_count() != 1) [[unlikely]]
    pointer = pointer ? std::make_shared<T>(*pointer) : std::make_shared<T>();
  return *pointer;
}

}  // namespace loomwork::detail
