// Folds the tail of the log into records. An engine does it at open, and so does any other reader; from then on each
// needs records alone. It runs no user code, and needs none.
#pragma once

#include <loomwork/journal/archive.hpp>
#include <loomwork/journal/key_table.hpp>
#include <loomwork/journal/log.hpp>

namespace loomwork::detail::journal {

class Recovery : Pinned {
 public:
  explicit Recovery(Archive& archive) : archive_(archive) {}
  ~Recovery() = default;

  /// Throws StoreDamaged, since nothing that follows a damaged entry can be trusted. `last` is the newest position, if
  /// a lease has told it.
  [[nodiscard]] std::vector<Filing> fold(std::optional<Position> last = {}) {
    read_log(last);
    std::ranges::sort(groups_, {}, [](const Group& group) { return std::pair{group.id, group.number}; });
    for (auto first = groups_.begin(); first != groups_.end();) {
      const auto end = std::find_if(first, groups_.end(), [&](const Group& group) { return group.id != first->id; });
      fold_instance(first->id, {first, end}, false);
      first = end;
    }
    // A child's last letter may not have reached its parent.
    std::ranges::sort(parents_);
    parents_.erase(std::ranges::unique(parents_).begin(), parents_.end());
    std::erase_if(parents_, [&](InstanceId id) { return std::ranges::binary_search(filings_, id, {}, &Filing::id); });
    for (const InstanceId parent : std::exchange(parents_, {})) fold_instance(parent, {}, true);
    return std::move(filings_);
  }

  /// The facts of instances whose records are damaged, which trimming the log would lose. Not sealed yet.
  Changes set_aside;

 private:
  void read_log(std::optional<Position> last) {
    constexpr std::size_t page = 64;
    Source& source = archive_.source;
    Position newest = 0;
    const auto entry_name = [&] { return "entry " + std::to_string(newest) + " of the log"; };
    for (std::size_t count = page; count == page;) {
      const std::vector<Store::Entry> entries = source.store.read_log(home_shard, newest + 1, page);
      count = entries.size();
      for (const Store::Entry& entry : entries) {
        newest = newest == 0 ? entry.position : newest + 1;
        source.naming(entry_name, [&] {
          if (entry.position != newest) throw StoreDamaged{"it is missing"};
          split_entry(entries_.emplace_back(source.unseal(entry.bytes)), newest, groups_);
        });
      }
    }
    if (last.value_or(newest) == newest) return;
    ++newest;
    source.naming(entry_name, [] { throw StoreDamaged{"it is missing"}; });
  }

  void fold_instance(InstanceId id, std::span<const Group> groups, bool must_file) {
    const auto name = [&] { return concat({"instance ", to_string(id), ", which the log has facts for,"}); };
    std::optional<Restored> instance;
    bool is_finished = false;
    try {
      archive_.source.naming(name, [&] { is_finished = read_record(id, instance); });
    } catch (const StoreDamaged&) {
      keep_aside(id, groups);  // Loading it fails in the same way, which makes it an incident.
      return;
    }
    if (is_finished || (!instance && groups.empty())) return;
    archive_.source.naming(name, [&] {
      if (!instance) instance.emplace(archive_, id, Replay::shape_in(groups.front().facts), Transients::stand);
      if (replay(*instance, groups) || must_file || !instance->account.children.empty()) file_recovered(*instance);
    });
  }

  /// True, with nothing restored, if it has ended.
  bool read_record(InstanceId id, std::optional<Restored>& instance) {
    const std::optional<std::string> record = archive_.record(id, mark_);
    if (!record) return false;
    const Summary summary = summary_in(*record);
    if (summary.parent) parents_.push_back(*summary.parent);
    if (has_ended(summary.status)) return true;
    instance.emplace(archive_, id, summary.shape, Transients::stand);
    restore(*record, instance->setting, instance->account, instance->state);
    return false;
  }

  void keep_aside(InstanceId id, std::span<const Group> groups) {
    if (groups.empty()) return;
    Writer out;
    InstanceId before;
    for (const Group& group : groups) append_group(out, before, id, group.number, group.facts);
    set_aside.push_back({key::unapplied_facts(id, groups.front().position), std::string{out.view()}});
  }

  /// False if the record covers them all.
  static bool replay(Restored& instance, std::span<const Group> groups) {
    Account& account = instance.account;
    const std::uint64_t covered = account.groups;
    Replay replay{instance.setting, account, instance.state};
    for (const Group& group : groups) {
      if (group.number < covered) continue;
      if (group.number != account.groups) throw StoreDamaged{"some of its facts are missing"};
      replay.apply(group.facts);
      account.summary.position = group.position;
    }
    return account.groups > covered;
  }

  void file_recovered(Restored& instance) {
    const Summary& summary = instance.account.summary;
    Filing& filing = filings_.emplace_back(file(instance.account, instance.state, Occasion::recovery, nullptr));
    if (!filing.before && !summary.key.empty())
      filing.key_hash = hash_key(archive_.catalog.key_seed().value_or(0), instance.definition.name, summary.key);
    if (summary.parent) parents_.push_back(*summary.parent);
  }

  Archive& archive_;
  Archive::Bookmark mark_{.store_is_still = true};
  std::deque<std::string> entries_;
  std::vector<Group> groups_;
  std::vector<Filing> filings_;
  std::vector<InstanceId> parents_;
};

}  // namespace loomwork::detail::journal
