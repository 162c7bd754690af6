// Draws a graph. One walk decides what is shown; Mermaid and Graphviz only spell it.
#pragma once

#include <loomwork/graph/graph.hpp>
#include <loomwork/graph/workflow.hpp>
#include <loomwork/support/text.hpp>
#include <string>
#include <vector>

namespace loomwork {
namespace detail {

enum class Outline : std::uint8_t { box, diamond, rounded, dot };

struct MermaidSyntax {
  static std::string escape(std::string_view text) {
    std::string escaped;
    for (const char c : text) {
      const bool special = std::string_view{"\"#<>&`%|$:\\"}.find(c) != std::string_view::npos || (c >= 0 && c < ' ');
      escaped += special ? concat({"#", std::to_string(static_cast<int>(c)), ";"}) : std::string(1, c);
    }
    return in_quotes(escaped.empty() ? " " : escaped);
  }
  static std::string begin(std::string_view /*name*/) { return "flowchart TD\n"; }
  static std::string end() { return {}; }
  static std::string begin_group(std::string_view id, std::string_view label) {
    return concat({"  subgraph ", id, "[", escape(label), "]\n"});
  }
  static std::string end_group() { return "  end\n"; }
  static std::string node(std::string_view id, Outline shape, std::string_view label) {
    constexpr std::array<std::pair<std::string_view, std::string_view>, 4> brackets{
        {{"[", "]"}, {"{", "}"}, {"([", "])"}, {"((", "))"}}};
    const auto& [open, close] = brackets[static_cast<std::size_t>(shape)];
    return concat({"  ", id, open, escape(label), close, "\n"});
  }
  static std::string edge(std::string_view from, std::string_view to, std::string_view label, bool dashed) {
    return concat(
        {"  ", from, dashed ? " -.->" : " -->", label.empty() ? "" : "|" + escape(label) + "|", " ", to, "\n"});
  }
};

struct GraphvizSyntax {
  static std::string escape(std::string_view text) {
    std::string escaped;
    for (const char c : text) {
      if (c == '"' || c == '\\') escaped += '\\';
      escaped += c >= 0 && c < ' ' ? ' ' : c;
      if (c == '&') escaped += "amp;";
    }
    return in_quotes(escaped);
  }
  static std::string begin(std::string_view name) { return concat({"digraph ", escape(name), " {\n"}); }
  static std::string end() { return "}\n"; }
  static std::string begin_group(std::string_view id, std::string_view label) {
    return concat({"  subgraph cluster_", id, " {\n  label=", escape(label), ";\n"});
  }
  static std::string end_group() { return "  }\n"; }
  static std::string node(std::string_view id, Outline shape, std::string_view label) {
    constexpr std::array<std::string_view, 4> shapes{"box", "diamond", "oval", "point"};
    return concat({"  ", id, " [shape=", shapes[static_cast<std::size_t>(shape)], ", label=", escape(label), "];\n"});
  }
  static std::string edge(std::string_view from, std::string_view to, std::string_view label, bool dashed) {
    return concat({"  ", from, " -> ", to, " [label=", escape(label), dashed ? ", style=dashed" : "", "];\n"});
  }
};

/// A scope is a group; its edges start and end at a dot on its border, which stands for the scope's node.
template <class Syntax>
class Drawing {
 public:
  explicit Drawing(const Graph& graph) : graph_(graph), members_(graph.scopes.size()) {}

  std::string draw() && {
    for (NodeId id = 0; id < graph_.nodes.size(); ++id) members_[graph_.infos[id].scope].push_back(id);
    text_ = Syntax::begin(graph_.name);
    draw_members(root_scope);
    for (NodeId id = 0; id < graph_.nodes.size(); ++id) draw_edges(id);
    return text_ + Syntax::end();
  }

 private:
  static std::string id_of(NodeId node) { return "n" + std::to_string(node); }

  void draw_members(ScopeId scope) {  // NOLINT(misc-no-recursion): as deep as scopes nest, which is limited
    for (const NodeId id : members_[scope]) {
      if (graph_.nodes[id].kind != NodeKind::scope) {
        text_ += Syntax::node(id_of(id), shape_of(id), label_of(id));
        continue;
      }
      text_ += Syntax::begin_group("s" + std::to_string(id), graph_.step_name(id));
      text_ += Syntax::node(id_of(id), Outline::dot, "");
      draw_members(graph_.infos[id].detail);
      text_ += Syntax::end_group();
    }
  }

  void draw_edges(NodeId id) {
    const auto aside = [&](NodeId to, std::string_view label) {
      if (to != none) text_ += Syntax::edge(id_of(id), id_of(to), label, true);
    };
    const Node& node = graph_.nodes[id];
    for (const Edge& edge : graph_.edges_of(node)) {
      text_ += Syntax::edge(id_of(id), id_of(edge.target), label_of(node, graph_.rules[edge.rule]), false);
    }
    aside(graph_.policy_of(id).compensation, "undo");
    if (node.kind != NodeKind::scope) return;
    const ScopeInfo& scope = graph_.scopes[graph_.infos[id].detail];
    text_ += Syntax::edge(id_of(id), id_of(scope.start), "", false);
    aside(scope.finalizer, "finally");
    for (const Catcher& each : scope.catches) aside(each.handler, each.code ? "catch " + *each.code : "catch");
    for (const NodeId watcher : scope.watchers) aside(watcher, "");
  }

  [[nodiscard]] Outline shape_of(NodeId id) const {
    switch (graph_.nodes[id].kind) {
      case NodeKind::activity:
      case NodeKind::call: return Outline::box;
      case NodeKind::choose_one:
      case NodeKind::choose_some: return Outline::diamond;
      case NodeKind::fork:
      case NodeKind::finish: return Outline::dot;
      default: return Outline::rounded;
    }
  }

  [[nodiscard]] std::string label_of(NodeId id) const {
    std::string name = graph_.step_name(id);
    if (!name.empty()) return name;
    if (graph_.nodes[id].kind == NodeKind::raise) return "fail";
    return graph_.nodes[id].kind == NodeKind::wait ? "timer" : "";
  }

  static std::string label_of(const Node& source, const EdgeRule& rule) {
    if (rule.condition) return "yes";
    if (rule.delay) return "after " + describe(*rule.delay);
    if (source.kind == NodeKind::choose_one || source.kind == NodeKind::choose_some) return "no";
    return std::string{rule.signal.view()};
  }

  const Graph& graph_;
  std::vector<std::vector<NodeId>> members_;
  std::string text_;
};

}  // namespace detail

LOOMWORK_INLINE std::string Workflow::to_mermaid() const {
  return detail::Drawing<detail::MermaidSyntax>{*graph_}.draw();
}

LOOMWORK_INLINE std::string Workflow::to_graphviz() const {
  return detail::Drawing<detail::GraphvizSyntax>{*graph_}.draw();
}

}  // namespace loomwork
