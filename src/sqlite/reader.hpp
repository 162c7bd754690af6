// The reads of a store, on one connection. Each is a single read transaction, so it sees a commit whole or not at all.
#pragma once

#include <vector>

#include "format.hpp"

namespace loomwork::detail::sqlite {

class Reader {
 public:
  /// Opens read-only.
  explicit Reader(const std::string& name, int flags = 0) : connection_(name, SQLITE_OPEN_READONLY | flags) {
    // Room for the inner pages of a million instances. More would be wasted, because each commit empties it.
    connection_.execute("PRAGMA cache_size = -6144");
  }

  [[nodiscard]] const Connection& connection() const { return connection_; }

  std::vector<Store::Entry> read_log(Store::Shard shard, Store::Position from, std::size_t limit) {
    return entries(log_, shard, from, from > highest_position ? 0 : limit);
  }

  std::vector<Store::Entry> read_inbox(Store::Shard shard, std::size_t limit) {
    return entries(inbox_, shard, 0, limit);
  }

  std::vector<Store::Row> scan(Store::Shard shard, const Store::Range& range, std::size_t limit) {
    std::vector<Store::Row> found;
    Rows rows = map_.query(from_.of(shard, range.from), to_.of(shard, range.to));
    while (found.size() < limit && rows.next()) {
      const std::string_view key = rows.bytes(0);
      if (key.size() < MapKey::prefix) throw damaged("a key has no shard");
      found.push_back({std::string{key.substr(MapKey::prefix)},
                       rows.is_number(1) ? large_value(rows.number(1)) : std::string{rows.bytes(1)}});
    }
    return found;
  }

 private:
  static Cause damaged(std::string_view how) {
    return Cause{concat({"the file is damaged (", how, "); restore a backup"}), Cause::Kind::damaged};
  }

  static std::vector<Store::Entry> entries(Statement& table, Store::Shard shard, Store::Position from,
                                           std::size_t limit) {
    std::vector<Store::Entry> found;
    Rows rows = table.query(entry_id(shard, from), entry_id(shard, highest_position));
    while (found.size() < limit && rows.next()) {
      found.push_back({position_of(rows.number(0)), std::string{rows.bytes(1)}});
    }
    return found;
  }

  std::string large_value(std::int64_t id) {
    Rows rows = large_.query(id);
    if (!rows.next()) throw damaged("a large value is missing");
    return std::string{rows.bytes(0)};
  }

  Connection connection_;
  Statement log_{connection_, "SELECT id, bytes FROM log WHERE id BETWEEN ?1 AND ?2 ORDER BY id"};
  Statement inbox_{connection_, "SELECT id, bytes FROM inbox WHERE id BETWEEN ?1 AND ?2 ORDER BY id"};
  Statement map_{connection_, "SELECT key, value FROM map WHERE key >= ?1 AND key < ?2 ORDER BY key"};
  Statement large_{connection_, "SELECT bytes FROM large_values WHERE id = ?1"};
  MapKey from_;
  MapKey to_;
};

}  // namespace loomwork::detail::sqlite
