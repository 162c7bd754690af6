// The first turn of an instance that was read from the store: it gets back its timers and children, and what a dead
// process left in flight is run again, undone, or put under suspicion.
#pragma once

#include <loomwork/durable/stored_ledger.hpp>

namespace loomwork::detail::durable {

inline bool awaits_condition(const State& state) {
  const Token* const next = state.agenda;
  return next != nullptr && next->state == TokenState::arriving &&
         (next->at->kind == NodeKind::choose_one || next->at->kind == NodeKind::choose_some);
}

LOOMWORK_INLINE void StoredLedger::resume(Turn turn) {
  if (has_ended(actor_.status)) return;
  const bool had_work = account_.summary.wake.value_or(TimePoint::max()) <= wake_at_once;
  const bool was_cut_short = had_work && !account_.is_parked;
  const std::vector<Token*> tokens = actor_.all_tokens();
  std::vector<Token*> attempts;
  for (Token* token : tokens) {
    if (actor_.has_wall_timer(*token)) turn.start_timer(*token, TimePoint{Duration{token->due}});
    if (token->is_out() && (token->at->kind == NodeKind::activity || token->state == TokenState::abandoned))
      attempts.push_back(token);
  }
  link_children(turn, tokens);

  const Suspicion before = was_cut_short ? account_.suspicion : Suspicion{};
  const Suspicion now{before.losses + 1, before.strikes + (before.mark == Suspicion::Mark::alone ? 1 : 0)};
  if (now.strikes >= Quarantine::strikes_for_an_incident) {
    convict(turn, attempts);
    return;
  }
  const bool has_lost_transient = std::exchange(has_transient_, false);
  const std::vector<Serial> blocks =
      was_cut_short || has_lost_transient ? turn.machine().restart_blocks() : std::vector<Serial>{};
  recover_attempts(turn, attempts, was_cut_short);
  if (was_cut_short && awaits_condition(actor_)) rare().in_question.insert(actor_.agenda->visit);
  fire_overdue_timer(turn);
  if (was_cut_short && !blocks.empty()) rare().blocks_in_question.insert(blocks.begin(), blocks.end());

  if (rare_ && (!rare_->in_question.empty() || !rare_->blocks_in_question.empty())) {
    put_under_suspicion(turn, now, before.mark != Suspicion::Mark::none);
  } else if (had_work) {
    set_suspicion({});  // Also ends the record's claim that it is parked, before anything begins.
  }
}

LOOMWORK_INLINE void StoredLedger::link_children(Turn turn, const std::vector<Token*>& tokens) {
  for (Token* token : tokens) {
    if (!token->is_out() || token->at->kind != NodeKind::call || token->state == TokenState::abandoned) continue;
    Actor* const child = rare().restored_children[token->visit];
    if (child != nullptr) {
      child->notes->parent_knows_of_incident = actor_.rarities && actor_.rarities->incidents.contains(token->visit);
      if (has_ended(child->status)) rare_->ended_calls.insert(token->visit);
      turn.adopt_child(*token, *child);
    } else {
      turn.start_child(*token);  // Its start was never stored, so it has done nothing.
    }
    const bool terminates = token->scope->state == ScopeState::terminating;
    if (token->state == TokenState::stopping) turn.stop_child(*token, terminates ? Halt::terminate : Halt::cancel);
  }
  if (rare_) rare_->restored_children.clear();
}

/// Only the start of an at_most_once step is stored before it runs, so after a crash any other may have begun.
LOOMWORK_INLINE void StoredLedger::recover_attempts(Turn turn, const std::vector<Token*>& attempts,
                                                    bool was_cut_short) {
  for (Token* token : attempts) {
    const bool may_have_run =
        token->outing == Outing::begun || (was_cut_short && !actor_.graph->policy_of(token->node).at_most_once);
    StopRequest{*token}.clear();
    if (turn.machine().recover(*token, may_have_run)) {
      hold(*token);
      if (was_cut_short) rare().in_question.insert(token->visit);
    }
    turn.machine().coast();
  }
}

/// Any others that are due follow by the usual way.
LOOMWORK_INLINE void StoredLedger::fire_overdue_timer(Turn turn) {
  Token* soonest = nullptr;
  for (Token* token : actor_.all_tokens()) {
    if (actor_.has_wall_timer(*token) && (soonest == nullptr || token->due < soonest->due)) soonest = token;
  }
  if (soonest == nullptr || TimePoint{Duration{soonest->due}} > vault_.now()) return;
  turn.stop_timer(*soonest);
  turn.machine().fire(*soonest);
  turn.machine().coast();
}

/// A condition runs before the facts that lead to it are stored, so one that kills the process leaves no trace. After a
/// death, and until one of its activities completes, an instance therefore asks each only once those facts are durable.
/// False when that time is over.
LOOMWORK_INLINE bool StoredLedger::advance_warily(Turn turn) {
  for (turn.machine().coast(); actor_.agenda != nullptr; turn.machine().decide_once()) {
    if (!awaits_condition(actor_)) continue;
    if (has_urgent_facts_ || awaited_ > vault_.committer.durable()) return true;
    if (--wary_decisions_ == 0) return false;
  }
  return true;
}

LOOMWORK_INLINE void StoredLedger::convict(Turn turn, const std::vector<Token*>& attempts) {
  const auto blame = [&](Token& token) {
    turn.machine().blame(token,
                         concat({"the process died each time that ", in_quotes(actor_.graph->step_name(token.node)),
                                 " was under way, also with nothing else running; retry() runs it again"}));
    turn.machine().coast();
  };
  if (awaits_condition(actor_)) blame(*actor_.agenda);
  for (Token* token : attempts) {
    StopRequest{*token}.clear();
    blame(*token);
  }
  has_transient_ = false;
  set_suspicion({});
}

LOOMWORK_INLINE void StoredLedger::set_suspicion(Suspicion suspicion) {
  packer().suspicion(suspicion);
  has_urgent_facts_ = true;
}

LOOMWORK_INLINE void StoredLedger::put_under_suspicion(Turn turn, Suspicion suspicion, bool is_accused) {
  set_suspicion(suspicion);
  is_paused_ = true;
  if (suspicion.losses < Quarantine::losses_of_a_suspect) {
    when_durable([this](Turn) { is_paused_ = false; });
    return;
  }
  rare_->is_in_quarantine = true;
  vault_.quarantine.add(turn.worker(), actor_, is_accused, suspicion.losses);
  vault_.committer.request_tick();
}

LOOMWORK_INLINE void StoredLedger::obey(Turn turn, Quarantine::Order order) {
  using enum Quarantine::Order;
  StoredLedger& ledger = of(turn.actor());
  Suspicion suspicion = ledger.account_.suspicion;
  if (order == go_on || ledger.life_ != Life::live || suspicion.losses == 0) return;
  suspicion.mark = order == run_alone ? Suspicion::Mark::alone : Suspicion::Mark::nominated;
  if (order == unmark) suspicion.mark = Suspicion::Mark::none;
  ledger.set_suspicion(suspicion);
  ledger.when_durable([&ledger, order](Turn later) {
    ledger.is_paused_ = false;
    if (order == unmark) ledger.vault_.quarantine.unmarked(later.worker(), later.actor());
  });
}

LOOMWORK_INLINE void StoredLedger::lift_suspicion_if_cleared() {
  if (account_.suspicion.losses == 0) return;
  const bool is_over = has_ended(actor_.status);
  const auto is_in_question = [&](const Token* token) {
    return token->state != TokenState::incident && rare_->blocks_in_question.contains(token->visit);
  };
  // A decision leaves no fact if its token is withdrawn.
  if (actor_.agenda == nullptr && actor_.attempts == 0) rare_->in_question.clear();
  if (!is_over &&
      (!rare_->in_question.empty() || (!rare_->blocks_in_question.empty() && actor_.status == Status::running &&
                                       std::ranges::any_of(actor_.all_tokens(), is_in_question))))
    return;
  rare_->blocks_in_question.clear();
  set_suspicion({});
  is_paused_ = false;
  if (!rare_->is_in_quarantine) return;
  when_durable([this](Turn later) {
    rare_->is_in_quarantine = false;
    vault_.quarantine.remove(later.worker(), actor_);
  });
}

}  // namespace loomwork::detail::durable
