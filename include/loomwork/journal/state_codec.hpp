// A machine's state as bytes, and back. Nodes and scopes are numbers in the instance's stored shape, which names them.
#pragma once

#include <loomwork/journal/values.hpp>
#include <ranges>
#include <unordered_map>

namespace loomwork::detail::journal {

/// Tokens are listed once, each scope's in the order of its list; the other lists name them by visit.
class StatePacker {
 public:
  StatePacker(ValuePacker& pack, const State& state) : pack_(pack), state_(state), last_frame_(state.variables.get()) {}

  /// `tokens` are all of the state's; or none, for one that has ended.
  void write(const std::vector<Token*>& tokens) {
    pack_(state_.serial);
    pack_.frame(*state_.variables);
    for (const Token* token : tokens) number(token->state == TokenState::nested ? token->inner : token->scope);
    pack_.out.array(inner_.size());
    write_scope(state_.root);
    for (const InnerScope* scope : inner_) write_inner_scope(*scope);
    each_of(pack_, tokens, [&](const Token* token) { write_token(*token); });
    if (!tokens.empty()) write_lists();
  }

 private:
  /// Each scope comes after its parent.
  void number(const Scope* innermost) {
    const std::size_t first = inner_.size();
    for (const Scope* scope = innermost; scope->as_inner() != nullptr && !numbers_.contains(scope);
         scope = scope->outer())
      inner_.push_back(scope->as_inner());
    std::ranges::reverse(inner_ | std::views::drop(first));
    for (std::size_t i = first; i < inner_.size(); ++i) numbers_[inner_[i]] = static_cast<std::uint32_t>(i + 1);
  }
  void write_number_of(const Scope* scope) { pack_(index_of(scope == &state_.root ? 0 : numbers_.at(scope))); }

  void write_frame(const Frame* frame) {
    if (frame == nullptr) {
      pack_.out.nil();
      return;
    }
    pack_(frame == last_frame_);
    if (frame != last_frame_) pack_.frame(*frame, last_frame_);
    last_frame_ = frame;
  }

  void write_inner_scope(const InnerScope& scope) {
    write_number_of(scope.parent);
    pack_(index_of(scope.info), index_of(scope.undone.step), scope.undone.visit);
    pack_.fault(scope.cause);
    write_frame(scope.view.get());
    write_scope(scope);
  }

  void write_scope(const Scope& scope) {
    pack_(scope.state, scope.live, scope.sealed, scope.shielded, scope.compensating, scope.finalized, scope.effects,
          scope.counters != nullptr, scope.notes != nullptr);
    if (scope.counters != nullptr) {
      for (const std::uint32_t count : std::span{scope.counters, state_.graph->scopes[scope.info].counters})
        pack_(count);
    }
    if (!scope.notes) return;
    const ScopeNotes& notes = *scope.notes;
    pack_(notes.undo_is_sorted, notes.skips_own_compensation, notes.sealed_at, index_of(notes.diversion),
          notes.abandoned);
    pack_.fault(notes.fault);
    each_of(pack_, notes.taken, [&](const auto& signal) {
      pack_(signal.first);
      pack_.value(signal.second, "signal", signal.first);
    });
    each_of(pack_, notes.undo, [&](const Undo& undo) {
      pack_(undo.order, undo.visit, index_of(undo.step), index_of(undo.runs));
      write_frame(undo.variables.get());
    });
  }

  void write_token(const Token& token) {
    write_number_of(token.scope);
    pack_(index_of(token.node), token.visit, token.attempt, token.state, token.role, token.outing,
          token.has_undo_entry);
    if (token.is_out()) write_frame(token.snapshot);
    if (token.state == TokenState::nested) write_number_of(token.inner);
    if (state_.has_wall_timer(token)) pack_(token.due);
  }

  void write_lists() {
    for (const Token* token = state_.agenda; token != nullptr; token = token->link) {
      if (token->scope != nullptr) pack_(token->visit);  // A dropped watcher only waits to be deleted.
    }
    pack_.out.nil();
    for (const Token* token = state_.listeners; token != nullptr;) {
      pack_(token->visit);
      token = token->link == state_.listeners ? nullptr : token->link;
    }
    pack_.out.nil();
    pack_(state_.rarities != nullptr);
    if (state_.rarities) write_rarities(*state_.rarities);
  }

  void write_rarities(const Rarities& rare) {
    each_of(pack_, rare.joining, [&](const Token* token) { pack_(token->visit); });
    each_of(pack_, rare.incidents, [&](const auto& incident) {
      pack_(incident.first);
      pack_.fault(incident.second.fault);
    });
    std::map<std::string_view, const decltype(rare.signals)::value_type*> by_name;
    for (const auto& queue : rare.signals) by_name[queue.first.view()] = &queue;
    each_of(pack_, by_name, [&](const auto& each) {
      const Name& name = each.second->first;
      pack_(name);
      each_of(pack_, each.second->second, [&](const KeptSignal& signal) {
        pack_(signal.order);
        pack_.value(signal.payload, "signal", name);
      });
    });
  }

  ValuePacker& pack_;
  const State& state_;
  const Frame* last_frame_;
  std::vector<const InnerScope*> inner_;
  std::unordered_map<const Scope*, std::uint32_t> numbers_;
};

/// It owns what it makes until all is read, so a damaged record leaves the state empty.
class StateUnpacker : Pinned {
 public:
  /// `state` is new, and has its graph.
  StateUnpacker(const ValueUnpacker& unpack, State& state) : unpack_(unpack), state_(state), graph_(*state.graph) {}
  ~StateUnpacker() {
    if (is_done_) return;
    for (const auto& scope : inner_) scope->drop_counters(graph_);
    state_.root.drop_counters(graph_);
    state_.agenda = state_.listeners = nullptr;
    state_.rarities.reset();
  }

  void read() {
    unpack_(state_.serial);
    last_frame_ = state_.variables = unpack_.frame();
    std::size_t scopes = unpack_.in.array();
    read_scope(state_.root);
    for (; scopes > 0; --scopes) read_inner_scope();
    each_of(unpack_, tokens_, [&](Loose& loose) { read_token(loose); });
    if (!tokens_.empty()) read_lists();
    hand_over();
  }

 private:
  struct Loose {
    std::unique_ptr<Token> token;
    FrameRef snapshot;
  };

  Scope& next_scope() {
    const std::uint32_t number = unpack_.below(inner_.size() + 1);
    return number == 0 ? state_.root : *inner_[number - 1];
  }
  Token& next_token() { return *by_visit_.at(unpack_.next<Serial>()); }
  [[nodiscard]] Index node(NodeId& id) const { return {id, graph_.nodes.size()}; }

  FrameRef read_frame() {
    if (unpack_.in.take_nil()) return {};
    if (!unpack_.in.boolean()) last_frame_ = unpack_.frame(last_frame_.get());
    return last_frame_;
  }

  void read_inner_scope() {
    Scope& parent = next_scope();
    const ScopeId info = unpack_.below(graph_.scopes.size());
    Unpacker::require(info != root_scope);
    InnerScope& scope = *inner_.emplace_back(std::make_unique<InnerScope>(parent, info));
    unpack_(node(scope.undone.step), scope.undone.visit);
    scope.cause = unpack_.fault();
    scope.view = read_frame();
    read_scope(scope);
  }

  void read_scope(Scope& scope) {
    bool has_counters = false;
    bool has_notes = false;
    unpack_(scope.state, scope.live, scope.sealed, scope.shielded, scope.compensating, scope.finalized, scope.effects,
            has_counters, has_notes);
    if (has_counters) {
      for (std::uint32_t& count : scope.make_counters(graph_)) unpack_(count);
    }
    if (!has_notes) return;
    ScopeNotes& notes = *(scope.notes = std::make_unique<ScopeNotes>());
    unpack_(notes.undo_is_sorted, notes.skips_own_compensation, notes.sealed_at,
            Index{notes.diversion, graph_.edges.size()}, notes.abandoned);
    notes.fault = unpack_.fault();
    each_of(unpack_, notes.taken, [&](auto& signal) { signal = {unpack_.next<Name>(), unpack_.value()}; });
    each_of(unpack_, notes.undo, [&](Undo& undo) {
      unpack_(undo.order, undo.visit, node(undo.step), node(undo.runs));
      undo.variables = read_frame();
    });
  }

  void read_token(Loose& loose) {
    Token& token = *(loose.token = std::make_unique<Token>(state_, next_scope()));
    token.node = unpack_.below(graph_.nodes.size());
    token.at = &graph_.nodes[token.node];
    token.attachment = nullptr;
    unpack_(token.visit, token.attempt, token.state, token.role, token.outing, token.has_undo_entry);
    by_visit_[token.visit] = &token;
    if (token.is_out()) loose.snapshot = read_frame();
    if (token.state == TokenState::nested) {
      token.inner = next_scope().as_inner();
      Unpacker::require(token.inner != nullptr);
      token.inner->owner = &token;
    }
    Unpacker::require(token.state != TokenState::waiting || token.at->kind == NodeKind::wait);
    if (state_.has_wall_timer(token)) unpack_(token.due);
  }

  void read_lists() {
    Token** below = &state_.agenda;
    while (!unpack_.in.take_nil()) below = &(*below = &next_token())->link;
    *below = nullptr;
    while (!unpack_.in.take_nil()) state_.add_listener(next_token());
    if (!unpack_.in.boolean()) return;
    Rarities& rare = *(state_.rarities = std::make_unique<Rarities>());
    each_of(unpack_, rare.joining, [&](Token*& token) { token = &next_token(); });
    for (std::size_t left = unpack_.in.array(); left > 0; --left) {
      Token& token = next_token();
      rare.incidents.emplace(token.visit, Incident{&token, unpack_.fault()});
    }
    for (std::size_t left = unpack_.in.array(); left > 0; --left) {
      auto& queue = rare.signals[unpack_.next<Name>()];
      each_of(unpack_, queue, [&](KeptSignal& signal) {
        unpack_(signal.order);
        signal.payload = unpack_.value();
      });
      rare.kept_signals += queue.size();
    }
  }

  void hand_over() {
    for (const Loose& loose : tokens_)
      Unpacker::require(loose.token->state != TokenState::abandoned || state_.rarities != nullptr);
    for (Loose& loose : std::views::reverse(tokens_)) {
      Token& token = *loose.token.release();
      const bool is_abandoned = token.state == TokenState::abandoned;
      link(is_abandoned ? state_.rarities->abandoned : token.scope->tokens, token);
      if (token.is_out()) token.snapshot = loose.snapshot.release();
      if (token.is_out() && !is_abandoned && token.at->kind == NodeKind::activity) ++state_.attempts;
    }
    for (auto& scope : inner_) static_cast<void>(scope.release());  // NOLINT(*-unused-return-value): its tokens own it
    is_done_ = true;
  }

  const ValueUnpacker& unpack_;
  State& state_;
  const Graph& graph_;
  FrameRef last_frame_;
  std::vector<std::unique_ptr<InnerScope>> inner_;
  std::vector<Loose> tokens_;
  std::unordered_map<Serial, Token*> by_visit_;
  bool is_done_ = false;
};

}  // namespace loomwork::detail::journal
