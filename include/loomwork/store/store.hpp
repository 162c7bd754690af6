// What an engine needs of a database. A store holds bytes and knows nothing of workflows, so new features never change
// it. <loomwork/testing/store_conformance.hpp> checks an implementation against every sentence here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <loomwork/store/errors.hpp>
#include <loomwork/support/config.hpp>
#include <loomwork/support/time.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace loomwork {

/// Per shard: a log, an ordered map, a lease and an inbox. A shard that was never written is empty, and shards are
/// independent. Keys and values are any bytes; keys are not empty, and sort as unsigned bytes.
///
/// Each call throws StoreError if it fails. A write that throws may have landed all the same, whole; a read sees each
/// commit whole or not at all, and sees every commit that has returned.
/// Threads: call from any. One owner's calls of acquire, renew, release and commit for one shard never overlap.
class Store : detail::Pinned {
 public:
  using Shard = std::uint16_t;
  /// Grows with each `acquire` of a shard, from 1, and never goes back.
  using Epoch = std::uint64_t;
  /// Of an entry in a log or an inbox, from 1. Below 2^47.
  using Position = std::uint64_t;

  /// No key or value is longer.
  static constexpr std::size_t longest_key = 1024;
  static constexpr std::size_t longest_value = std::size_t{256} << 20U;

  struct Lease {
    Epoch epoch = 0;
    Position last = 0;  ///< Of the newest entry in the log; 0 if there never was one.
    /// How long it holds unless renewed. Empty if it holds until it is released or its owner's process ends.
    std::optional<Duration> lasts{};
  };
  struct Entry {
    Position position = 0;
    std::string bytes{};
  };
  struct Row {
    std::string key{};
    std::string value{};
  };
  struct Change {
    std::string key{};
    std::optional<std::string> value{};  ///< Empty to erase the key, which need not be there.
  };
  /// The keys from `from` up to, but without, `to`.
  struct Range {
    std::string from{};
    std::string to{};
  };
  struct Message {
    Shard to = 0;
    std::string bytes{};
  };

  /// All of it happens or none, in the order of the members.
  struct Commit {
    Shard shard = 0;
    Epoch epoch = 0;
    Entry entry{};            ///< Appended to the log. Its position is one past the newest.
    Position trim_below = 0;  ///< Entries before it are dropped. It is not past `entry`, so the newest always stays.
    std::vector<Range> erased{};
    std::vector<Change> changes{};  ///< Of two for one key, the later counts.
    Position inbox_taken = 0;       ///< Messages up to and with this one leave the shard's inbox.
    std::vector<Message> messages{};
  };

  Store() = default;
  virtual ~Store() = default;

  /// Says which store this is, for messages. It holds no password.
  [[nodiscard]] virtual std::string name() const = 0;

  /// Takes the shard under a new epoch, so that no commit under an older one can land from now on. Throws StoreBusy
  /// if another owner's lease holds. The owner calls it again after a failed commit, to learn from `last` whether that
  /// landed: so it connects afresh if need be, and what it reports must be durable.
  [[nodiscard]] virtual Lease acquire(Shard shard, std::string_view owner) = 0;
  /// Throws StoreFenced unless `epoch` holds the lease.
  virtual void renew(Shard shard, Epoch epoch) = 0;
  /// Lets another owner acquire at once. Does nothing unless `epoch` holds the lease.
  virtual void release(Shard shard, Epoch epoch) = 0;

  /// Returns once it is durable. Throws StoreFenced, with nothing changed, unless the epoch holds the lease and the
  /// entry's position is the next.
  virtual void commit(const Commit& commit) = 0;

  /// The first `limit` entries at or after `from`, in order. These three return fewer only if there are no more.
  [[nodiscard]] virtual std::vector<Entry> read_log(Shard shard, Position from, std::size_t limit) = 0;
  [[nodiscard]] virtual std::vector<Row> scan(Shard shard, const Range& range, std::size_t limit) = 0;
  /// From the oldest. Positions grow, perhaps with gaps, and none is used twice.
  [[nodiscard]] virtual std::vector<Entry> read_inbox(Shard shard, std::size_t limit) = 0;

  /// Adds to a shard's inbox, durably. It needs no lease.
  virtual void post(const Message& message) = 0;

  [[nodiscard]] std::optional<std::string> get(Shard shard, const std::string& key) {
    std::vector<Row> rows = scan(shard, {key, key + '\0'}, 1);
    return rows.empty() ? std::nullopt : std::optional{std::move(rows.front().value)};
  }
};

}  // namespace loomwork
