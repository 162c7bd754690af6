// Brings instances into memory, and sends idle ones away. A parent and its children point at each other, so a family
// comes and goes as a whole.
#pragma once

#include <loomwork/durable/stored_ledger.hpp>
#include <loomwork/runtime/launch.hpp>
#include <loomwork/runtime/visit.hpp>

namespace loomwork::detail::durable {

/// Threads: call from any.
class Loader : Pinned {
 public:
  /// Told of each instance that leaves with a timer set.
  using OnLeft = Callback<void(ShapeId, TimePoint, InstanceId)>;

  Loader(Vault& vault, OnLeft on_left) : vault_(vault), on_left_(std::move(on_left)) {}
  ~Loader() = default;

  /// The instance, pinned; or null. One that has ended, is damaged, or whose workflow the engine lacks, is an inert
  /// copy.
  [[nodiscard]] ActorRef load(InstanceId id, Archive::Bookmark& mark) {
    if (ActorRef resident = vault_.residents.find(id, true)) return resident;
    const Visit visit{vault_.runtime};
    Worker& worker = visit.worker();
    std::unique_lock lock{loading_};
    if (ActorRef resident = vault_.residents.find(id, true)) return resident;
    vault_.require_open();
    // A purge may take a large value after its record was read, so damage counts only when it is seen twice.
    for (bool is_second_try = false;; is_second_try = true) {
      std::vector<ActorRef> family;
      try {
        ActorRef wanted = vault_.archive.source.naming([&] { return "instance " + to_string(id); },
                                                       [&] { return read(worker, id, mark, family); });
        if (!family.empty()) settle_in(worker, family, lock);
        return wanted;
      } catch (const StoreDamaged&) {
        mark = {};
        if (!is_second_try) continue;
        lock.unlock();
        return stand_in_for_damaged(worker, id, std::current_exception());
      }
    }
  }

  void unpin(Actor& actor) noexcept {
    StoredLedger& ledger = StoredLedger::of(actor);
    const Status status = --ledger.pins == 0 ? ledger.shown.load() : Status::running;
    if (status != Status::waiting && status != Status::incident) return;  // Its next snapshot will do this.
    std::unique_lock lock{mutex_};
    if (is_closed_) return;
    may_leave_.push_back(ledger.root);
    if (may_leave_.size() == 1) vault_.committer.request_tick();
  }

  /// Not from inside a turn. These and the unpinned ones leave if they can. True if some were busy just then.
  bool evict(Worker& worker, std::vector<InstanceId> roots) {
    const TimePoint soon = saturating_add(vault_.now(), worth_leaving_for);
    {
      const std::lock_guard lock{mutex_};
      std::ranges::move(std::exchange(may_leave_, {}), std::back_inserter(roots));
    }
    std::ranges::sort(roots);
    roots.erase(std::ranges::unique(roots).begin(), roots.end());
    std::erase_if(roots, [&](InstanceId id) {
      ActorRef root = vault_.runtime.phase.load() == Phase::open ? vault_.residents.find(id, false) : nullptr;
      return !root || try_evict(worker, std::move(root), soon);
    });
    const std::lock_guard lock{mutex_};
    std::ranges::move(roots, std::back_inserter(may_leave_));
    return !may_leave_.empty();
  }

  /// Those that this engine has found it cannot read.
  [[nodiscard]] std::vector<Hit> damaged() {
    const std::lock_guard lock{mutex_};
    const auto hits = std::views::values(damaged_);
    return {hits.begin(), hits.end()};
  }
  void forget_damaged(InstanceId id) {
    const std::lock_guard lock{mutex_};
    damaged_.erase(id);
  }
  void close() {
    const std::lock_guard lock{mutex_};
    is_closed_ = true;
  }

 private:
  /// An instance that needs a workflow which the engine has not been given.
  struct Foreign {
    const Definition* definition;
  };

  /// Leaves `family` empty if what it returns is inert.
  ActorRef read(Worker& worker, InstanceId id, Archive::Bookmark& mark, std::vector<ActorRef>& family) {
    const std::optional<std::string> record = vault_.archive.record(id, mark);
    if (!record) return nullptr;
    const Summary summary = summary_in(*record);
    if (has_ended(summary.status)) {
      ActorRef ended = restore(worker, id, *record, false);
      StoredLedger::of(*ended).make_inert();
      return ended;
    }
    if (const std::optional<Foreign> foreign = read_family(worker, id, summary.root, *record, family)) {
      family.clear();
      return stand_in(worker, {id, summary.shape, summary.status},
                      std::make_exception_ptr(DefinitionError{
                          concat({"instance ", to_string(id), " needs ",
                                  describe_version(foreign->definition->name, foreign->definition->version),
                                  ", which this engine has not been given: add it to .workflows"})}));
    }
    const auto wanted = std::ranges::find(family, id, [](const ActorRef& actor) { return actor->ledger().id; });
    if (wanted == family.end()) throw StoreDamaged{"its parent does not know of it"};
    (*wanted)->ledger().pins = 1;
    return share(**wanted);
  }

  /// From the root down. `record` is that of `id`.
  std::optional<Foreign> read_family(Worker& worker, InstanceId id, std::optional<InstanceId> root,
                                     const std::string& record, std::vector<ActorRef>& family) {
    struct Link {
      InstanceId id;
      Actor* parent;
      Serial call;
    };
    if (root && vault_.residents.find(*root, false)) throw StoreDamaged{"its parent does not know of it"};
    for (std::deque<Link> next{{root.value_or(id), nullptr, 0}}; !next.empty(); next.pop_front()) {
      const Link link = next.front();
      const std::optional<std::string> found = link.id == id ? record : vault_.archive.record(link.id);
      if (!found) continue;
      const Summary summary = summary_in(*found);
      const Definition& definition = vault_.archive.catalog.at(summary.shape);
      if (definition.live == nullptr && !has_ended(summary.status)) return Foreign{&definition};
      Actor& actor = *family.emplace_back(restore(worker, link.id, *found, link.parent != nullptr));
      if (link.parent != nullptr) StoredLedger::of(*link.parent).add_child(link.call, actor);
      if (has_ended(summary.status)) continue;
      for (const auto& [call, child] : StoredLedger::of(actor).account().children)
        next.push_back({child, &actor, call});
    }
    return std::nullopt;
  }

  ActorRef restore(Worker& worker, InstanceId id, std::string_view record, bool is_child) {
    const Summary summary = summary_in(record);
    Definition& definition = vault_.archive.catalog.at(summary.shape);
    const Graph* const live = definition.live;
    ActorRef actor{&create_actor(worker, live != nullptr ? *live : vault_.archive.catalog.stored_graph(definition),
                                 FrameRef::with_room(0))};
    actor->is_child = is_child;
    StoredLedger::restore(vault_, *actor, id, definition, record);
    return actor;
  }

  /// Each reference in `family` becomes its instance's own. The root's first turn leads to its children's.
  void settle_in(Worker& worker, std::vector<ActorRef>& family, std::unique_lock<std::mutex>& lock) {
    for (const ActorRef& actor : std::views::reverse(family)) StoredLedger::of(*actor).inherit_losses();
    std::vector<Actor*> actors;
    actors.reserve(family.size());
    for (ActorRef& actor : family) actors.push_back(actor.release());
    vault_.residents.add(actors);
    lock.unlock();
    launch(worker, *actors.front());
  }

  ActorRef stand_in(Worker& worker, const Hit& listed, std::exception_ptr refusal) {
    Definition& definition = vault_.archive.catalog.at(listed.shape);
    ActorRef actor{&create_actor(worker, vault_.archive.catalog.stored_graph(definition), FrameRef::with_room(0))};
    StoredLedger::stand_in(vault_, *actor, listed, definition.name, std::move(refusal));
    return actor;
  }

  /// Its data stays as it was found, so that it goes on if that is mended.
  ActorRef stand_in_for_damaged(Worker& worker, InstanceId id, const std::exception_ptr& damage) {
    std::optional<Hit> listed = vault_.archive.listing_of(id);
    if (!listed) std::rethrow_exception(damage);
    listed->status = Status::incident;
    ActorRef actor = stand_in(worker, *listed, damage);
    std::unique_lock lock{mutex_};
    const bool is_news = damaged_.emplace(id, *listed).second;
    lock.unlock();
    if (is_news) {
      vault_.runtime.tell_observers({FactKind::incident_raised, id, actor->ledger().workflow, "", 0, vault_.now(),
                                     diagnose({}, damage).error.message});
    }
    return actor;
  }

  /// With every turn of a family in hand, no letter is on its way within it. False if it was busy.
  bool try_evict(Worker& worker, ActorRef root, TimePoint soon) {
    std::vector<ActorRef> family;
    family.push_back(std::move(root));
    std::vector<Turn> turns;
    bool is_idle = true;
    while (is_idle && turns.size() < family.size() && family[turns.size()]->mailbox.try_take_turn()) {
      const Actor& actor = turns.emplace_back(Turn::begin(worker, *family[turns.size()])).actor();
      is_idle = StoredLedger::of(actor).may_leave(soon);
      if (!is_idle || StoredLedger::of(actor).account().children.empty()) continue;
      for (const Token* token : actor.all_tokens()) {
        if (token->is_out()) family.push_back(share(*static_cast<Actor*>(token->attachment)));
      }
    }
    using enum Residents::Eviction;
    Residents::Eviction outcome = is_idle ? has_mail : pinned;
    if (is_idle && turns.size() == family.size()) outcome = vault_.residents.evict(family);
    if (outcome == done) {
      for (const Turn& turn : turns) {
        StoredLedger& ledger = StoredLedger::of(turn.actor());
        if (const auto& wake = ledger.account().summary.wake) on_left_(ledger.shape, *wake, ledger.id);
        ledger.dismiss(turn);
      }
      turns.front().machine().terminate();
    }
    for (const Turn& turn : turns) turn.end();
    return outcome != has_mail;
  }

  Vault& vault_;
  OnLeft on_left_;
  std::mutex loading_;  // Held from finding that an instance is not in memory until it is.
  std::mutex mutex_;    // Guards what follows.
  std::vector<InstanceId> may_leave_;
  std::map<InstanceId, Hit> damaged_;
  bool is_closed_ = false;
};

}  // namespace loomwork::detail::durable
