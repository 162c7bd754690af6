// Matches the workflows that an engine is given to the shapes in its store.
#pragma once

#include <loomwork/journal/committer.hpp>
#include <map>
#include <memory>
#include <mutex>

namespace loomwork::detail::durable {

using namespace journal;

inline std::string describe_version(std::string_view name, int version) {
  return concat({"workflow ", in_quotes(name), " version ", std::to_string(version)});
}

/// Threads: call from any.
class Definitions : Pinned {
 public:
  struct Enrolled {
    Definition* definition;
    const Graph* graph;  // To run the instance on.
    /// It has the shape of the enrolled graph but other code, which an instance would lose by leaving memory.
    bool is_twin;
  };

  Definitions(Archive& archive, Committer& committer) : archive_(archive), committer_(committer) {}
  ~Definitions() = default;

  /// For an engine's `.workflows`. Throws DefinitionError if unfinished instances of theirs could not go on.
  void enrol_all(const std::vector<Workflow>& workflows) {
    const std::lock_guard lock{mutex_};
    std::vector<const Graph*> graphs;
    graphs.reserve(workflows.size());
    for (const Workflow& workflow : workflows) graphs.push_back(workflow.graph().get());
    add(graphs);
    for (const auto& [version, live] : live_) {
      for (Definition* stored : archive_.catalog.named(version.first)) {
        if (stored->live == nullptr && has_unfinished(*stored)) refuse_missing(*stored);
      }
    }
  }

  /// Also enrols its children. Throws DefinitionError, with nothing changed.
  [[nodiscard]] Enrolled enrol(const Graph& graph) {
    for (const std::atomic<Definition*>& each : first_enrolled_) {
      Definition* const definition = each.load();
      if (definition != nullptr && definition->live == &graph) return {definition, &graph, false};
    }
    std::unique_lock lock{mutex_};
    auto found = live_.find({graph.name, graph.version});
    const bool is_new = found == live_.end();
    if (is_new) {
      add({&graph});
      found = live_.find({graph.name, graph.version});
    }
    Live& live = found->second;
    if (&graph != live.graph.get() && &graph != live.twin.get()) {
      require_same(*live.definition, shape_of(graph), graph);
      live.twin = keep(graph);
      live.twin_differs = !has_same_code(graph, *live.graph);
    }
    const bool is_twin = &graph != live.graph.get() && live.twin_differs;
    const Enrolled enrolled{live.definition, is_twin ? &graph : live.graph.get(), is_twin};
    lock.unlock();
    if (is_new && on_enrolled) on_enrolled();
    return enrolled;
  }

  [[nodiscard]] std::vector<ShapeId> live_shapes() {
    std::vector<ShapeId> shapes;
    const std::lock_guard lock{mutex_};
    shapes.reserve(live_.size());
    for (const auto& [name, live] : live_) shapes.push_back(live.definition->number);
    return shapes;
  }
  [[nodiscard]] std::shared_ptr<const CatchTypes> catch_types() {
    const std::lock_guard lock{mutex_};
    return catch_types_;
  }

  Callback<void()> on_enrolled;

 private:
  using Version = std::pair<std::string_view, int>;
  struct Live {
    Definition* definition;
    std::shared_ptr<const Graph> graph;
    std::shared_ptr<const Graph> twin{};  // The last, so that using it again costs nothing.
    bool twin_differs = false;
  };

  static std::shared_ptr<const Graph> keep(const Graph& graph) {
    graph.retain();
    return {&graph, [](const Graph* last) { last->release(); }};
  }

  void add(std::vector<const Graph*> graphs) {
    std::map<Version, std::pair<const Graph*, Shape>> added;
    std::set<const Graph*> seen;
    for (std::size_t i = 0; i < graphs.size(); ++i) {
      const Graph& graph = *graphs[i];
      if (!seen.insert(&graph).second) continue;
      for (const CallInfo& call : graph.calls) {
        if (call.graph) graphs.push_back(call.graph.get());
      }
      const Shape shape = shape_of(graph);
      if (const auto found = live_.find({graph.name, graph.version}); found != live_.end()) {
        require_same(*found->second.definition, shape, graph);
      } else if (const auto [first, is_new] = added.try_emplace({graph.name, graph.version}, &graph, shape); is_new) {
        require_storable(graph);
        require_unchanged(graph, shape);
      } else if (first->second.second != shape) {
        refuse_namesake(graph);
      }
    }
    Changes changes;
    std::vector<Definition*> definitions;
    for (const auto& [version, entry] : added) {
      const Graph& graph = *entry.first;
      Definition& definition = archive_.catalog.put(graph.name, graph.version, entry.second, changes);
      live_.emplace(version, Live{&definition, keep(graph)});
      add_catch_types(graph);
      definitions.push_back(&definition);
    }
    committer_.submit(std::move(changes));
    // Only now, so that no instance is logged before its shape.
    for (std::size_t i = 0, place = live_.size() - added.size(); i < added.size(); ++i, ++place) {
      definitions[i]->live = live_.at({definitions[i]->name, definitions[i]->version}).graph.get();
      if (place < first_enrolled_.size()) first_enrolled_[place] = definitions[i];
    }
  }

  void add_catch_types(const Graph& graph) {
    CatchTypes types = *catch_types_;
    for (const ScopeInfo& scope : graph.scopes) {
      for (const Catcher& each : scope.catches) {
        if (each.matches != nullptr && std::ranges::count(types, each.type, &Catcher::type) == 0) types.push_back(each);
      }
    }
    catch_types_ = std::make_shared<const CatchTypes>(std::move(types));
  }

  static void require_storable(const Graph& graph) {
    const auto require = [&](const char* kind, const Name& name, const Type* type) {
      if (type == nullptr || type->suits_a_store()) return;
      throw DefinitionError{concat({"workflow ", in_quotes(graph.name), ": ",
                                    why_unstorable(concat({kind, " ", in_quotes(name.view())}), *type)})};
    };
    for (const SignalInfo& signal : graph.signals) require("signal", signal.name, signal.payload);
    for (const Declared& variable : graph.declared) require("variable", variable.name, variable.type);
  }

  void require_same(const Definition& definition, const Shape& shape, const Graph& graph) {
    if (archive_.catalog.shape(definition) != shape) refuse_namesake(graph);
  }
  [[noreturn]] static void refuse_namesake(const Graph& graph) {
    throw DefinitionError{
        concat({"two different workflows are both ", in_quotes(graph.name), " version ", std::to_string(graph.version),
                ", and a store knows them by that alone: give one another name or .version()"})};
  }

  void require_unchanged(const Graph& graph, const Shape& shape) {
    for (Definition* stored : archive_.catalog.named(graph.name)) {
      if (stored->version != graph.version || archive_.catalog.shape(*stored).structure == shape.structure ||
          !has_unfinished(*stored))
        continue;
      throw DefinitionError{
          concat({describe_version(graph.name, graph.version), " has changed, and ", archive_.source.store.name(),
                  " has unfinished instances of it: ", describe_change(archive_.catalog.stored_graph(*stored), graph),
                  ". Keep the old one in .workflows until they have ended or are migrated,",
                  " and give the new one another .version()"})};
    }
  }
  [[noreturn]] void refuse_missing(const Definition& stored) const {
    throw DefinitionError{
        concat({describe_version(stored.name, stored.version), " is missing, and ", archive_.source.store.name(),
                " has unfinished instances of it. Keep it in .workflows, beside the newer one, until "
                "they have ended or are migrated"})};
  }

  bool has_unfinished(const Definition& stored) {
    bool found = false;
    archive_.select({{stored.number}, {unfinished_statuses.begin(), unfinished_statuses.end()}}, {},
                    [&](const Hit&) { return !(found = true); });
    return found;
  }

  Archive& archive_;
  Committer& committer_;
  std::array<std::atomic<Definition*>, 8> first_enrolled_{};  // Found with no lock.
  std::mutex mutex_;                                          // Guards what follows.
  std::map<Version, Live> live_;
  std::shared_ptr<const CatchTypes> catch_types_ = std::make_shared<const CatchTypes>();
};

}  // namespace loomwork::detail::durable
