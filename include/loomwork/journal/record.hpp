// An instance as the map holds it: a summary that lists can read by itself, the journal's own notes, and a snapshot.
#pragma once

#include <loomwork/journal/history.hpp>
#include <loomwork/journal/state_codec.hpp>

namespace loomwork::detail::journal {

/// What the indexes say of an instance.
struct Listing {
  ShapeId shape = 0;
  Status status = Status::running;
  bool is_stub = false;             // It was purged, and only its key and signal ids are left.
  Moment updated{};                 // Its last fact, so for an ended one its end; or when it was purged.
  std::optional<TimePoint> wake{};  // When it must be in memory.

  [[nodiscard]] Shelf shelf() const noexcept { return is_stub ? Shelf::stubs : shelf_of(status); }
};

struct Summary : Listing {
  Moment started{};
  std::string key{};
  std::optional<InstanceId> parent{};
  std::optional<InstanceId> root{};  // Its eldest ancestor.
  Position position = 0;             // Of the log entry with its last fact.
  bool has_annex = false;

  [[nodiscard]] const Listing& listing() const noexcept { return *this; }
};

/// `S` is const for a Packer.
template <class Pack, class S>
void pack_summary(const Pack& pack, S& summary) {
  pack(summary.shape, summary.status, summary.is_stub, summary.wake, summary.started, summary.key, summary.parent,
       summary.root, summary.position, summary.has_annex);
  auto age = (summary.updated - summary.started).count();
  pack(age);
  if constexpr (std::same_as<Pack, Unpacker>) summary.updated = summary.started + Moment::duration{age};
}
inline Summary summary_in(std::string_view record) {
  Reader in{record};
  Summary summary;
  pack_summary(Unpacker{in}, summary);
  return summary;
}

/// See durable/quarantine.hpp.
struct Suspicion {
  enum class Mark : std::uint8_t { none, nominated, alone };

  std::uint32_t losses = 0;   // Processes in a row that ended while it was at the same work.
  std::uint32_t strikes = 0;  // Those of them in which it ran alone.
  Mark mark = Mark::none;
};

/// All that the journal knows of an instance, besides its machine's state.
struct Account {
  InstanceId id;
  Summary summary;
  std::uint64_t groups = 0;  // Of facts, logged so far. Replay passes over those that a record covers.
  bool is_parked = false;    // An engine that stopped left it so: only the attempts that say so have begun.
  Suspicion suspicion;
  std::map<Serial, InstanceId> children;  // By the visit of each call that is out.
  History history;
  Annex annex;
  std::optional<Listing> listed;  // By its last record.

  [[nodiscard]] InstanceId root() const noexcept { return summary.root.value_or(id); }
};

/// A record on its way to the map.
struct Filing {
  InstanceId id;
  InstanceId root;
  std::optional<Listing> before;
  Listing listing;
  std::string record;
  std::vector<std::uint64_t> unused_values;
  std::optional<std::uint64_t> key_hash;  // With an instance's first record.
  bool has_transient = false;
  /// Once it is in a batch, the record lies among the batch's others, and `record` is empty.
  std::string_view moved_record{};

  [[nodiscard]] std::string_view bytes() const noexcept { return record.empty() ? moved_record : record; }
};

/// Records side by side, which costs less than handing an allocation for each to another thread.
class RecordArena {
 public:
  /// Good for as long as this, or what it is moved to.
  [[nodiscard]] std::string_view keep(std::string_view record) {
    constexpr std::size_t largest_page = std::size_t{64} << 10U;
    if (pages_.empty() || pages_.back().capacity() - pages_.back().size() < record.size()) {
      const std::size_t grown = pages_.empty() ? 1024 : std::min(8 * pages_.back().capacity(), largest_page);
      pages_.emplace_back().reserve(std::max(grown, record.size()));
    }
    std::string& page = pages_.back();
    page.append(record);
    return std::string_view{page}.substr(page.size() - record.size());
  }

 private:
  std::vector<std::string> pages_;
};

/// How a snapshot stands to the process that takes it.
enum class Occasion : std::uint8_t {
  running,
  parking,   // Its engine is stopping.
  recovery,  // It is the sum of a log that a dead process left.
};

/// On the last two occasions a letter between a parent and a child may be lost, so the parent is woken to ask again.
inline std::optional<TimePoint> time_to_wake(const State& state, const std::vector<Token*>& tokens, Occasion occasion) {
  std::optional<TimePoint> soonest;
  if (state.agenda != nullptr) return wake_at_once;
  for (const Token* token : tokens) {
    const bool is_quiet_call =
        token->at->kind == NodeKind::call && token->state == TokenState::running && occasion == Occasion::running;
    if (token->is_out() && !is_quiet_call) return wake_at_once;
    if (!state.has_wall_timer(*token)) continue;
    const TimePoint due = std::max(TimePoint{Duration{token->due}}, wake_at_once + Duration{1});
    soonest = std::min(soonest.value_or(due), due);
  }
  return soonest;
}

inline void pack_signal_ids(const Packer& pack, const State& state) {
  static const std::set<std::string, std::less<>> no_ids;
  each_of(pack, state.rarities ? state.rarities->signal_ids : no_ids, [&](const std::string& id) { pack(id); });
}

/// The large values that the snapshot does not name, which it lets go of.
inline std::vector<std::uint64_t> drop_unused(Annex& annex, const std::vector<std::uint64_t>& named) {
  std::vector<std::uint64_t> unused;
  if (!annex.values) return unused;
  const std::set<std::uint64_t> used{named.begin(), named.end()};
  std::ranges::set_difference(annex.values->stored, used, std::back_inserter(unused));
  annex.values->stored = used;
  std::erase_if(annex.values->known, [&](const auto& each) { return !used.contains(each.second.number); });
  return unused;
}

/// Takes a snapshot. It may add to `account.annex.unsent`. Throws UnstorableValue only if a codec fails on a value that
/// it has taken before.
inline Filing file(Account& account, const State& state, Occasion occasion, const CatchTypes* catch_types) {
  const bool is_over = has_ended(state.status);
  const std::vector<Token*> tokens = is_over ? std::vector<Token*>{} : state.all_tokens();
  constexpr std::size_t usual_size = 512;
  Writer body;
  body.expect(usual_size);
  ValuePacker pack{body, account.id, account.annex, catch_types};
  pack.limits_size = occasion != Occasion::recovery;
  StatePacker{pack, state}.write(tokens);

  Summary& summary = account.summary;
  if (occasion != Occasion::recovery) account.history.turn_page(account.id, account.annex);
  account.is_parked = occasion == Occasion::parking || (occasion == Occasion::recovery && account.is_parked);
  summary.status = state.status;
  summary.wake = time_to_wake(state, tokens, occasion);
  if (!is_over && pack.has_transient) summary.wake = wake_at_once;
  if (!is_over && account.suspicion.mark != Suspicion::Mark::none && !account.is_parked) summary.wake = wake_alone;
  // A dead process may have written a page of a long history that this record does not count.
  summary.has_annex =
      account.annex.next_value > 0 || account.history.pages > 0 || account.history.tail.size() >= History::page_size;

  Writer head;
  const Packer fields{head};
  pack_summary(fields, summary);
  pack_signal_ids(fields, state);
  fields(account.groups, account.is_parked, account.suspicion.losses, account.suspicion.strikes, account.suspicion.mark,
         account.annex.next_value, account.history.pages, (account.history.last - summary.updated).count());
  each_of(fields, account.children, [&](const auto& child) { fields(child.first, child.second); });
  const std::string_view history = account.history.tail.view();
  fields(history.size());

  Filing filing{account.id,
                account.root(),
                std::exchange(account.listed, summary.listing()),
                summary.listing(),
                {},
                drop_unused(account.annex, pack.large_values),
                {},
                pack.has_transient};
  filing.record.reserve(head.size() + history.size() + body.size());
  filing.record.append(head.view()).append(history).append(body.view());
  return filing;
}

/// What is left of an instance's record when it is purged; or nothing, if it has neither key nor signal ids.
inline std::optional<std::string> stub_of(std::string_view record, Moment now) {
  Reader in{record};
  Summary summary;
  pack_summary(Unpacker{in}, summary);
  const std::string_view signal_ids = in.skip();
  if (summary.key.empty() && Reader{signal_ids}.array() == 0) return std::nullopt;
  summary.is_stub = true;
  summary.has_annex = false;
  summary.updated = now;
  Writer out;
  pack_summary(Packer{out}, summary);
  out.raw(signal_ids);
  return std::string{out.view()};
}

/// Fills a new account, which has its id, and a new state, which has its graph. Returns whether a transient value was
/// lost.
inline bool restore(std::string_view record, ValueUnpacker::Setting& setting, Account& account, State& state) {
  Reader in{record};
  Summary& summary = account.summary;
  const Unpacker fields{in};
  pack_summary(fields, summary);
  account.listed = summary;
  std::vector<std::string> signal_ids;
  each_of(fields, signal_ids, [&](std::string& id) { fields(id); });
  state.variables = FrameRef::with_room(0);
  if (!summary.is_stub) {
    fields(account.groups, account.is_parked, account.suspicion.losses, account.suspicion.strikes,
           account.suspicion.mark, account.annex.next_value, account.history.pages);
    account.history.last = summary.updated + std::chrono::microseconds{in.integer()};
    for (std::size_t left = in.array(); left > 0; --left) fields(account.children[fields.next<Serial>()]);
    const auto history_size = fields.next<std::size_t>();
    account.history.tail.raw(in.rest().substr(0, history_size));
    Reader body{in.rest().substr(history_size)};
    const ValueUnpacker unpack{body, setting};
    StateUnpacker{unpack, state}.read();
  }
  state.status = summary.status;
  if (summary.is_stub) state.root.state = ScopeState::closed;
  if (!signal_ids.empty() && !state.rarities) state.rarities = std::make_unique<Rarities>();
  for (std::string& id : signal_ids) state.rarities->signal_ids.insert(std::move(id));
  return setting.has_lost_transient;
}

}  // namespace loomwork::detail::journal
