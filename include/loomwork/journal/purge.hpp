// Deletes ended instances, a slice at a time, beside a running engine. Nothing else changes the block of an ended one.
#pragma once

#include <loomwork/journal/archive.hpp>
#include <loomwork/journal/key_table.hpp>

namespace loomwork::detail::journal {

/// Threads: no two may work at once, nor one beside KeyTable::maintain.
class Purger {
 public:
  struct Setting {
    Archive& archive;
    KeyTable& keys;
    std::uint64_t key_seed;
    /// The log has nothing before this. An instance with later facts stays, or recovery would bring it back.
    Position trimmed_below;
    Moment now;
    Duration key_window;
    /// Takes changes that are sealed, and returns once they are durable.
    std::function<void(Changes, std::vector<Store::Range>)> commit;
  };

  explicit Purger(Setting setting) : setting_(std::move(setting)), source_(setting_.archive.source) {}

  /// Returns how many it has deleted so far.
  std::size_t purge(const std::vector<ShapeId>& shapes, std::span<const Status> statuses, TimePoint ended_before) {
    for (const ShapeId shape : shapes) {
      for (const Status status : statuses) sweep(shape, shelf_of(status), ended_before);
    }
    return deleted_;
  }

  void expire_stubs() {
    const TimePoint limit = saturating_add(TimePoint{setting_.now}, Duration{1} - setting_.key_window);
    for (const Definition* definition : setting_.archive.catalog.named({}))
      sweep(definition->number, Shelf::stubs, limit);
  }

  /// For one that has ended.
  bool purge_one(InstanceId id) {
    const std::string end = key::block({id.origin, id.serial + block_span});
    for (const Store::Row& row : source_.store.scan(home_shard, {key::block(id), end}, 1))
      rewrite(row, [&](const Member& member) { return member.id == id && !member.listing.is_stub; });
    flush();
    return deleted_ > 0;
  }

  /// For one that cannot be read. A damaged block goes as a whole; the waker passes over wake rows that name nothing.
  void discard(InstanceId id) {
    const std::string end = key::block({id.origin, id.serial + block_span});
    for (const Store::Row& row : source_.store.scan(home_shard, {key::block(id), end}, 1)) {
      const InstanceId last = key::id_in(row.key);
      if (!outcome_of([&] { rewrite(row, [&](const Member& member) { return member.id == id; }, true); })) continue;
      changes_.push_back({row.key, std::nullopt});
      for (const Definition* definition : setting_.archive.catalog.named({})) {
        for (const Status status : Archive::every_status()) unlist(last, {definition->number, status}, changes_);
        unlist(last, {.shape = definition->number, .is_stub = true}, changes_);
      }
    }
    erased_.push_back(key::under(key::annex(id)));
    flush();
  }

 private:
  void sweep(ShapeId shape, Shelf shelf, TimePoint before) {
    constexpr std::size_t blocks_at_a_time = 128;
    // Nothing ends before it starts, so later ids need no look.
    const InstanceId last{origin_at(before, ~Store::Epoch{0}), highest_id.serial};
    const auto is_doomed = [&](const Member& member) {
      const Listing& listing = member.listing;
      return listing.shape == shape && listing.shelf() == shelf && listing.updated < before;
    };
    std::size_t blocks = 0;
    for_each_row(source_.store, {key::index(shape, shelf), key::index(shape, shelf, last)}, blocks_at_a_time,
                 [&](const Store::Row& index) {
                   skipping_damage([&] {
                     if (IndexRow::in(index.value).least_updated >= before) return;
                     const std::string key = key::block(key::id_in(index.key));
                     if (auto sealed = source_.store.get(home_shard, key))
                       rewrite({key, std::move(*sealed)}, is_doomed);
                   });
                   if (++blocks % blocks_at_a_time == 0) flush();
                   return true;
                 });
    flush();
  }

  /// What cannot be read is left as it was found.
  static void skipping_damage(const auto& work) {
    try {
      work();
    } catch (const StoreDamaged&) {  // NOLINT(bugprone-empty-catch)
    } catch (const CodecError&) {    // NOLINT(bugprone-empty-catch)
    }
  }

  /// It reads all that it needs before it changes anything.
  void rewrite(const Store::Row& row, const auto& is_doomed, bool is_forced = false) {
    Block block = read_block(source_, row);
    std::vector<std::pair<Member*, Summary>> doomed;
    for (Member& member : block.members) {
      Summary summary = summary_in(member.record);
      member.listing = summary.listing();
      if (is_doomed(member) && (is_forced || may_go(summary))) doomed.emplace_back(&member, std::move(summary));
    }
    if (doomed.empty()) return;
    for (const Member& member : block.members) unlist(block.last, member.listing, changes_);
    std::deque<std::string> stubs;
    for (auto& [member, summary] : doomed) {
      const bool leaves_stub = !summary.is_stub && setting_.key_window > Duration::zero() && has_ended(summary.status);
      std::optional<std::string> stub = leaves_stub ? stub_of(member->record, setting_.now) : std::nullopt;
      forget(member->id, summary, stub.has_value());
      member->record = stub ? stubs.emplace_back(std::move(*stub)) : std::string_view{};
      member->listing = {summary.shape, summary.status, true, setting_.now};
    }
    std::erase_if(block.members, [](const Member& member) { return member.record.empty(); });
    write_block(block.last, block.members, seal_, changes_);
  }

  /// A parent that is read back takes the result from its child's record.
  bool may_go(const Summary& summary) {
    if (summary.position >= setting_.trimmed_below) return false;
    if (!summary.parent || summary.is_stub) return true;
    const std::optional<std::string> parent = setting_.archive.record(*summary.parent, mark_);
    return !parent || has_ended(summary_in(*parent).status);
  }

  void forget(InstanceId id, const Summary& summary, bool keeps_key) {
    if (!summary.is_stub) ++deleted_;
    if (summary.has_annex) erased_.push_back(key::under(key::annex(id)));
    if (summary.key.empty() || keeps_key) return;
    const std::string& workflow = setting_.archive.catalog.at(summary.shape).name;
    freed_keys_.push_back({hash_key(setting_.key_seed, workflow, summary.key), id, true});
  }

  void flush() {
    if (!freed_keys_.empty()) changes_.push_back(setting_.keys.row_for(std::exchange(freed_keys_, {}), seal_));
    if (!changes_.empty() || !erased_.empty()) setting_.commit(std::exchange(changes_, {}), std::exchange(erased_, {}));
  }

  Setting setting_;
  Source& source_;
  Sealer seal_;
  Archive::Bookmark mark_;
  Changes changes_;
  std::vector<Store::Range> erased_;
  std::vector<KeyEntry> freed_keys_;
  std::size_t deleted_ = 0;
};

}  // namespace loomwork::detail::journal
