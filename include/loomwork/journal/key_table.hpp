// From start keys to instances. Keys come in random order, and a row for each would dirty a page for each. So new ones
// are appended in rows of many, and held in memory, until there are enough to merge into sorted runs off the commit
// path. The table holds hashes: a reader checks the key in each record that it names.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <loomwork/journal/seal.hpp>
#include <span>
#include <unordered_map>

namespace loomwork::detail::journal {

/// FNV-1a from a seed that each store draws for itself, with its bits mixed at the end. Part of the format.
inline std::uint64_t hash_key(std::uint64_t seed, std::string_view workflow, std::string_view key) {
  std::uint64_t hash = seed ^ workflow.size();
  for (const std::string_view text : {workflow, key}) {
    for (const char c : text) hash = (hash ^ static_cast<std::uint8_t>(c)) * 0x100000001B3;
  }
  for (int round = 0; round < 2; ++round) hash = (hash ^ (hash >> 32U)) * 0x9E3779B97F4A7C15;
  return hash ^ (hash >> 32U);
}

struct KeyEntry {
  std::uint64_t hash;
  InstanceId id;
  bool is_erased = false;

  [[nodiscard]] std::pair<std::uint64_t, InstanceId> place() const noexcept { return {hash, id}; }
};

/// Threads: use from any, but for `maintain`, whose calls must not overlap.
class KeyTable : Pinned {
 public:
  /// Takes changes that are sealed, and returns once they are durable.
  using Commit = std::function<void(Changes)>;

  KeyTable(Source& source, Store::Epoch epoch) : source_(source), epoch_(epoch) {}
  ~KeyTable() = default;

  /// The instances whose keys have this hash, and perhaps some that are gone.
  [[nodiscard]] std::vector<InstanceId> candidates(std::uint64_t hash) {
    load();
    std::vector<InstanceId> found;
    {
      const std::lock_guard lock{mutex_};
      for (auto [each, end] = recent_.equal_range(hash); each != end; ++each) found.push_back(each->second);
    }
    // An entry leaves `recent_` only once the runs and the filter have it, so none is missed in this order.
    if (const Filter* filter = filter_in_use_.load(); filter != nullptr && !filter->may_have(hash)) return found;
    ++reads_;
    for (const Store::Row& row : source_.store.scan(home_shard, runs_from(hash), 1)) {
      for (const KeyEntry& entry : entries_in(row)) {
        if (entry.hash == hash) found.push_back(entry.id);
      }
    }
    return found;
  }

  /// For readers. The store learns of it through `row_for`.
  void add(std::uint64_t hash, InstanceId id) {
    const std::lock_guard lock{mutex_};
    recent_.emplace(hash, id);
  }
  [[nodiscard]] Store::Change row_for(std::span<const KeyEntry> entries, Sealer& seal) {
    unmerged_ += entries.size();
    return {key::recent_keys(epoch_, next_row_++), seal(bytes_of(entries))};
  }

  [[nodiscard]] bool needs_maintenance() const noexcept { return unmerged_ >= merge_at || wants_filter(); }
  void maintain(const Commit& commit) {
    load();
    if (wants_filter()) build_filter();
    if (unmerged_ >= merge_at) merge(commit);
  }

  /// Reads the recent rows, the first time.
  void load() {
    if (is_loaded_.load()) return;
    const std::lock_guard loading{loading_};
    if (is_loaded_.load()) return;
    std::vector<KeyEntry> entries;
    for_each_row(source_.store, {key::recent_keys(), key::recent_keys(epoch_)}, 64, [&](const Store::Row& row) {
      std::ranges::copy(entries_in(row), std::back_inserter(entries));
      return true;
    });
    for (const KeyEntry& entry : entries) {
      if (!entry.is_erased) add(entry.hash, entry.id);
    }
    unmerged_ += entries.size();
    is_loaded_ = true;
  }

  /// What bounds the memory of recent keys; and the more, the less often the runs are written again.
  std::size_t merge_at = 200'000;

 private:
  static constexpr std::size_t entry_size = 25;
  static constexpr std::size_t entries_in_a_run = 24;  // Up to twice as many fit in the page that a seek finds.

  /// A Bloom filter of fixed size, 8 MB, over the runs. Past ten million keys it spares fewer reads, and is still
  /// right.
  class Filter {
   public:
    void add(std::uint64_t hash) { words_[hash >> (64 - order)].fetch_or(bits_of(hash)); }
    [[nodiscard]] bool may_have(std::uint64_t hash) const {
      return (words_[hash >> (64 - order)].load() & bits_of(hash)) == bits_of(hash);
    }

   private:
    static constexpr unsigned order = 20;
    static std::uint64_t bits_of(std::uint64_t hash) {
      std::uint64_t bits = 0;
      for (unsigned shift = 0; shift < 24; shift += 6) bits |= std::uint64_t{1} << ((hash >> shift) % 64);
      return bits;
    }
    std::array<std::atomic<std::uint64_t>, std::size_t{1} << order> words_{};
  };

  [[nodiscard]] bool wants_filter() const noexcept {
    constexpr std::uint64_t reads_worth_a_filter = 4096;
    return reads_ >= reads_worth_a_filter && filter_in_use_.load() == nullptr;
  }
  void build_filter() {
    auto filter = std::make_unique<Filter>();
    for_each_row(source_.store, key::under(key::sorted_keys()), 256, [&](const Store::Row& row) {
      for (const KeyEntry& entry : entries_in(row)) filter->add(entry.hash);
      return true;
    });
    filter_ = std::move(filter);
    filter_in_use_ = filter_.get();
  }

  /// Merging the same rows again does no harm, so it may stop anywhere.
  void merge(const Commit& commit) {
    std::vector<KeyEntry> entries;
    Changes merged_rows;
    for_each_row(source_.store, key::under(key::recent_keys()), 64, [&](const Store::Row& row) {
      std::ranges::copy(entries_in(row), std::back_inserter(entries));
      merged_rows.push_back({row.key, std::nullopt});
      return entries.size() < 2 * merge_at;
    });
    std::ranges::stable_sort(entries, {}, &KeyEntry::place);
    for (std::span<const KeyEntry> rest = entries; !rest.empty();) {
      const std::span<const KeyEntry> before = rest;
      commit(merge_some(rest));
      forget(before.first(before.size() - rest.size()));
    }
    commit(std::move(merged_rows));
    unmerged_ -= entries.size();
  }

  /// Takes from the front of `rest` what belongs in the next few runs.
  Changes merge_some(std::span<const KeyEntry>& rest) {
    constexpr std::size_t runs_at_a_time = 1024;
    Changes changes;
    std::vector<Store::Row> rows = source_.store.scan(home_shard, runs_from(rest.front().hash), runs_at_a_time);
    if (rows.empty()) rows.push_back({key::sorted_keys(~std::uint64_t{0}), seal_({})});
    for (const Store::Row& row : rows) {
      const std::uint64_t highest = key::word_in(row.key);
      const auto count =
          static_cast<std::size_t>(std::ranges::upper_bound(rest, highest, {}, &KeyEntry::hash) - rest.begin());
      if (count == 0) continue;
      write_runs(combine(entries_in(row), rest.first(count)), highest, changes);
      rest = rest.subspan(count);
    }
    return changes;
  }

  /// An id is never used again, so an erasure is final whichever of the two comes first.
  std::vector<KeyEntry> combine(const std::vector<KeyEntry>& run, std::span<const KeyEntry> newer) {
    std::vector<KeyEntry> all;
    std::ranges::merge(run, newer, std::back_inserter(all), {}, &KeyEntry::place, &KeyEntry::place);
    std::vector<KeyEntry> kept;
    for (const KeyEntry& entry : all) {
      const bool repeats = !kept.empty() && kept.back().place() == entry.place();
      if (!repeats) kept.push_back(entry);
      kept.back().is_erased = kept.back().is_erased || entry.is_erased;
    }
    std::erase_if(kept, [](const KeyEntry& entry) { return entry.is_erased; });
    for (std::size_t i = 0; filter_ && i < newer.size(); ++i) filter_->add(newer[i].hash);
    return kept;
  }

  /// A run is known by the highest hash that belongs in it, and the last by the highest there is.
  void write_runs(std::span<const KeyEntry> entries, std::uint64_t highest, Changes& changes) {
    while (entries.size() > 2 * entries_in_a_run) {
      const std::uint64_t hash = entries[entries_in_a_run].hash;
      const auto count =
          static_cast<std::size_t>(std::ranges::upper_bound(entries, hash, {}, &KeyEntry::hash) - entries.begin());
      if (count == entries.size()) break;
      changes.push_back({key::sorted_keys(hash), seal_(bytes_of(entries.first(count)))});
      entries = entries.subspan(count);
    }
    const bool is_needed = !entries.empty() || highest == ~std::uint64_t{0};
    changes.push_back({key::sorted_keys(highest), is_needed ? std::optional{seal_(bytes_of(entries))} : std::nullopt});
  }

  void forget(std::span<const KeyEntry> entries) {
    for (const KeyEntry& entry : entries) {
      const std::lock_guard lock{mutex_};
      for (auto [each, end] = recent_.equal_range(entry.hash); each != end;)
        each = each->second == entry.id ? recent_.erase(each) : std::next(each);
    }
  }

  static Store::Range runs_from(std::uint64_t hash) {
    return {key::sorted_keys(hash), key::under(key::sorted_keys()).to};
  }

  static std::string bytes_of(std::span<const KeyEntry> entries) {
    std::string bytes;
    bytes.reserve(entries.size() * entry_size);
    for (const KeyEntry& entry : entries) {
      key::append(bytes, static_cast<char>(entry.is_erased));
      key::append(bytes, entry.hash);
      key::append(bytes, entry.id);
    }
    return bytes;
  }
  std::vector<KeyEntry> entries_in(const Store::Row& row) {
    const std::string bytes =
        source_.naming([] { return "the index of start keys"; }, [&] { return source_.unseal(row.value); });
    std::vector<KeyEntry> entries;
    entries.reserve(bytes.size() / entry_size);
    for (std::string_view rest = bytes; rest.size() >= entry_size; rest.remove_prefix(entry_size)) {
      const std::string_view entry = rest.substr(0, entry_size);
      entries.push_back({key::word_in(entry, 16), key::id_in(entry), entry.front() != 0});
    }
    return entries;
  }

  Source& source_;
  const Store::Epoch epoch_;
  Sealer seal_;
  std::atomic<std::uint64_t> next_row_{0};
  std::atomic<std::size_t> unmerged_{0};
  std::atomic<std::uint64_t> reads_{0};
  std::unique_ptr<Filter> filter_;
  std::atomic<const Filter*> filter_in_use_{nullptr};
  std::mutex loading_;
  std::atomic<bool> is_loaded_{false};
  std::mutex mutex_;  // Guards recent_.
  std::unordered_multimap<std::uint64_t, InstanceId> recent_;
};

}  // namespace loomwork::detail::journal
