#pragma once

#include <loomwork/durable/stored_ledger.hpp>

namespace loomwork::detail::durable {

LOOMWORK_INLINE StoredLedger& StoredLedger::attach(Vault& vault, Actor& actor, InstanceId id,
                                                   const std::string& workflow) {
  auto* const ledger = new StoredLedger{vault, actor, id, workflow};
  actor.note().ledger.reset(ledger);
  if (actor.is_child) ledger->rare().catch_types = vault.definitions.catch_types();
  return *ledger;
}

LOOMWORK_INLINE void StoredLedger::open(Vault& vault, Actor& actor, const Definitions::Enrolled& enrolled,
                                        Summary summary) {
  summary.shape = enrolled.definition->number;
  summary.updated = summary.started = moment_of(vault.now());
  StoredLedger& ledger = attach(vault, actor, vault.new_id(summary.started, actor), enrolled.definition->name);
  ledger.shape = summary.shape;
  ledger.now_ = ledger.started = summary.started;
  ledger.account_.summary = std::move(summary);
  ledger.root = ledger.account_.root();
  ledger.must_stay_ = enrolled.is_twin;
  ledger.unsent_.expect(512);
  ledger.packer().opened(*actor.variables);
  ledger.has_urgent_facts_ = true;
}

LOOMWORK_INLINE StoredLedger& StoredLedger::restore(Vault& vault, Actor& actor, InstanceId id, Definition& definition,
                                                    std::string_view record) {
  StoredLedger& ledger = attach(vault, actor, id, definition.name);
  ValueUnpacker::Setting setting{vault.archive.source, id, ledger.account_.annex, *actor.graph, Transients::are_lost};
  ledger.has_transient_ = journal::restore(record, setting, ledger.account_, actor);
  ledger.life_ = Life::restored;
  ledger.wary_decisions_ = vault.last_process_died ? most_wary_decisions : 0;
  ledger.shape = definition.number;
  ledger.started = ledger.account_.summary.started;
  ledger.root = ledger.account_.root();
  ledger.record_size = record.size();
  if (ledger.account_.summary.is_stub) ledger.purged_at = ledger.account_.summary.updated;
  ledger.is_durable = true;
  ledger.has_last_record_ = has_ended(actor.status);
  ledger.shown = ledger.newest_status_ = actor.status;
  // An ended child is published once more, which is what tells its parent.
  actor.published = ledger.has_last_record_ ? Status::running : actor.status;
  if (actor.status == Status::incident) {
    Unpacker::require(actor.rarities && !actor.rarities->incidents.empty());
    ledger.rare().incident = {id, actor.status, FrameRef::copy_of(*actor.variables),
                              std::make_shared<const Error>(*actor.error())};
  }
  return ledger;
}

LOOMWORK_INLINE void StoredLedger::stand_in(Vault& vault, Actor& actor, const Hit& listed, const std::string& workflow,
                                            std::exception_ptr refusal) {
  StoredLedger& ledger = attach(vault, actor, listed.id, workflow);
  ledger.is_durable = true;
  ledger.shown = listed.status;
  ledger.rare().incident = {listed.id, Status::incident, FrameRef::with_room(0),
                            std::make_shared<const Error>(diagnose({}, refusal).error)};
  ledger.refusal_ = std::move(refusal);
  ledger.make_inert();
}

LOOMWORK_INLINE void StoredLedger::make_inert() {
  life_ = Life::inert;
  actor_.published = shown.load();
  pins = 1;
  static_cast<void>(actor_.mailbox.try_end_turn());
}

LOOMWORK_INLINE void StoredLedger::begin(Turn turn) {
  std::exchange(life_, Life::live) == Life::opened ? turn.machine().start() : resume(turn);
}

LOOMWORK_INLINE FactPacker StoredLedger::packer() {
  if (!now_) now_ = moment_of(vault_.now());
  return {unsent_, account_, *now_, catch_types()};
}

LOOMWORK_INLINE void StoredLedger::record(const Token* token, facts::Any fact) {
  // After its end only abandoned attempts come back, and the store has no use for that.
  if (life_ != Life::live || has_ended(actor_.status) || std::holds_alternative<const facts::Started*>(fact)) return;
  packer().fact(token, fact);
  ++facts_since_snapshot_;
  if (std::holds_alternative<const facts::AttemptBegan*>(fact)) {
    has_urgent_facts_ = has_urgent_facts_ || actor_.graph->policy_of(token->node).at_most_once;
    return;
  }
  has_urgent_facts_ = has_changed_ = true;
  if (std::holds_alternative<const facts::RetryRequested*>(fact)) rare().has_retried = true;
  if (token == nullptr) return;
  if (rare_) rare_->in_question.erase(token->visit);
  if (rare_ && std::holds_alternative<const facts::ChildEnded*>(fact)) rare_->ended_calls.erase(token->visit);
  if (wary_decisions_ > 0 && token->outing == Outing::begun &&
      std::holds_alternative<const facts::StepCompleted*>(fact))
    wary_decisions_ = 0;
}

LOOMWORK_INLINE void StoredLedger::notice(Turn turn, const Notice& notice) {
  if (life_ != Life::live) return;
  account_.history.add(notice, account_.summary.updated);
  if (vault_.runtime.options.observers.empty()) return;
  when_durable(
      [fact = turn.fact_of(notice, account_.summary.updated)](Turn later) { later.runtime().tell_observers(fact); });
}

LOOMWORK_INLINE Enlisted StoredLedger::enlist() noexcept {
  retain();
  return {this,
          {&actor_, actor_.notes.get(), actor_.variables.get(), attempts_.empty() ? nullptr : attempts_.back().what,
           unsent_.view().begin(), account_.history.tail.view().end()}};
}

LOOMWORK_INLINE void StoredLedger::prefetch(const Enlisted& enlisted) noexcept {
  const auto [actor, notes, variables, token, unsent, history] = enlisted.memory;
  prefetch_object<sizeof(StoredLedger)>(static_cast<StoredLedger*>(enlisted.author));
  prefetch_object<sizeof(Actor)>(actor);
  prefetch_object<cache_line / 2>(notes);
  prefetch_object<sizeof(Frame) + (2 * sizeof(Entry))>(variables);
  prefetch_object<sizeof(Token)>(token);
  prefetch_object<cache_line / 2>(unsent);
  prefetch_object<cache_line / 4>(history);
}

LOOMWORK_INLINE void StoredLedger::send() {
  if (has_urgent_facts_) send_facts(Haste::urgent);
}

LOOMWORK_INLINE void StoredLedger::send_facts(Haste haste) {
  has_children.store(!account_.children.empty(), std::memory_order_relaxed);
  const Position position = vault_.committer.append(worker_index(), *this, account_, unsent_.view(), haste);
  bytes_since_snapshot_ += unsent_.size();
  constexpr std::size_t usual_size = 128;
  if (unsent_.size() > usual_size) unsent_ = {};  // So that thousands of instances do not each keep a large buffer.
  unsent_.clear();
  if (std::exchange(has_urgent_facts_, false)) awaited_ = position;
}

LOOMWORK_INLINE Status StoredLedger::settle(Turn turn) {
  if (life_ != Life::live) [[unlikely]]
    return life_ == Life::inert ? shown.load() : settle_dismissed(turn);
  for (bool was_paused = true; was_paused; was_paused = was_paused && !is_paused_) {  // Again if a pause has ended.
    was_paused = is_paused_;
    // Most turns only find that something has become durable, or say that an attempt has begun.
    if (has_urgent_facts_ || has_changed_ || actor_.agenda != nullptr || dirty_since == 0) {
      advance(turn);
      hand_over(turn);
    }
    now_.reset();
    release(turn);
  }
  return shown.load(std::memory_order_relaxed);
}

LOOMWORK_INLINE void StoredLedger::hand_over(Turn turn) {
  constexpr std::uint32_t facts_between_snapshots = 100;
  if (rare_) lift_suspicion_if_cleared();
  // That an attempt has begun can wait for the next fact, or for the snapshot that a dirty instance is asked for.
  if (has_urgent_facts_ || (!unsent_.empty() && dirty_since == 0))
    send_facts(has_urgent_facts_ ? Haste::urgent : Haste::none);
  if (has_ended(actor_.status)) {
    catch_up();
  } else if ((facts_since_snapshot_ >= facts_between_snapshots && bytes_since_snapshot_ >= record_size) ||
             has_begun_long_wait()) {
    take_snapshot(Occasion::running, Haste::none);
  }
  hold_status(turn);
}

/// A large instance, or one whose wait may be short, takes its snapshot only when a tick finds that it has been quiet.
LOOMWORK_INLINE bool StoredLedger::has_begun_long_wait() const {
  constexpr std::size_t cheap_record = 2048;
  if (actor_.status != Status::waiting || newest_status_ == Status::waiting || !account_.children.empty() ||
      record_size > std::max(cheap_record, bytes_since_snapshot_))
    return false;
  const std::optional<TimePoint> wake = time_to_wake(actor_, actor_.all_tokens(), Occasion::running);
  return !wake || *wake > saturating_add(TimePoint{account_.summary.updated}, worth_leaving_for);
}

/// A loop of conditions goes on only as its facts become durable, so it cannot fill the memory.
LOOMWORK_INLINE void StoredLedger::advance(Turn turn) {
  if (turn.machine().just_runs_on() || (wary_decisions_ > 0 && !is_paused_ && advance_warily(turn))) return;
  const bool must_wait =
      has_more_decisions_ && (awaited_ > vault_.committer.durable() || vault_.runtime.phase.load() != Phase::open);
  if (is_paused_ || must_wait) {
    turn.machine().coast();
  } else {
    has_more_decisions_ = !turn.machine().settle();
  }
}

LOOMWORK_INLINE void StoredLedger::take_retried_children(std::vector<ActorRef>& children) {
  if (!rare_ || !std::exchange(rare_->has_retried, false)) return;
  for (const Token* token : actor_.all_tokens()) {
    const bool has_child = token->is_out() && token->at->kind == NodeKind::call && token->attachment != nullptr;
    if (has_child) children.push_back(share(*static_cast<Actor*>(token->attachment)));
  }
}

LOOMWORK_INLINE void StoredLedger::catch_up() {
  if (life_ != Life::live || has_last_record_ || (dirty_since == 0 && unsent_.empty())) return;
  // Until its parent has the result, a child stays in the log, which is how recovery knows to wake the parent.
  has_last_record_ = has_ended(actor_.status) && (!actor_.is_child || is_result_taken_);
  if (has_last_record_ || !has_ended(actor_.status))
    take_snapshot(Occasion::running, has_last_record_ ? Haste::told : Haste::none);
}

LOOMWORK_INLINE void StoredLedger::take_snapshot(Occasion occasion, Haste haste, bool must_write) {
  if (occasion == Occasion::running && rare_ && !rare_->ended_calls.empty()) return;
  if (!unsent_.empty()) send_facts(has_urgent_facts_ ? Haste::urgent : Haste::none);
  facts_since_snapshot_ = 0;
  bytes_since_snapshot_ = 0;
  Filing filing;
  if (const auto error = outcome_of([&] { filing = file(account_, actor_, occasion, catch_types()); })) {
    vault_.runtime.report("a Codec", error);
    vault_.committer.abandon(*this);
    is_resident_ = false;  // So that it is not removed when it ends.
    must_stay_ = true;
    return;
  }
  has_transient_ = filing.has_transient;
  if (!filing.before && !key().empty()) filing.key_hash = hash_key(vault_.key_seed, workflow, key());
  const Position position =
      vault_.committer.file(worker_index(), *this, account_.annex, std::move(filing), haste, must_write);
  if (haste == Haste::urgent) awaited_ = position;
}

LOOMWORK_INLINE void StoredLedger::hold_status(Turn turn) {
  const Status status = actor_.status;
  const bool has_changed = std::exchange(has_changed_, false);
  if (status == Status::incident && (has_changed || newest_status_ != status))
    when_durable([this, result = turn.result()](Turn) mutable { rare_->incident = std::move(result); });
  if (std::exchange(newest_status_, status) != status) statuses_.push_back({awaited_, status});
}

/// Removes the first of `held` that are durable, and calls `act` with each. Those that are new get `awaited` first.
template <class List, class Act>
void release_from(List& held, Position awaited, Position durable, const Act& act) {
  for (auto each = held.rbegin(); each != held.rend() && each->until == ~Position{0}; ++each) each->until = awaited;
  std::size_t count = 0;
  for (; count < held.size() && held[count].until <= durable; ++count) act(std::move(held[count].what));
  held.erase(held.begin(), held.begin() + static_cast<std::ptrdiff_t>(count));
}

LOOMWORK_INLINE void StoredLedger::release(Turn turn) {
  const Position durable = vault_.committer.durable();
  if (rare_) release_from(rare_->news, awaited_, durable, [&](Callback<void(Turn)> action) { action(turn); });
  if (!is_durable.load(std::memory_order_relaxed) && (dirty_since != 0 ? dirty_since : awaited_) <= durable)
    is_durable = true;
  if (!statuses_.empty()) release_from(statuses_, awaited_, durable, [&](Status status) { shown = status; });
  if (!attempts_.empty()) release_attempts(turn, durable);
  if (has_last_record_ && last.load(std::memory_order_relaxed) <= durable && std::exchange(is_resident_, false))
    vault_.residents.remove(actor_);
}

LOOMWORK_INLINE void StoredLedger::release_attempts(Turn turn, Position durable) {
  for (auto held = attempts_.rbegin(); held != attempts_.rend() && held->until == unstamped; ++held)
    held->until = awaited_;
  if (attempts_.front().until > durable || is_paused_ || (!is_awaited && vault_.quarantine.holds_back(actor_))) return;
  std::size_t kept = 0;
  for (const Held<Token*>& held : attempts_) {
    if (held.until <= durable && vault_.runtime.may_run_stored(*held.what)) {
      turn.dispatch(*held.what);
    } else {
      attempts_[kept++] = held;
    }
  }
  while (attempts_.size() > kept) attempts_.pop_back();
}

/// A step that a shutdown has asked to stop is left in flight, to run again: it has not failed, and may not have
/// finished.
LOOMWORK_INLINE bool StoredLedger::is_interrupted(Token& token, bool may_have_been_cut_short) {
  StopRequest{token}.clear();
  if (!may_have_been_cut_short || life_ != Life::live || token.state != TokenState::running ||
      vault_.runtime.phase.load() < Phase::cancelling)
    return false;
  hold(token);
  return true;
}

LOOMWORK_INLINE void StoredLedger::complete(Turn turn, Token& token, Writes& writes) {
  if (is_interrupted(token, StopRequest{token}.was_heard())) return;
  // While it is shared, an update works on a copy, so a refusal leaves the variables whole.
  const FrameRef before = writes.has_updates() ? actor_.variables : FrameRef{};
  try {
    turn.machine().complete(token, writes);
  } catch (const UnstorableValue&) {
    FrameRef storable;
    FrameRef all = std::move(writes).into_values();
    for (Entry& entry : all.edit_all()) {
      if (!entry.value.empty() && !outcome_of([&] { require_storable(entry.value, entry.name); }))
        storable.edit(entry.name).value = std::move(entry.value);
    }
    turn.machine().refuse(token, std::move(storable), std::current_exception());
  }
}

LOOMWORK_INLINE void StoredLedger::fail(Turn turn, Token& token, std::exception_ptr error) {
  if (!is_interrupted(token, true)) turn.machine().fail(token, std::move(error));
}

LOOMWORK_INLINE void StoredLedger::open_child(Token& call, Actor& child) {
  Definitions::Enrolled enrolled = vault_.definitions.enrol(*child.graph);
  Summary summary;
  summary.parent = id;
  summary.root = root;
  vault_.renumber_for_bulk(child, *enrolled.definition, worker_index());
  open(vault_, child, enrolled, std::move(summary));
  of(child).wary_decisions_ = wary_decisions_;
  packer().child_opened(call.visit, child.ledger().id);
  has_urgent_facts_ = true;
  send();
  of(child).send();  // Now, so that no snapshot of this instance is written without it.
  vault_.residents.add(std::array{&child});
}

LOOMWORK_INLINE bool StoredLedger::dismiss(Turn turn) {
  const bool will_be_published = has_ended(actor_.status) && !vault_.committer.is_broken();
  if (life_ == Life::inert || (life_ == Life::live && (will_be_published || has_ended(actor_.published)))) return false;
  if (life_ == Life::live) {
    const bool is_stopping = vault_.runtime.phase.load() >= Phase::terminating;
    if (is_stopping && !has_ended(actor_.status) &&
        (dirty_since != 0 || !unsent_.empty() ||
         time_to_wake(actor_, actor_.all_tokens(), Occasion::parking) == wake_at_once))
      take_snapshot(Occasion::parking, Haste::none);
    vault_.committer.abandon(*this);
    life_ = Life::dismissed;
    actor_.on_end = {};
    actor_.notes->stopped_by_shutdown = true;
    vault_.residents.remove(actor_);
    if (rare_ && rare_->is_in_quarantine) vault_.quarantine.remove(turn.worker(), actor_);
  }
  return true;
}

LOOMWORK_INLINE Status StoredLedger::settle_dismissed(Turn turn) {
  turn.machine().coast();
  for (const Held<Token*>& held : std::exchange(attempts_, {})) {
    StopRequest{*held.what}.clear();
    turn.machine().skip(*held.what);
    turn.machine().coast();
  }
  return has_ended(actor_.status) ? actor_.status : actor_.published.load();
}

LOOMWORK_INLINE void StoredLedger::require_live() const {
  if (life_ == Life::dismissed) throw EngineStopped{"the engine has stopped, and has left the instance in its store"};
  if (refusal_) std::rethrow_exception(refusal_);
}

LOOMWORK_INLINE void StoredLedger::require_awaitable() const {
  if (refusal_ && shown != Status::incident) std::rethrow_exception(refusal_);
}

LOOMWORK_INLINE bool StoredLedger::may_leave(TimePoint soon) const {
  const Status status = actor_.status;
  const bool is_stored =
      life_ == Life::live && dirty_since == 0 && unsent_.empty() && last <= vault_.committer.written();
  const bool is_idle = (status == Status::waiting || status == Status::incident) && status == actor_.published &&
                       attempts_.empty() && statuses_.empty() && actor_.notes->waiters.empty() &&
                       (!rare_ || rare_->news.empty());
  return is_stored && is_idle && !must_stay_ && !has_transient_ &&
         account_.summary.wake.value_or(TimePoint::max()) > soon;
}

LOOMWORK_INLINE void StoredLedger::migrate(const StepMap& steps, const Definitions::Enrolled& from,
                                           const Definitions::Enrolled& to, bool is_dry_run) {
  require_live();
  if (has_ended(actor_.status)) throw CannotMove{"it has ended"};
  if (shape != from.definition->number) throw CannotMove{"it has been migrated meanwhile"};
  if (is_paused_ || (rare_ && !rare_->ended_calls.empty()))
    throw CannotMove{"it is being recovered; try again when it waits"};
  Move move{steps, actor_};
  if (is_dry_run) return;
  if (!unsent_.empty()) send_facts(Haste::none);
  const Graph* const before = actor_.graph;
  to.graph->retain();
  std::move(move).apply();
  before->release();
  must_stay_ = to.is_twin;
  shape = account_.summary.shape = to.definition->number;
  account_.summary.updated = moment_of(vault_.now());
  account_.history.set_shape(to.definition->number);
  account_.history.add({.kind = FactKind::instance_migrated, .detail = std::to_string(to.graph->version)},
                       account_.summary.updated);
  // The facts that follow can be replayed only on this snapshot, so it must be in the map no later than they are
  // logged.
  take_snapshot(Occasion::running, Haste::urgent, true);
}

}  // namespace loomwork::detail::durable
