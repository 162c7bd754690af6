// An engine's calls when it has a store.
#pragma once

#include <loomwork/durable/courier.hpp>
#include <loomwork/durable/upkeep.hpp>
#include <loomwork/durable/waker.hpp>
#include <loomwork/runtime/waiting.hpp>

namespace loomwork::detail::durable {

class Service final : public Durability {
 public:
  Service(Runtime& runtime, Store& store)
      : runtime_(runtime),
        courier_(runtime, &vault_, &loader_, &upkeep_),
        vault_(runtime, store, courier_, &StoredLedger::obey),
        loader_(vault_, [this](ShapeId shape, TimePoint due, InstanceId id) { waker_.expect(shape, due, id); }),
        threads_("loomwork-store", 0, 3, runtime.error_reporter("the store's upkeep")),
        upkeep_(vault_, threads_),
        waker_(vault_, loader_, threads_,
               [this] { upkeep_.apply_retention([this](TimePoint next) { waker_.plan_chore(next); }); }) {}
  ~Service() override = default;

  void resume() override {
    vault_.committer.start([] {
      name_this_thread("loomwork-commit");
      ask_for_short_slices();
    });
    runtime_.intake.arrears = [this] { return vault_.committer.arrears(); };
    vault_.definitions.on_enrolled = [this] { waker_.start_over(); };
    if (runtime_.options.retention) waker_.plan_chore(vault_.now());
    waker_.start_over();
  }

  void vet(const Graph& graph, const Frame& inputs) override {
    static_cast<void>(vault_.definitions.enrol(graph));
    for (const Entry& entry : inputs.entries()) require_storable(entry.value, entry.name);
  }

  Started start(Worker& worker, const Graph& graph, FrameRef inputs, std::optional<std::string_view> key) override {
    const Definitions::Enrolled enrolled = vault_.definitions.enrol(graph);
    const std::uint64_t hash = key ? hash_key(vault_.key_seed, graph.name, *key) : 0;
    std::unique_lock<std::recursive_mutex> lock;
    if (key) {
      lock = std::unique_lock{key_locks_[hash % key_locks_.size()]};
      if (ActorRef found = find_by_key(graph.name, *key, hash, true)) return {std::move(found), false};
    }
    Actor& actor = create(worker, enrolled, std::move(inputs), key.value_or(""), false);
    if (key) vault_.keys.add(hash, actor.ledger().id);
    return {share(actor), true};
  }
  Actor& start_in_bulk(Worker& worker, const Graph& graph, FrameRef inputs) override {
    return create(worker, vault_.definitions.enrol(graph), std::move(inputs), {}, true);
  }

  void confirm(Actor& actor) override {
    if (Visit::is_in_a_turn()) return;
    // A retry goes on to children by mail, which each has read by the time that it answers here.
    Position position = 0;
    std::vector<ActorRef> reached;
    for (reached.push_back(share(actor)); !reached.empty();) {
      const ActorRef next = std::move(reached.back());
      reached.pop_back();
      ask(runtime_, *next, [&](Turn turn) {
        StoredLedger& ledger = StoredLedger::of(turn.actor());
        position = std::max(position, ledger.awaited());
        ledger.take_retried_children(reached);
        return true;
      });
    }
    await(position, actor);
    ask(runtime_, actor, [](Turn) { return true; });
  }
  void unpin(Actor& actor) noexcept override { loader_.unpin(actor); }

  ActorRef find(InstanceId id) override {
    Archive::Bookmark mark;
    return once_durable(unless_stub(loader_.load(id, mark)));
  }
  ActorRef find(std::string_view workflow, std::string_view key) override {
    ActorRef found;
    {
      const Visit visit{runtime_};
      vault_.require_open();
      found = find_by_key(workflow, key, hash_key(vault_.key_seed, workflow, key), false);
    }
    return once_durable(std::move(found));
  }

  void list(const Filter& filter, Callback<void(ActorRef)> take) override {
    Selection selection{shapes_of(filter.workflow),
                        filter.status ? std::vector{*filter.status} : Archive::every_status(), filter.after,
                        filter.started_from, filter.started_before};
    std::size_t left = filter.limit;
    if (left == 0) return;
    select(selection, [&](ActorRef actor) {
      take(std::move(actor));
      return --left > 0;
    });
  }

  std::vector<Fact> history(Actor& actor) override {
    struct Pages {
      std::uint64_t count = 0;
      std::string tail;
      Position last = 0;
      std::exception_ptr refusal;
    };
    const std::optional<Pages> pages = ask(runtime_, actor, [](Turn turn) {
      const StoredLedger& ledger = StoredLedger::of(turn.actor());
      const History& history = ledger.account().history;
      return Pages{history.pages, std::string{history.tail.view()},
                   history.pages > 0 ? ledger.last.load() : ledger.awaited(), ledger.refusal()};
    });
    if (!pages) throw UsageError{"history() cannot be read from a condition, an update function or an observer"};
    if (pages->refusal) std::rethrow_exception(pages->refusal);
    await(pages->last, actor);
    const Visit visit{runtime_};
    if (pages->count > 0) vault_.require_open();
    const StoredLedger& ledger = StoredLedger::of(actor);
    std::vector<Fact> facts;
    try {
      for (Happening& each : read_history(vault_.archive.source, vault_.archive.catalog, ledger.id, ledger.started,
                                          pages->count, pages->tail))
        facts.push_back({each.kind, ledger.id, ledger.workflow, std::move(each.step), each.attempt, each.time,
                         std::move(each.detail)});
    } catch (const StoreDamaged&) {
      const std::optional<std::string> record = has_ended(ledger.shown) ? vault_.archive.record(ledger.id) : "";
      if (record && (record->empty() || !summary_in(*record).is_stub)) throw;
      throw UsageError{concat({"instance ", to_string(ledger.id), " has been purged, and its history with it"})};
    }
    return facts;
  }

  std::size_t purge(const Purge& which) override {
    if (which.status && !has_ended(*which.status))
      throw UsageError{concat({"purge() deletes only ended instances, and not ", to_string(*which.status), " ones"})};
    refuse_blocking(runtime_, "purge");
    return upkeep_.with_purger([&](Purger& purger) {
      const std::span statuses = which.status ? std::span<const Status>{&*which.status, 1} : ended_statuses;
      const std::size_t count =
          purger.purge(shapes_of(which.workflow), statuses, which.ended_before.value_or(TimePoint::max()));
      purger.expire_stubs();
      return count;
    });
  }

  bool purge(InstanceId id) override {
    refuse_blocking(runtime_, "purge");
    const ActorRef actor = find(id);
    if (!actor) return false;
    const Status status = actor->ledger().shown;
    loader_.unpin(*actor);
    const bool is_damaged =
        std::ranges::count(loader_.damaged(), id, &Hit::id) > 0 && StoredLedger::of(*actor).refusal();
    if (!is_damaged && !has_ended(status))
      throw UsageError{
          concat({"cannot purge instance ", to_string(id), ": it is ", to_string(status), "; end it first"})};
    return upkeep_.with_purger([&](Purger& purger) {
      if (!is_damaged && !purger.purge_one(id))
        throw UsageError{concat({"cannot purge instance ", to_string(id), " before its parent has ended"})};
      if (is_damaged) purger.discard(id);
      loader_.forget_damaged(id);
      return true;
    });
  }

  MigrationReport migrate(const Graph& from, const Graph& to, const Migration& how) override {
    refuse_blocking(runtime_, "migrate");
    if (from.name != to.name || from.version == to.version)
      throw UsageError{"migrate() takes two versions of one workflow: the same name, and another .version()"};
    const Definitions::Enrolled before = vault_.definitions.enrol(from);
    const Definitions::Enrolled after =
        how.dry_run ? Definitions::Enrolled{nullptr, &to, false} : vault_.definitions.enrol(to);
    const StepMap steps{*before.graph, *after.graph, how.steps};
    MigrationReport report;
    Selection selection{{before.definition->number}, {unfinished_statuses.begin(), unfinished_statuses.end()}};
    for (std::vector<ActorRef> page; page = next_page(selection), !page.empty();) {
      for (const ActorRef& actor : page) {
        const std::optional<std::string> refusal = ask(runtime_, *actor, [&](Turn turn) {
          const std::exception_ptr error =
              outcome_of([&] { StoredLedger::of(turn.actor()).migrate(steps, before, after, how.dry_run); });
          return error ? diagnose({}, error).error.message : "";
        });
        const InstanceId id = actor->ledger().id;
        refusal == "" ? report.moved.push_back(id) : report.refused.push_back({id, refusal.value_or("")});
        loader_.unpin(*actor);
      }
      await(vault_.committer.last_urgent(), *page.back());
    }
    return report;
  }

  void describe(Stats& stats) override {
    stats.threads += threads_.size() + (runtime_.phase.load() == Phase::stopped ? 0 : 1);
    stats.in_memory = vault_.residents.size();
    stats.commits = vault_.committer.commits();
    stats.store_error = vault_.committer.failure();
  }

  void on_due() override { waker_.on_due(); }
  void hurry() override { vault_.committer.hurry(); }
  void close() noexcept override {
    threads_.finish();
    upkeep_.outwait();
    loader_.close();
    vault_.committer.submit({{key::in_use(), std::nullopt}});
    vault_.committer.close();
    vault_.tenure.release();
    vault_.residents.clear();
  }

 private:
  /// It is pinned unless it `is_bulk`.
  Actor& create(Worker& worker, const Definitions::Enrolled& enrolled, FrameRef inputs, std::string_view key,
                bool is_bulk) {
    ActorRef actor{&create_actor(worker, *enrolled.graph, std::move(inputs))};
    if (is_bulk) vault_.renumber_for_bulk(*actor, *enrolled.definition, worker.index);
    Summary summary;
    summary.key = key;
    StoredLedger::open(vault_, *actor, enrolled, std::move(summary));
    actor->ledger().pins.store(is_bulk ? 0 : 1, std::memory_order_relaxed);
    vault_.residents.add(std::array{actor.get()});
    return *actor.release();
  }

  void await(Position position, const Actor& actor) {
    if (vault_.committer.durable() >= position) return;
    const Absence absence{runtime_, Visit::find(runtime_)};
    if (vault_.committer.await(position, deadline_in(runtime_.options.store_timeout))) return;
    const std::string failure = vault_.committer.failure();
    throw OutcomeUnknown{concat({"the store has not confirmed what instance ", to_string(actor.ledger().id),
                                 " did: ", failure.empty() ? "it has not answered in time" : failure})};
  }

  /// A caller must not learn of an instance that a crash could take back.
  ActorRef once_durable(ActorRef actor) {
    if (!actor || StoredLedger::of(*actor).is_durable) return actor;
    if (const std::exception_ptr error = outcome_of([&] { confirm(*actor); })) {
      loader_.unpin(*actor);
      std::rethrow_exception(error);
    }
    return actor;
  }

  static ActorRef unless_stub(ActorRef actor) {
    return actor && !StoredLedger::of(*actor).purged_at ? std::move(actor) : nullptr;
  }

  /// An instance that cannot be read counts as a match, or its key would start a second one.
  ActorRef find_by_key(std::string_view workflow, std::string_view key, std::uint64_t hash, bool counts_purged) {
    Archive::Bookmark mark;
    for (const InstanceId id : vault_.keys.candidates(hash)) {
      ActorRef actor = loader_.load(id, mark);
      if (!actor) continue;
      const StoredLedger& ledger = StoredLedger::of(*actor);
      const bool is_known =
          !ledger.purged_at ||
          (counts_purged && saturating_add(TimePoint{*ledger.purged_at}, runtime_.options.key_window) > vault_.now());
      if (is_known && ledger.workflow == workflow && (ledger.key() == key || ledger.refusal())) return actor;
      loader_.unpin(*actor);
    }
    return nullptr;
  }

  std::vector<ShapeId> shapes_of(std::string_view workflow) {
    std::vector<ShapeId> shapes;
    for (const Definition* definition : vault_.archive.catalog.named(workflow)) shapes.push_back(definition->number);
    return shapes;
  }

  /// Calls `take` with each match, pinned, while it returns true.
  void select(const Selection& selection, const std::function<bool(ActorRef)>& take) {
    const Visit visit{runtime_};
    vault_.require_open();
    std::vector<Hit> fresher;
    vault_.residents.for_each([&](const Actor& actor) {
      const StoredLedger& ledger = StoredLedger::of(actor);
      if (ledger.is_durable) fresher.push_back({ledger.id, ledger.shape, ledger.shown, ledger.started});
    });
    std::ranges::copy(loader_.damaged(), std::back_inserter(fresher));
    Archive::Bookmark mark;
    vault_.archive.select(selection, std::move(fresher), [&](const Hit& hit) {
      ActorRef actor = unless_stub(loader_.load(hit.id, mark));
      if (actor && !StoredLedger::of(*actor).is_durable) {
        loader_.unpin(*actor);
        return true;
      }
      const bool turns_out_damaged = actor && StoredLedger::of(*actor).refusal() &&
                                     std::ranges::count(selection.statuses, actor->ledger().shown.load()) == 0;
      return !actor || turns_out_damaged || take(std::move(actor));
    });
  }

  std::vector<ActorRef> next_page(Selection& selection) {
    constexpr std::size_t page_size = 1024;
    std::vector<ActorRef> page;
    select(selection, [&](ActorRef actor) {
      page.push_back(std::move(actor));
      return page.size() < page_size;
    });
    if (!page.empty()) selection.after = page.back()->ledger().id;
    return page;
  }

  Runtime& runtime_;
  Courier courier_;
  Vault vault_;
  Loader loader_;
  ThreadPool threads_;
  Upkeep upkeep_;
  Waker waker_;
  // Each is held from looking for a key until it is in use. Resuming what is found may run a condition, which may
  // start.
  std::array<std::recursive_mutex, 64> key_locks_;
};

}  // namespace loomwork::detail::durable

namespace loomwork::detail {

LOOMWORK_INLINE std::unique_ptr<Durability> open_durability(Runtime& runtime, Store& store) {
  return std::make_unique<durable::Service>(runtime, store);
}

}  // namespace loomwork::detail
