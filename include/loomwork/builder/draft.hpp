// A sequence under construction. The chain's types refuse most misuse; this catches what a kept variable lets past.
#pragma once

#include <loomwork/builder/part.hpp>
#include <loomwork/graph/workflow.hpp>
#include <string>
#include <string_view>

namespace loomwork::detail {

class Draft {
 public:
  explicit Draft(std::string name = {}) : name_(std::move(name)) {}

  void append(Part part);
  /// Appends a construct and returns its body. Unless it is `whole`, it needs more before anything may follow.
  Body& open(PartKind kind, std::string_view name, bool whole);
  /// Adds a part to the construct that was opened last, which is then the target of modifiers.
  Body& extend(PartKind kind, std::string_view call, Part part, bool whole);
  /// Ends that construct, which is then the target of modifiers.
  Body& close(PartKind kind, std::string_view call);
  void add_output(const Named& from, const Named& to);

  [[nodiscard]] Part& target();
  [[nodiscard]] Tally& tally() { return own(root_.body).tally; }
  void set_version(int version) { version_ = version; }

  [[nodiscard]] Part as_part() const;
  [[nodiscard]] Workflow build() const;

 private:
  enum class Focus : std::uint8_t { nothing, last, inside_last };

  void require_whole();
  Body& opened(PartKind kind, std::string_view call);

  std::string name_;
  int version_ = 1;
  Part root_;
  Part discarded_;  // Takes what a misuse would have changed.
  Focus focus_ = Focus::nothing;
  bool is_open_ = false;
  bool is_whole_ = true;
};

}  // namespace loomwork::detail
