// Facts as the log holds them. An entry is its position, its writer, its size and groups; a group is an instance's id,
// its number among that instance's groups, and facts. Each fact is a tag, the time since the one before, and its
// fields.
#pragma once

#include <boost/mp11/algorithm.hpp>
#include <loomwork/journal/record.hpp>
#include <unordered_map>

namespace loomwork::detail::journal {

/// The tags of the journal's own facts. Those of the machine's are their places in facts::Any.
enum class Tag : std::uint8_t {
  opened = 0,  // In the place of facts::Started.
  child_opened = 64,
  suspicion = 65,
};

/// Writes the facts of one instance, and makes the same changes to its account as replay will.
class FactPacker {
 public:
  FactPacker(Writer& out, Account& account, Moment now, const CatchTypes* catch_types) noexcept
      : account_(account), now_(now), pack_(out, account.id, account.annex, catch_types) {}

  /// The summary has all that the instance starts with. This and `fact` throw UnstorableValue, with nothing written.
  void opened(const Frame& inputs) {
    const Summary& summary = account_.summary;
    write(Tag::opened, [&] {
      pack_(summary.shape, summary.started, summary.key, summary.parent, summary.root);
      pack_.frame(inputs);
    });
    account_.history.last = summary.started;
    account_.history.set_shape(summary.shape);
  }
  void fact(const Token* token, facts::Any any) {
    write(static_cast<Tag>(any.index()), [&] {
      if (token != nullptr) pack_(token->visit);
      std::visit([&](const auto* each) { fields(*each); }, any);
    });
    if (std::holds_alternative<const facts::ChildEnded*>(any)) account_.children.erase(token->visit);
  }
  void child_opened(Serial call, InstanceId child) {
    write(Tag::child_opened, [&] { pack_(call, child); });
    account_.children[call] = child;
  }
  void suspicion(Suspicion now) {
    write(Tag::suspicion, [&] { pack_(now.losses, now.strikes, now.mark); });
    account_.suspicion = now;
  }

 private:
  template <class Fields>
  void write(Tag tag, const Fields& fields) {
    const Lapse lapse = std::chrono::floor<Lapse>(now_ - account_.summary.updated);
    const std::size_t start = pack_.out.size();
    Annex& annex = account_.annex;
    const std::size_t unsent = annex.unsent.size();
    const std::uint64_t next_value = annex.next_value;
    try {
      pack_(tag, lapse.count());
      fields();
    } catch (...) {
      Writer before;
      before.raw(pack_.out.view().substr(0, start));
      pack_.out = std::move(before);
      annex.unsent.resize(unsent);
      annex.forget_from(next_value);
      throw;
    }
    account_.summary.updated += lapse;
  }

  template <class Fact>
    requires std::is_empty_v<Fact>
  void fields(const Fact& /*fact*/) {}
  template <class Fact>
    requires(sizeof(Fact) == sizeof(FaultRef) && requires { &Fact::fault; })
  void fields(const Fact& fact) {
    pack_.fault(fact.fault);
  }
  void fields(const facts::SignalReceived& fact) {
    pack_(fact.name, fact.id);
    pack_.value(fact.payload, "signal", fact.name);
  }
  void fields(const facts::CancelRequested& fact) { pack_(fact.has_timed_out); }
  void fields(const facts::StepCompleted& fact) {
    each_of(pack_, fact.writes, [&](const Entry& entry) {
      pack_(entry.name);
      pack_.value(entry.value, "variable", entry.name);
    });
  }
  void fields(const facts::StepLeftInDoubt& fact) {
    pack_.fault(fact.fault);
    pack_.frame(fact.writes ? *fact.writes : *FrameRef::with_room(0));
  }
  void fields(const facts::ChildEnded& fact) { pack_(fact.effects, fact.has_attempts_out); }
  void fields(const facts::EdgeChosen& fact) { pack_(index_of(fact.position)); }
  void fields(const facts::EdgesChosen& fact) {
    each_of(pack_, fact.positions, [&](const std::uint32_t& position) { pack_(index_of(position)); });
  }
  void fields(const facts::TimerSet& fact) { pack_(fact.due); }

  Account& account_;
  Moment now_;
  ValuePacker pack_;
};

struct Group {
  InstanceId id;
  std::uint64_t number;
  std::string_view facts;
  Position position;
};

/// Groups may come in any order, and in runs that are written apart.
inline void begin_run(Writer& entry, InstanceId& before) {
  entry.nil();
  before = {};
}
/// An id is written as its difference from the one before it in its run, or from zero.
inline void append_group(Writer& entry, InstanceId& before, InstanceId id, std::uint64_t number,
                         std::string_view facts) {
  Packer{entry}(static_cast<std::int64_t>(id.origin - before.origin),
                static_cast<std::int64_t>(id.serial - before.serial), number);
  entry.binary(facts);
  before = id;
}

/// `bytes` is an entry after its seal is broken, and must outlive the groups.
inline void split_entry(std::string_view bytes, Position position, std::vector<Group>& groups) {
  Reader in{bytes};
  Unpacker::require(in.natural() == position);
  static_cast<void>(in.natural());  // The writer's random number, by which it knows its own entry.
  const std::uint64_t size = in.natural();
  if (size != in.rest().size()) throw StoreDamaged{"part of it is missing"};
  for (InstanceId id; !in.at_end();) {
    if (in.take_nil()) id = {};
    id.origin += static_cast<std::uint64_t>(in.integer());
    id.serial += static_cast<std::uint64_t>(in.integer());
    groups.push_back({id, in.natural(), in.binary(), position});
  }
}

/// Applies logged facts to a state. It is the machine's host too: one that starts nothing, and keeps the history.
class Replay : Pinned {
 public:
  Replay(ValueUnpacker::Setting& setting, Account& account, State& state)
      : setting_(setting), account_(account), state_(state) {}
  ~Replay() = default;

  /// The shape that an instance's first group names.
  [[nodiscard]] static ShapeId shape_in(std::string_view first_group) {
    Reader in{first_group};
    Unpacker::require(Unpacker{in}.next<Tag>() == Tag::opened);
    in.skip();
    return Unpacker{in}.next<ShapeId>();
  }

  void apply(std::string_view group) {
    for (Reader in{group}; !in.at_end();) {
      const ValueUnpacker unpack{in, setting_};
      const auto tag = unpack.next<Tag>();
      account_.summary.updated += Lapse{in.integer()};
      Suspicion& suspicion = account_.suspicion;
      if (tag == Tag::opened) {
        open(unpack);
      } else if (tag == Tag::child_opened) {
        unpack(account_.children[unpack.next<Serial>()]);
      } else if (tag == Tag::suspicion) {
        unpack(suspicion.losses, suspicion.strikes, suspicion.mark);
      } else {
        Unpacker::require(static_cast<std::size_t>(tag) < std::variant_size_v<facts::Any>);
        boost::mp11::mp_with_index<std::variant_size_v<facts::Any>>(static_cast<std::size_t>(tag), [&](auto index) {
          replay<std::remove_const_t<std::remove_pointer_t<std::variant_alternative_t<index, facts::Any>>>>(unpack);
        });
      }
    }
    account_.is_parked = false;
    ++account_.groups;
  }

  // The machine's host

  static void record(const Token* /*token*/, const auto& /*fact*/) {}
  static bool wants_notices() { return true; }
  void notice(const Notice& notice) { account_.history.add(notice, account_.summary.updated); }
  [[nodiscard]] TimePoint now() const { return account_.summary.updated; }
  static double random() { return 0; }
  static Duration grace() { return {}; }
  void start_attempt(Token& token, const Node& /*node*/) { expect(token); }
  void start_child(Token& token) { expect(token); }
  void start_timer(Token& token, TimePoint /*due*/) { expect(token); }
  void stop_timer(Token& token) { expected_.erase(token.visit); }
  static void start_deadline(Token& /*token*/, Duration /*limit*/) {}
  static void stop_attempt(Token& /*token*/) {}
  static void stop_child(Token& /*token*/, Halt /*halt*/) {}
  static void retry_child(Token& /*token*/) {}

 private:
  template <class Fact>
  static constexpr bool is_about_instance =
      boost::mp11::mp_contains<boost::mp11::mp_list<facts::Started, facts::SignalReceived, facts::CancelRequested,
                                                    facts::TerminateRequested, facts::RetryRequested>,
                               Fact>::value;

  Machine<Replay&> machine() { return {state_, *this}; }

  void open(const ValueUnpacker& unpack) {
    Summary& summary = account_.summary;
    Unpacker::require(state_.serial == 0);
    unpack(summary.shape, summary.started, summary.key, summary.parent, summary.root);
    account_.history.last = summary.updated = summary.started;
    account_.history.set_shape(summary.shape);
    state_.variables = unpack.frame();
    machine().replay(nullptr, facts::Started{});
  }

  template <class Fact>
  void replay(const ValueUnpacker& unpack) {
    Token* const token = is_about_instance<Fact> ? nullptr : &find(unpack.next<Serial>());
    if constexpr (std::same_as<Fact, facts::ChildEnded>) account_.children.erase(token->visit);
    Fact fact{};
    read(unpack, token, fact);
    // After any other fact the token may be gone.
    constexpr bool stays = std::same_as<Fact, facts::AttemptBegan> || std::same_as<Fact, facts::AttemptLost> ||
                           std::same_as<Fact, facts::ChildEnded>;
    if (token != nullptr && !stays) expected_.erase(token->visit);
    machine().replay(token, std::move(fact));
  }

  /// A wide instance would otherwise be searched for each fact.
  void expect(Token& token) {
    if (is_indexed_) expected_[token.visit] = &token;
  }
  Token& find(Serial visit) {
    constexpr int few = 8;
    if (state_.agenda != nullptr && state_.agenda->visit == visit) return *state_.agenda;
    Token* near = state_.root.tokens;
    for (int i = 0; i < few && near != nullptr; ++i, near = near->next) {
      if (near->visit == visit) return *near;
    }
    if (const auto found = expected_.find(visit); found != expected_.end()) return *found->second;
    const std::vector<Token*> tokens = state_.all_tokens();
    if (!std::exchange(is_indexed_, true)) {
      for (Token* token : tokens) {
        if (token->is_out() || state_.has_wall_timer(*token)) expect(*token);
      }
    }
    const auto found = std::ranges::find(tokens, visit, &Token::visit);
    if (found == tokens.end()) throw StoreDamaged{"a fact is about a token that is not there"};
    return **found;
  }

  template <class Fact>
  static void read(const ValueUnpacker& unpack, const Token* /*token*/, Fact& fact) {
    if constexpr (requires { fact.fault; }) fact.fault = unpack.fault();
    if constexpr (std::same_as<Fact, facts::StepLeftInDoubt>) fact.writes = unpack.frame();
    if constexpr (std::same_as<Fact, facts::CancelRequested>) unpack(fact.has_timed_out);
    if constexpr (std::same_as<Fact, facts::ChildEnded>) unpack(fact.effects, fact.has_attempts_out);
    if constexpr (std::same_as<Fact, facts::TimerSet>) unpack(fact.due);
  }
  static void read(const ValueUnpacker& unpack, const Token* /*token*/, facts::SignalReceived& fact) {
    unpack(fact.name, fact.id);
    fact.payload = unpack.value();
  }
  void read(const ValueUnpacker& unpack, const Token* /*token*/, facts::StepCompleted& fact) {
    each_of(unpack, writes_, [&](Entry& entry) {
      unpack(entry.name);
      entry.value = unpack.value();
    });
    fact.writes = writes_;
  }
  static void read(const ValueUnpacker& unpack, const Token* token, facts::EdgeChosen& fact) {
    fact.position = unpack.below(token->at->edge_count);
  }
  static void read(const ValueUnpacker& unpack, const Token* token, facts::EdgesChosen& fact) {
    each_of(unpack, fact.positions, [&](std::uint32_t& position) { position = unpack.below(token->at->edge_count); });
  }

  ValueUnpacker::Setting& setting_;
  Account& account_;
  State& state_;
  PoolVector<Entry> writes_;
  std::unordered_map<Serial, Token*> expected_;  // Tokens that are out or have a timer, once `is_indexed_`.
  bool is_indexed_ = false;
};

}  // namespace loomwork::detail::journal
