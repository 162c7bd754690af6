// Random graphs under random events: the machine against a model, and the journal against the machine.
#include <cstdlib>
#include <loomwork/journal/log.hpp>
#include <loomwork/store.hpp>
#include <random>

#include "model.hpp"
#include "simulator.hpp"

namespace test {
namespace {

/// Finds the first part in which two states differ. It has no code in common with the journal's snapshots, so a part
/// that those leave out shows here.
class Comparison {
 public:
  Comparison(const State& a, const State& b) {
    same("the serial", a.serial, b.serial);
    frames("the variables", a.variables.get(), b.variables.get());
    scopes(&a.root, &b.root);
    static const Rarities usual;
    const Rarities& rare_a = a.rarities ? *a.rarities : usual;
    const Rarities& rare_b = b.rarities ? *b.rarities : usual;
    same("the signal ids", rare_a.signal_ids, rare_b.signal_ids);
    if (has_ended(a.status)) return;  // What else it has can no longer matter, and is not stored.
    same("the count of attempts", a.attempts, b.attempts);
    pairs("the tokens", a.all_tokens(), b.all_tokens(), [&](const Token* x, const Token* y) { tokens(*x, *y); });
    same("the agenda", visits_from(a.agenda), visits_from(b.agenda));
    same("the listeners", visits_from(a.listeners), visits_from(b.listeners));
    rarities(rare_a, rare_b);
  }

  std::string difference;

 private:
  bool same(const char* what, const auto& a, const auto& b) {
    if (a != b && difference.empty()) difference = what;
    return difference.empty();
  }
  /// Whether both are there, and so have more to compare.
  bool both(const char* what, const void* a, const void* b) {
    return same(what, a != nullptr, b != nullptr) && a != nullptr && b != nullptr && seen_.emplace(a, b).second;
  }
  void pairs(const char* what, const auto& a, const auto& b, const auto& compare) {
    if (!same(what, a.size(), b.size())) return;
    for (auto x = a.begin(), y = b.begin(); x != a.end(); ++x, ++y) compare(*x, *y);
  }

  static std::vector<Serial> visits_from(const Token* first) {
    std::vector<Serial> visits;
    for (const Token* token = first; token != nullptr; token = token->link == first ? nullptr : token->link) {
      if (token->scope != nullptr) visits.push_back(token->visit);
    }
    return visits;
  }

  void values(const char* what, const Value& a, const Value& b) {
    if (!same(what, a.empty(), b.empty()) || a.empty()) return;
    same(what, bytes_of(a, first_), bytes_of(b, second_));
  }
  static std::string_view bytes_of(const Value& value, Writer& room) {
    if (const Encoded* encoded = Encoded::in(value)) return encoded->bytes();
    room.clear();
    value.type().encode(room, value);
    return room.view();
  }

  void frames(const char* what, const Frame* a, const Frame* b) {
    if (!both(what, a, b)) return;
    pairs(what, a->entries(), b->entries(), [&](const Entry& x, const Entry& y) {
      same(what, x.name.view() == y.name.view() && x.version == y.version && x.writer == y.writer, true);
      values(what, x.value, y.value);
    });
  }

  void faults(const char* what, const FaultRef& a, const FaultRef& b) {
    const auto fields = [](const Fault& fault) {
      const Diagnosis thrown = diagnose({}, fault.error.exception);
      return std::tuple{fault.error.step,      fault.error.message,  fault.error.code,  fault.retryable,
                        fault.outcome_unknown, fault.needs_operator, fault.catcher,     fault.handler,
                        fault.restarts,        thrown.error.message, thrown.error.code, thrown.retryable};
    };
    if (both(what, a.get(), b.get())) same(what, fields(*a), fields(*b));
  }

  void tokens(const Token& a, const Token& b) {
    const auto fields = [](const Token& token) {
      return std::tuple{token.visit,   token.node,          token.at - token.instance->graph->nodes.data(),
                        token.attempt, token.state,         token.role,
                        token.outing,  token.has_undo_entry};
    };
    if (!same("a token", fields(a), fields(b))) return;
    if (a.is_out()) frames("what an attempt reads", a.snapshot, b.snapshot);
    if (a.instance->has_wall_timer(a)) same("a timer", a.due, b.due);
    if (a.state == TokenState::nested) same("the owner of a scope", a.inner->owner == &a, b.inner->owner == &b);
    for (const Scope *x = a.state == TokenState::nested ? a.inner : a.scope,
                     *y = a.state == TokenState::nested ? b.inner : b.scope;
         scopes(x, y); x = x->outer(), y = y->outer()) {
      if (!same("counters", x->counters != nullptr, y->counters != nullptr) || x->counters == nullptr) continue;
      same("counters", std::equal(x->counters, x->counters + a.instance->graph->scopes[x->info].counters, y->counters),
           true);
    }
  }

  /// Whether they are alike so far, and there are any.
  bool scopes(const Scope* a, const Scope* b) {
    const auto fields = [](const Scope& scope) {
      return std::tuple{scope.info,     scope.state,        scope.live,      scope.sealed,
                        scope.shielded, scope.compensating, scope.finalized, scope.effects};
    };
    if (both("the depth of a scope", a, b) && same("a scope", fields(*a), fields(*b))) {
      if (both("a scope's notes", a->notes.get(), b->notes.get())) notes(*a->notes, *b->notes);
      if (a->as_inner() != nullptr) inner_scopes(*a->as_inner(), *b->as_inner());
    }
    return a != nullptr && difference.empty();
  }

  void inner_scopes(const InnerScope& a, const InnerScope& b) {
    same("what a compensation undoes", std::pair{a.undone.step, a.undone.visit},
         std::pair{b.undone.step, b.undone.visit});
    faults("the cause of a scope", a.cause, b.cause);
    frames("what a compensation reads", a.view.get(), b.view.get());
  }

  void notes(const ScopeNotes& a, const ScopeNotes& b) {
    const auto fields = [](const ScopeNotes& each) {
      return std::tuple{each.undo_is_sorted, each.skips_own_compensation, each.sealed_at, each.diversion,
                        each.abandoned};
    };
    same("a scope's notes", fields(a), fields(b));
    faults("the fault of a scope", a.fault, b.fault);
    pairs("the signals that a block has taken", a.taken, b.taken, [&](const auto& x, const auto& y) {
      same("a signal that a block has taken", x.first.view(), y.first.view());
      values("a signal that a block has taken", x.second, y.second);
    });
    pairs("an undo log", a.undo, b.undo, [&](const Undo& x, const Undo& y) {
      same("an undo log", x.order == y.order && x.visit == y.visit && x.step == y.step && x.runs == y.runs, true);
      frames("a frame of an undo log", x.variables.get(), y.variables.get());
    });
  }

  void rarities(const Rarities& a, const Rarities& b) {
    pairs("the joins", a.joining, b.joining,
          [&](const Token* x, const Token* y) { same("a join", x->visit, y->visit); });
    pairs("the incidents", a.incidents, b.incidents, [&](const auto& x, const auto& y) {
      same("an incident", std::pair{x.first, x.second.token->visit}, std::pair{y.first, y.second.token->visit});
      faults("an incident", x.second.fault, y.second.fault);
    });
    same("the kept signals", std::pair{a.kept_signals, a.signals.size()}, std::pair{b.kept_signals, b.signals.size()});
    for (const auto& [name, queue] : a.signals) {
      if (!same("the kept signals", b.signals.contains(name), true)) return;
      pairs("the kept signals", queue, b.signals.at(name), [&](const KeptSignal& x, const KeptSignal& y) {
        same("a kept signal", x.order, y.order);
        values("a kept signal", x.payload, y.payload);
      });
    }
  }

  std::set<std::pair<const void*, const void*>> seen_;
  Writer first_;
  Writer second_;
};

/// Logs a simulator's facts as an engine would, and after each one holds what can be recovered against the live state.
/// Recovery knows the graph only by its stored shape.
class Journal : Pinned {
 public:
  explicit Journal(Simulator& live)
      : live_(live.state()), stored_(journal::graph_of(journal::shape_of(*live_.graph), "test", 1)) {
    live.on_fact = [this](const Token* token, facts::Any fact) { log(token, fact); };
    live.on_notice = [this](const Notice& notice) {
      if (!is_over_) account_.history.add(notice, account_.summary.updated);
    };
  }
  ~Journal() = default;

  /// Between two commands, where an engine takes its snapshots.
  void check_at_rest() {
    if (is_over_) return;
    check_replicas();
    if (replayed_->state.status != live_.status || restored_->state.status != live_.status)
      differ("replay", "the status");
    // As in an engine, it may turn a page of the history and let go of large values.
    const journal::Filing filing = file(account_, live_, journal::Occasion::running, nullptr);
    flush();
    check("a snapshot of the live state", *restore(filing));
    is_over_ = has_ended(live_.status);
  }

  [[nodiscard]] const std::string& difference() const { return difference_; }

 private:
  struct Replica {
    Replica(journal::Source& source, const Graph& graph)
        : state(graph, FrameRef::with_room(0)),
          setting{source, account.id, account.annex, graph, journal::Transients::are_lost} {}

    journal::Account account{};
    State state;
    journal::ValueUnpacker::Setting setting;
    journal::Replay replay{setting, account, state};
  };

  void log(const Token* token, facts::Any fact) {
    if (has_ended(live_.status)) return;
    if (facts_ > 0 && !is_checked_) check_replicas();  // In the middle of a command.
    is_checked_ = false;
    Writer group;
    const journal::Moment now = account_.summary.updated + std::chrono::microseconds{facts_ % 3 * 700};
    journal::FactPacker packer{group, account_, now, nullptr};
    facts_++ == 0 ? packer.opened(*live_.variables) : packer.fact(token, fact);
    ++account_.groups;
    flush();
    replayed_->replay.apply(group.view());
    restored_->replay.apply(group.view());
    restored_ = restore(file(restored_->account, restored_->state, journal::Occasion::recovery, nullptr));
  }

  /// Writes large values and pages of history.
  void flush() {
    Store::Commit commit{
        .shard = journal::home_shard, .epoch = epoch_, .changes = std::exchange(account_.annex.unsent, {})};
    if (commit.changes.empty()) return;
    for (Store::Change& change : commit.changes) {
      if (change.key == journal::key::history(account_.id, pages_)) {
        ++pages_;
        turned_pages_ += change.value.value_or("");
      }
      change.value = seal_(change.value.value_or(""));
    }
    commit.entry.position = ++position_;
    store_->commit(commit);
  }

  std::unique_ptr<Replica> restore(const journal::Filing& filing) {
    auto replica = std::make_unique<Replica>(source_, *stored_.graph());
    journal::restore(filing.record, replica->setting, replica->account, replica->state);
    return replica;
  }

  void check_replicas() {
    check("replay", *replayed_);
    check("replay with a snapshot after each fact", *restored_);
    is_checked_ = true;
  }
  void check(const char* way, const Replica& replica) {
    differ(way, Comparison{live_, replica.state}.difference);
    const journal::Account& account = replica.account;
    const std::string_view pages = account.history.pages == pages_ ? "" : std::string_view{turned_pages_};
    if (account.history.tail.view() != concat({pages, account_.history.tail.view()}) ||
        account.history.last != account_.history.last)
      differ(way, "the history");
    if (account.groups != account_.groups || account.summary.updated != account_.summary.updated)
      differ(way, "the place in the log");
  }
  void differ(const char* way, const std::string& part) {
    if (difference_.empty() && !part.empty())
      difference_ = concat({"after ", std::to_string(facts_), " facts, ", way, " differs in ", part});
  }

  const State& live_;
  Workflow stored_;
  std::shared_ptr<Store> store_ = memory_store();
  Store::Epoch epoch_ = store_->acquire(journal::home_shard, "test").epoch;
  Store::Position position_ = 0;
  journal::Source source_{*store_};
  journal::Sealer seal_;
  journal::Account account_{};
  std::uint64_t pages_ = 0;
  std::string turned_pages_;
  std::unique_ptr<Replica> replayed_ = std::make_unique<Replica>(source_, *stored_.graph());
  std::unique_ptr<Replica> restored_ = std::make_unique<Replica>(source_, *stored_.graph());
  int facts_ = 0;
  bool is_checked_ = false;
  bool is_over_ = false;
  std::string difference_;
};

/// A number, a text, a text that is stored apart, or nothing, which erases.
Value random_value(std::mt19937& random) {
  const auto number = static_cast<int>(random() % 100'000);
  if (number % 8 == 0) return {};
  if (number % 8 > 2) return (x = number).value;
  return (text = std::string(number % 32 == 1 ? journal::large_value : 3, 'v') + std::to_string(number)).value;
}

/// Each step has a variable of its own, since the model knows nothing of conflicts.
void complete_with_value(Simulator& machine, const std::string& attempt, std::mt19937& random) {
  Writes writes;
  if (random() % 3 == 0) writes.set(Name{attempt.substr(0, attempt.find('/'))}, random_value(random));
  machine.complete(attempt, writes);
}

/// One random workflow under random events, in the machine, in the model, and in the journal.
class Trial {
 public:
  explicit Trial(unsigned seed)
      : random_(seed), plan_(PlanMaker{random_}.make(1 + static_cast<int>(seed % 4))), failure_rate_(seed / 4 % 4) {}

  /// Returns the first disagreement, or nothing.
  std::string run() {
    machine_.start();
    for (settle(); disagreement().empty() && !model_.work.empty(); settle()) next_event();
    if (disagreement().empty() && !has_ended(machine_.status())) return "it never ended";
    return disagreement();
  }
  [[nodiscard]] Status status() const { return machine_.status(); }
  [[nodiscard]] const std::string& events() const { return events_; }

 private:
  bool chance(unsigned in_twenty) { return random_() % 20 < in_twenty; }

  /// Backoffs pass at once, and every attempt begins.
  void settle() {
    const auto backs_off = [](const auto& timer) { return timer.first->state == TokenState::backing_off; };
    for (auto timer = machine_.timers.end();
         (timer = std::ranges::find_if(machine_.timers, backs_off)) != machine_.timers.end();)
      machine_.fire(*timer->first);
    for (const auto& [name, token] : machine_.attempts) {
      if (begun_.insert(name).second) machine_.send([begun = token](auto& machine) { machine.begin(*begun); });
    }
    journal_.check_at_rest();
  }

  void next_event() {
    if (chance(failure_rate_) && chance(4)) {
      events_ += " cancel";
      model_.cancel();
      machine_.send([](auto& machine) { machine.cancel(); });
      return;
    }
    const auto [key, work] =
        *std::next(model_.work.begin(), static_cast<std::ptrdiff_t>(random_() % model_.work.size()));
    const bool is_step = work.kind == Model::Work::Kind::step;
    events_ += " " + key;
    if (work.kind == Model::Work::Kind::sleep) {
      model_.complete(key);
      machine_.fire(*sleeps().at(work.name));
    } else if (is_step && work.plan->has_timeout && !work.is_late && chance(3 * failure_rate_)) {
      events_ += ":timeout";
      model_.time_out(key);
      machine_.fire(*machine_.attempts.at(key));
    } else if (is_step && chance(failure_rate_)) {
      events_ += ":fails";
      model_.fail(key);
      machine_.fail(key, std::make_exception_ptr(std::runtime_error{"boom"}));
    } else {
      model_.complete(key);
      complete_with_value(machine_, key, values_);
    }
  }

  [[nodiscard]] std::map<std::string, Token*> sleeps() const {
    std::map<std::string, Token*> found;
    for (const auto& [token, due] : machine_.timers) {
      if (token->state == TokenState::waiting) found[workflow_.graph()->step_name(token->node)] = token;
    }
    return found;
  }

  [[nodiscard]] std::string disagreement() const {
    std::set<std::string> expected;
    std::set<std::string> actual;
    for (const auto& [key, work] : model_.work)
      expected.insert(work.kind == Model::Work::Kind::sleep ? work.name
                                                            : key + (Model::is_asked_to_stop(work) ? "!" : ""));
    for (const auto& [key, token] : machine_.attempts)
      actual.insert(key + (machine_.asked_to_stop.contains(key) ? "!" : ""));
    for (const auto& [name, token] : sleeps()) actual.insert(name);
    expected.emplace(to_string(model_.status));
    actual.emplace(to_string(machine_.status() == Status::waiting ? Status::running : machine_.status()));
    if (expected != actual)
      return "the model has " + Catch::Detail::stringify(expected) + " and the machine " +
             Catch::Detail::stringify(actual);
    return journal_.difference();
  }

  std::mt19937 random_;
  Plan plan_;
  unsigned failure_rate_;
  std::mt19937 values_{random_};
  Workflow workflow_ = workflow_of(build(plan_, nothing, 1h));
  Model model_{plan_};
  Simulator machine_{workflow_};
  Journal journal_{machine_};
  std::set<std::string> begun_;
  std::string events_;
};

/// One random workflow under events that the model does not know: those of operators, of recovery, and of steps that
/// conflict or never return. Only the journal is judged.
class RoughTrial {
 public:
  explicit RoughTrial(unsigned seed)
      : random_(seed),
        workflow_(
            workflow_of(around(build(PlanMaker{random_}.make(1 + static_cast<int>(seed % 3)), nothing, 1h), seed))) {}

  std::string run() {
    machine_.start();
    journal_.check_at_rest();
    for (int left = 80; left > 0 && journal_.difference().empty() && !has_ended(machine_.status()); --left) {
      random_() % 4 == 0 || machine_.attempts.empty() ? disturb() : answer();
      journal_.check_at_rest();
    }
    return journal_.difference();
  }

 private:
  static inline const Signal<int> ping{"ping"};

  static Fragment around(const Fragment& graph, unsigned seed) {
    Fragment block = steps().then("once", nothing).at_most_once().with_compensation("undo-once", nothing).then(graph);
    if (seed % 2 == 0)
      block = steps().then(steps().parallel().branch(block).branch(steps().wait_for(ping, y)).join()).restart_as_unit();
    Fragment waits = steps().wait_for(ping, y).first_of().on(ping, y).after(1h).join();
    if (seed % 5 == 0) waits.point_of_no_return();
    return steps().parallel().branch(block).branch(waits).branch(steps().wait_for(ping)).join().then("last", nothing);
  }

  void send(const auto& command) { machine_.send(command); }

  void disturb() {
    const auto event = random_() % 32;
    if (event == 0) {
      send([](auto& machine) { machine.terminate(); });
    } else if (event == 1) {
      send([](auto& machine) { machine.cancel(); });
    } else if (event < 4) {
      send([](auto& machine) { machine.restart_blocks(); });
    } else if (event < 12) {
      send([](auto& machine) { machine.retry(); });
    } else if (event < 18) {
      const std::string id = event % 2 == 0 ? "" : std::to_string(random_() % 4);
      send([&](auto& machine) { machine.signal(ping.id(), (y = static_cast<int>(event)).value, id); });
    } else {
      fire_any_timer();
    }
  }

  void fire_any_timer() {
    // In the order of the state, and not of addresses, so that a seed is always the same trial.
    std::vector<Token*> timed = machine_.state().all_tokens();
    std::erase_if(timed, [&](Token* token) { return !machine_.timers.contains(token); });
    if (!timed.empty()) machine_.fire(*timed[random_() % timed.size()]);
  }

  void answer() {
    const auto picked =
        std::next(machine_.attempts.begin(), static_cast<std::ptrdiff_t>(random_() % machine_.attempts.size()));
    const std::string attempt = picked->first;
    Token& token = *picked->second;
    const auto event = random_() % 16;
    const bool is_unwanted = token.state != TokenState::running;
    if (event == 0) {
      send([&](auto& machine) {
        machine_.timers.erase(&token);
        if (!machine.recover(token, true)) machine_.attempts.erase(attempt);
      });
    } else if (token.outing == Outing::ready && is_unwanted) {
      send([&](auto& machine) { machine.skip(machine_.take(attempt)); });
    } else if (token.outing == Outing::ready) {
      send([&](auto& machine) { machine.begin(token); });
    } else if (event == 1) {
      send([&](auto& machine) { machine.blame(machine_.take(attempt), "it kills"); });
    } else if (event < 4) {
      machine_.fail(attempt, event == 2 ? std::make_exception_ptr(Failure{"no", "declined"})
                                        : std::make_exception_ptr(std::runtime_error{"boom"}));
    } else {
      Writes writes;
      writes.set(Name{"shared" + std::to_string(random_() % 12)}, random_value(random_));
      machine_.complete(attempt, writes);
    }
  }

  std::mt19937 random_;
  Workflow workflow_;
  Simulator machine_{workflow_};
  Journal journal_{machine_};
};

unsigned seeds_or(unsigned usual) {
  const char* const asked = std::getenv("LOOMWORK_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  return asked != nullptr ? static_cast<unsigned>(std::stoul(asked)) : usual;
}

}  // namespace

TEST_CASE("incidents, signals, conflicts and lost attempts are recovered from every prefix of the log") {
  for (unsigned seed = 0, seeds = seeds_or(200); seed < seeds; ++seed) {
    INFO("seed " << seed);
    REQUIRE(RoughTrial{seed}.run() == "");  // NOLINT(*-container-size-empty): so that it is shown
  }
}

TEST_CASE("random graphs do what the model does, and every prefix of their log recovers to the live state") {
  const unsigned seeds = seeds_or(1000);
  std::map<Status, unsigned> outcomes;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    Trial trial{seed};
    const std::string disagreement = trial.run();
    INFO("seed " << seed << ", after" << trial.events());
    REQUIRE(disagreement == "");  // NOLINT(*-container-size-empty): so that it is shown
    ++outcomes[trial.status()];
  }
  for (const Status status : {Status::completed, Status::failed, Status::cancelled})
    CHECK(outcomes[status] > seeds / 40);
}

}  // namespace test
