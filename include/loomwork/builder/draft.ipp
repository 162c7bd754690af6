#pragma once

#include <algorithm>
#include <loomwork/builder/compiler.hpp>
#include <loomwork/builder/draft.hpp>
#include <loomwork/support/text.hpp>

namespace loomwork::detail {

LOOMWORK_INLINE void Tally::report(std::string problem) {
  if (std::ranges::find(problems, problem) == problems.end()) problems.push_back(std::move(problem));
}

LOOMWORK_INLINE void Tally::admit(Part& part) {
  ++parts;
  if (!part.body) return;
  const Tally& inner = part.body->tally;
  for (const std::string& problem : inner.problems) report(problem);
  if (inner.depth >= deepest) {
    report("its fragments nest more than 1,000 deep");
  } else if (parts + inner.parts > most_parts) {
    report("it has more than 16,777,216 steps");
  } else {
    parts += inner.parts;
    depth = std::max(depth, inner.depth + 1);
    return;
  }
  part = {};
}

LOOMWORK_INLINE void Draft::require_whole() {
  if (is_whole_) return;
  tally().report(concat({"a ", in_quotes(root_.body->parts.back().name.view()),
                         " is not finished: it lacks its do_, join, catch_ or finally_"}));
  is_whole_ = true;
}

LOOMWORK_INLINE void Draft::append(Part part) {
  require_whole();
  Body& body = own(root_.body);
  body.tally.admit(part);
  body.parts.push_back(std::move(part));
  focus_ = Focus::last;
  is_open_ = false;
}

LOOMWORK_INLINE Body& Draft::open(PartKind kind, std::string_view name, bool whole) {
  append({.kind = kind, .name = Name{name}});
  focus_ = whole ? Focus::last : Focus::nothing;
  is_open_ = true;
  is_whole_ = whole;
  return own(root_.body->parts.back().body);
}

LOOMWORK_INLINE Body& Draft::opened(PartKind kind, std::string_view call) {
  if (is_open_ && root_.body->parts.back().kind == kind) return own(own(root_.body).parts.back().body);
  tally().report(concat({call, " was called on a block that has ended"}));
  return own(discarded_.body);
}

LOOMWORK_INLINE Body& Draft::extend(PartKind kind, std::string_view call, Part part, bool whole) {
  tally().admit(part);
  Body& body = opened(kind, call);
  body.parts.push_back(std::move(part));
  if (&body == discarded_.body.get()) return body;
  focus_ = Focus::inside_last;
  is_whole_ = whole;
  return body;
}

LOOMWORK_INLINE Body& Draft::close(PartKind kind, std::string_view call) {
  Body& body = opened(kind, call);
  if (&body == discarded_.body.get()) return body;
  focus_ = Focus::last;
  is_open_ = false;
  is_whole_ = true;
  return body;
}

LOOMWORK_INLINE void Draft::add_output(const Named& from, const Named& to) {
  Part& part = target();
  if (part.kind == PartKind::call) {
    own(part.body).call.outputs.push_back({from.id(), to.id()});
    own(part.modifiers).declared.push_back({from.id(), &from.type()});
  } else {
    tally().report(concat({"output(", from.name(), ") does not follow a child()"}));
  }
}

LOOMWORK_INLINE Part& Draft::target() {
  if (focus_ == Focus::nothing) {
    tally().report("a modifier has no step before it");
    return discarded_;
  }
  Part& last = own(root_.body).parts.back();
  return focus_ == Focus::last ? last : own(last.body).parts.back();
}

LOOMWORK_INLINE Part Draft::as_part() const {
  if (is_whole_) return root_;
  Draft copy = *this;
  copy.require_whole();
  return copy.root_;
}

LOOMWORK_INLINE Workflow Draft::build() const { return Compiler{name_, version_, as_part()}.compile(); }

}  // namespace loomwork::detail
