// What has happened to one instance, at a few bytes a fact. Its newest part lies in its record, and the rest in pages
// that are written once, so a long history costs a snapshot nothing.
#pragma once

#include <loomwork/journal/catalog.hpp>
#include <loomwork/journal/values.hpp>
#include <loomwork/machine/machine.hpp>

namespace loomwork::detail::journal {

/// Names the nodes of what follows by another shape. It is no FactKind.
inline constexpr std::uint8_t change_of_shape = 127;

struct History {
  static constexpr std::size_t page_size = 2048;

  void add(const Notice& notice, Moment time) {
    constexpr std::size_t longest_detail = 4096;
    const Lapse lapse = std::chrono::floor<Lapse>(time - last);
    last += lapse;
    Packer{tail}(notice.kind, index_of(notice.node), notice.attempt, lapse.count(),
                 notice.detail.substr(0, longest_detail));
  }
  void set_shape(ShapeId shape) { Packer{tail}(change_of_shape, shape); }

  void turn_page(InstanceId id, Annex& annex) {
    if (tail.size() < page_size) return;
    annex.unsent.push_back({key::history(id, pages++), std::string{tail.view()}});
    tail = {};
  }

  std::uint64_t pages = 0;
  Moment last{};  // Each time is written as the difference from the one before, and the first from the start.
  Writer tail;
};

struct Happening {
  FactKind kind;
  std::string step;
  int attempt;
  TimePoint time;
  std::string detail;
};

/// The first `pages` pages, then `tail`.
inline std::vector<Happening> read_history(Source& source, Catalog& catalog, InstanceId id, Moment started,
                                           std::uint64_t pages, std::string_view tail) {
  std::vector<Happening> history;
  const Graph* graph = nullptr;
  Moment time = started;
  const auto read = [&](std::string_view bytes) {
    for (Reader in{bytes}; !in.at_end();) {
      const Unpacker unpack{in};
      if (in.take_raw({static_cast<const char*>(static_cast<const void*>(&change_of_shape)), 1})) {
        graph = &catalog.stored_graph(catalog.at(unpack.next<ShapeId>()));
        continue;
      }
      Unpacker::require(graph != nullptr);
      Happening& next = history.emplace_back();
      NodeId node = none;
      unpack(next.kind, Index{node, graph->nodes.size()}, next.attempt);
      next.time = time += Lapse{in.integer()};
      unpack(next.detail);
      if (node != none) next.step = graph->step_name(node);
    }
  };
  source.naming([&] { return "the history of instance " + to_string(id); },
                [&] {
                  for (std::uint64_t page = 0; page < pages; ++page)
                    read(source.read(key::history(id, page), "a page"));
                  read(tail);
                });
  return history;
}

}  // namespace loomwork::detail::journal
