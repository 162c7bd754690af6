// Reads instances from the journal's records, with no engine and none of the code that wrote them.
#include "inspect.hpp"

#include <loomwork/journal/recovery.hpp>
#include <loomwork/sqlite.hpp>

namespace loomwork::cli {
namespace {

using namespace detail;
using namespace detail::journal;

std::vector<std::string> signals_at(const Graph& graph, NodeId wait) {
  std::vector<std::string> signals;
  for (const Edge& edge : graph.edges_of(graph.nodes[wait])) {
    const EdgeRule& rule = graph.rules[edge.rule];
    if (!rule.delay && !rule.signal.empty()) signals.emplace_back(rule.signal.view());
  }
  return signals;
}

/// Plumbing has no name, so it goes by that of the nearest block around it.
std::string name_near(const Graph& graph, NodeId node) {
  while (graph.infos[node].name.empty() && graph.infos[node].scope != root_scope)
    node = graph.scopes[graph.infos[node].scope].node;
  return graph.step_name(node);
}

std::optional<Pending::Kind> kind_of(const Token& token) {
  using enum Pending::Kind;
  if (token.state == TokenState::incident) return std::nullopt;  // It is among the state's incidents.
  if (token.is_out()) return token.at->kind == NodeKind::call ? child : running;
  if (token.state == TokenState::backing_off) return backoff;
  if (token.state == TokenState::waiting) return token.role == Role::watcher ? watch : wait;
  return std::nullopt;
}

std::vector<Pending> pending_in(const Restored& instance) {
  const State& state = instance.state;
  const auto at = [&](const Token& token, Pending::Kind kind) {
    Pending place{kind, name_near(*state.graph, token.node), static_cast<int>(token.attempt)};
    if (token.state == TokenState::waiting) place.signals = signals_at(*state.graph, token.node);
    if (state.has_wall_timer(token)) place.due = TimePoint{Duration{token.due}};
    const auto child = instance.account.children.find(token.visit);
    if (child != instance.account.children.end()) place.child = child->second;
    return place;
  };
  std::vector<Pending> pending;
  if (state.rarities) {
    for (const auto& [visit, incident] : state.rarities->incidents)
      pending.emplace_back(at(*incident.token, Pending::Kind::incident)).message = incident.fault->error.message;
  }
  std::vector<Token*> tokens = state.all_tokens();
  std::ranges::sort(tokens, {}, &Token::visit);
  for (const Token* token : tokens) {
    if (const auto kind = kind_of(*token)) pending.push_back(at(*token, *kind));
  }
  return pending;
}

std::map<std::string, std::string> compensations_in(const Graph& graph) {
  std::map<NodeId, NodeId> undone_by;
  for (NodeId node = 0; node < graph.nodes.size(); ++node) {
    if (graph.policy_of(node).compensation != none) undone_by[graph.policy_of(node).compensation] = node;
  }
  std::map<std::string, std::string> undoes;
  for (NodeId node = 0; !undone_by.empty() && node < graph.nodes.size(); ++node) {
    NodeId around = node;
    while (!undone_by.contains(around) && graph.infos[around].scope != root_scope)
      around = graph.scopes[graph.infos[around].scope].node;
    if (undone_by.contains(around) && !graph.infos[node].name.empty())
      undoes[graph.step_name(node)] = graph.step_name(undone_by[around]);
  }
  return undoes;
}

class View : Pinned {
 public:
  explicit View(const std::filesystem::path& path)
      : store_(sqlite_store(path, {.read_only = true})), archive_(*store_) {
    try {
      std::vector<Filing> recovered = Recovery{archive_}.fold();
      archive_.accept(recovered);
    } catch (const StoreDamaged& damage) {
      log_damage_ = damage.what();  // The records still tell much, just when someone most needs to look.
    }
  }
  ~View() = default;

  Page list(const Filter& filter) {
    Selection selection{{}, statuses_for(filter), filter.after, filter.started_from, filter.started_before};
    for (const Definition* definition : archive_.catalog.named(filter.workflow))
      selection.shapes.push_back(definition->number);
    Page page{{}, false, log_damage_};
    archive_.select(selection, {}, [&](const Hit& hit) {
      std::optional<Overview> found = overview_of(hit);
      if (!found || (filter.status && found->status != filter.status && hit.status != filter.status)) return true;
      page.has_more = page.instances.size() == filter.limit;
      if (!page.has_more) page.instances.push_back(std::move(*found));
      return !page.has_more;
    });
    return page;
  }

  Details details(InstanceId id) {
    std::optional<Details> found;
    try {
      with_record(id, [&](std::string_view record, const Summary& summary) { found = read(id, record, summary); });
    } catch (const StoreDamaged& damage) {
      const std::optional<Hit> listed = archive_.listing_of(id);
      if (!listed) throw;
      found = Details{damaged(*listed, damage)};
    }
    if (!found && !log_damage_.empty()) throw StoreDamaged{log_damage_};
    if (!found) throw StoreError{concat({store_->name(), " has no instance ", to_string(id)})};
    found->log_damage = log_damage_;
    return std::move(*found);
  }

 private:
  /// No index knows of damage, so the search for incidents reads every unfinished instance.
  static std::vector<Status> statuses_for(const Filter& filter) {
    if (filter.status == Status::incident) return {unfinished_statuses.begin(), unfinished_statuses.end()};
    return filter.status ? std::vector{*filter.status} : Archive::every_status();
  }

  /// Does nothing if there is no such instance.
  template <class Use>
  void with_record(InstanceId id, const Use& use) {
    archive_.source.naming([&] { return "instance " + to_string(id); },
                           [&] {
                             const std::optional<std::string> record = archive_.record(id, mark_);
                             if (!record) return;
                             if (const Summary summary = summary_in(*record); !summary.is_stub) use(*record, summary);
                           });
  }

  std::optional<Overview> overview_of(const Hit& hit) {
    std::optional<Overview> found;
    try {
      with_record(hit.id, [&](std::string_view record, const Summary& summary) {
        found = summarise(hit.id, summary);
        if (summary.status != Status::failed && summary.status != Status::incident) return;
        Restored instance{archive_, hit.id, summary.shape, Transients::are_lost};
        restore(record, instance.setting, instance.account, instance.state);
        if (const Error* error = instance.state.error()) found->error = *error;
      });
    } catch (const StoreDamaged& damage) {
      return damaged(hit, damage);
    }
    return found;
  }

  Overview summarise(InstanceId id, const Summary& summary) {
    const Definition& definition = archive_.catalog.at(summary.shape);
    Overview overview{id, definition.name, definition.version, summary.status, summary.key, summary.parent};
    overview.started = summary.started;
    if (has_ended(summary.status)) overview.ended = summary.updated;
    return overview;
  }

  Overview damaged(const Hit& listed, const StoreDamaged& damage) {
    const Definition& definition = archive_.catalog.at(listed.shape);
    Overview overview{listed.id, definition.name, definition.version, Status::incident};
    overview.error = Error{.message = damage.what()};
    overview.damage = damage.what();
    return overview;
  }

  Details read(InstanceId id, std::string_view record, const Summary& summary) {
    Restored instance{archive_, id, summary.shape, Transients::are_lost};
    restore(record, instance.setting, instance.account, instance.state);
    Details details{summarise(id, summary)};
    if (const Error* error = instance.state.error()) details.overview.error = *error;
    for (const Entry& entry : instance.state.variables->entries()) {
      if (const Encoded* value = Encoded::in(entry.value)) details.variables.emplace(entry.name.view(), value->bytes());
    }
    details.pending = pending_in(instance);
    details.undoes = compensations_in(*instance.state.graph);
    try {
      const History& history = instance.account.history;
      for (Happening& each :
           read_history(archive_.source, archive_.catalog, id, summary.started, history.pages, history.tail.view()))
        details.history.push_back({each.kind, std::move(each.step), each.attempt, each.time, std::move(each.detail)});
    } catch (const StoreDamaged& damage) {
      details.overview.damage = damage.what();  // The instance can go on without its history.
    }
    return details;
  }

  std::shared_ptr<Store> store_;
  Archive archive_;
  Archive::Bookmark mark_{.store_is_still = true};
  std::string log_damage_;
};

}  // namespace

Page list_instances(const std::filesystem::path& store, const Filter& filter) { return View{store}.list(filter); }

Details inspect(const std::filesystem::path& store, InstanceId id) { return View{store}.details(id); }

}  // namespace loomwork::cli
