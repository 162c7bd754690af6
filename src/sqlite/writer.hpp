// The one connection that writes and checkpoints. On different connections, the two can race and corrupt the file in
// SQLite up to 3.51.2.
#pragma once

#include "format.hpp"

namespace loomwork::detail::sqlite {

/// Each write is one synced transaction, rolled back if it throws. Leases are the caller's business.
class Writer : Pinned {
 public:
  /// Requires the FileLock, and a file that has passed check_header().
  explicit Writer(const std::string& path);

  [[nodiscard]] Store::Position last_position(Store::Shard shard);
  [[nodiscard]] Store::Epoch raise_epoch(Store::Shard shard);
  void commit(const Store::Commit& commit);
  void post(const Store::Message& message);

  /// Whether there was a write-ahead log on opening, which means that the last writer may not have synced it.
  [[nodiscard]] bool inherited_log() const { return inherited_log_; }
  /// Copies the whole write-ahead log into the file, syncs that, and empties the log. False if a reader is in the way.
  [[nodiscard]] bool fold_log(bool wait_for_readers);

  [[nodiscard]] bool checkpoint_is_due() const;
  /// Whether readers have kept the last few checkpoints from letting the log start over.
  [[nodiscard]] bool checkpoint_is_overdue() const;
  /// Copies as much as readers allow.
  void checkpoint();

 private:
  template <class Work>
  void transaction(const Work& work);
  /// True if it copied all.
  bool checkpoint(int mode);

  void erase(Store::Shard shard, const Store::Range& range);
  void erase(std::string_view key);
  void put(std::string_view key, std::string_view value);
  std::optional<std::int64_t> large_id(std::string_view key);
  void deliver(const Store::Message& message);

  bool inherited_log_;
  int log_pages_ = 0;
  int checkpoints_in_a_row_ = 0;  // Since the log last started over.
  int blocked_at_ = 0;            // log_pages_ when a view last held an overdue checkpoint back.
  MapKey key_;
  MapKey end_key_;

  Connection connection_;
  Statement begin_{connection_, "BEGIN IMMEDIATE"};
  Statement commit_{connection_, "COMMIT"};
  Statement rollback_{connection_, "ROLLBACK"};

  Statement raise_epoch_{connection_,
                         "INSERT INTO shards VALUES(?1, 1, 0) ON CONFLICT(shard) DO UPDATE SET epoch = epoch + 1"};
  Statement epoch_{connection_, "SELECT epoch FROM shards WHERE shard = ?1"};

  Statement last_{connection_, "SELECT id FROM log WHERE id BETWEEN ?1 AND ?2 ORDER BY id DESC LIMIT 1"};
  Statement append_{connection_, "INSERT INTO log VALUES(?1, ?2)"};
  Statement trim_{connection_, "DELETE FROM log WHERE id >= ?1 AND id < ?2"};

  // Numbers sort before blobs, so a comparison with x'' tells a pointer from a value. The two statements that nearly
  // every change uses leave a pointer alone, and sqlite3_changes() then says that there is more to do.
  Statement put_small_{connection_,
                       "INSERT INTO map VALUES(?1, ?2) ON CONFLICT(key) DO UPDATE SET value = ?2 WHERE value >= x''"};
  Statement erase_small_{connection_, "DELETE FROM map WHERE key = ?1 AND value >= x''"};
  Statement put_any_{connection_, "REPLACE INTO map VALUES(?1, ?2)"};
  Statement erase_any_{connection_, "DELETE FROM map WHERE key = ?1"};
  Statement erase_range_{connection_, "DELETE FROM map WHERE key >= ?1 AND key < ?2"};
  Statement pointer_{connection_, "SELECT value FROM map WHERE key = ?1 AND value < x''"};
  Statement pointers_{connection_, "SELECT value FROM map WHERE key >= ?1 AND key < ?2 AND value < x''"};
  Statement add_large_{connection_, "INSERT INTO large_values(bytes) VALUES(?1)"};
  Statement set_large_{connection_, "UPDATE large_values SET bytes = ?2 WHERE id = ?1"};
  Statement erase_large_{connection_, "DELETE FROM large_values WHERE id = ?1"};

  Statement count_message_{
      connection_,
      "INSERT INTO shards VALUES(?1, 0, 1) ON CONFLICT(shard) DO UPDATE SET last_message = last_message + 1"};
  Statement add_message_{connection_,
                         "INSERT INTO inbox VALUES(?2 + (SELECT last_message FROM shards WHERE shard = ?1), ?3)"};
  Statement take_messages_{connection_, "DELETE FROM inbox WHERE id BETWEEN ?1 AND ?2"};
};

}  // namespace loomwork::detail::sqlite
