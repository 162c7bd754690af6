// A store that lasts as long as its object: for tests, and for handing work from one engine to the next in a process.
#pragma once

#include <algorithm>
#include <deque>
#include <loomwork/store/store.hpp>
#include <loomwork/support/text.hpp>
#include <map>
#include <memory>
#include <mutex>

namespace loomwork {
namespace detail {

class MemoryStore final : public Store {
 public:
  [[nodiscard]] std::string name() const override { return "memory store"; }

  [[nodiscard]] Lease acquire(Shard shard, std::string_view owner) override {
    const std::lock_guard lock{mutex_};
    Contents& contents = shards_[shard];
    if (contents.owner && *contents.owner != owner) {
      throw StoreBusy{concat({about(shard), " is in use by ", in_quotes(*contents.owner)})};
    }
    contents.owner = owner;
    return {.epoch = ++contents.epoch, .last = contents.last()};
  }

  void renew(Shard shard, Epoch epoch) override {
    const std::lock_guard lock{mutex_};
    held(shard, epoch);
  }

  void release(Shard shard, Epoch epoch) override {
    const std::lock_guard lock{mutex_};
    if (Contents& contents = shards_[shard]; contents.epoch == epoch) contents.owner.reset();
  }

  void commit(const Commit& commit) override {
    const std::lock_guard lock{mutex_};
    Contents& contents = held(commit.shard, commit.epoch);
    if (commit.entry.position != contents.last() + 1) {
      throw StoreFenced{concat({about(commit.shard), " is at position ", std::to_string(contents.last()), ", so entry ",
                                std::to_string(commit.entry.position), " is not the next"})};
    }
    auto& [log, map, inbox] = contents.data;
    log.push_back(commit.entry);
    while (log.size() > 1 && log.front().position < commit.trim_below) log.pop_front();
    for (const auto& [from, to] : commit.erased) {
      if (from < to) map.erase(map.lower_bound(from), map.lower_bound(to));
    }
    auto hint = map.end();  // Changes tend to come in order.
    for (const auto& [key, value] : commit.changes) {
      if (value) {
        hint = std::next(map.insert_or_assign(hint, key, *value));
      } else if (const auto found = map.find(key); found != map.end()) {
        hint = map.erase(found);
      }
    }
    while (!inbox.empty() && inbox.front().position <= commit.inbox_taken) inbox.pop_front();
    for (const Message& message : commit.messages) deliver(message);
  }

  [[nodiscard]] std::vector<Entry> read_log(Shard shard, Position from, std::size_t limit) override {
    const std::lock_guard lock{mutex_};
    return first_entries(shards_[shard].data.log, from, limit);
  }

  [[nodiscard]] std::vector<Row> scan(Shard shard, const Range& range, std::size_t limit) override {
    const std::lock_guard lock{mutex_};
    const auto& map = shards_[shard].data.map;
    std::vector<Row> rows;
    for (auto at = map.lower_bound(range.from); rows.size() < limit && at != map.end() && at->first < range.to; ++at) {
      rows.push_back({at->first, at->second});
    }
    return rows;
  }

  [[nodiscard]] std::vector<Entry> read_inbox(Shard shard, std::size_t limit) override {
    const std::lock_guard lock{mutex_};
    return first_entries(shards_[shard].data.inbox, 0, limit);
  }

  void post(const Message& message) override {
    const std::lock_guard lock{mutex_};
    deliver(message);
  }

 private:
  struct Data {
    std::deque<Entry> log;
    std::map<std::string, std::string> map;
    std::deque<Entry> inbox;
  };
  struct Contents {
    Data data;
    Epoch epoch = 0;
    std::optional<std::string> owner;  // Empty unless `epoch` holds the lease.
    Position last_message = 0;

    [[nodiscard]] Position last() const { return data.log.empty() ? 0 : data.log.back().position; }
  };

  static std::vector<Entry> first_entries(const std::deque<Entry>& entries, Position from, std::size_t limit) {
    const auto first = std::ranges::lower_bound(entries, from, {}, &Entry::position);
    const std::size_t count = std::min(limit, static_cast<std::size_t>(entries.end() - first));
    return {first, first + static_cast<std::ptrdiff_t>(count)};
  }

  [[nodiscard]] std::string about(Shard shard) const { return concat({name(), ": shard ", std::to_string(shard)}); }

  Contents& held(Shard shard, Epoch epoch) {
    Contents& contents = shards_[shard];
    if (!contents.owner || contents.epoch != epoch) {
      throw StoreFenced{concat({about(shard), " is not held under epoch ", std::to_string(epoch)})};
    }
    return contents;
  }

  void deliver(const Message& message) {
    Contents& contents = shards_[message.to];
    contents.data.inbox.push_back({++contents.last_message, message.bytes});
  }

  std::mutex mutex_;  // Guards shards_.
  std::map<Shard, Contents> shards_;
};

}  // namespace detail

/// A new, empty store. Its leases hold until they are released.
[[nodiscard]] inline std::shared_ptr<Store> memory_store() { return std::make_shared<detail::MemoryStore>(); }

}  // namespace loomwork
