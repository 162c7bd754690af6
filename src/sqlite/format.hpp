// The layout of a store's file: how it is made and recognised, and how keys are formed. docs/stores.md has the tables.
#pragma once

#include <algorithm>
#include <loomwork/store/store.hpp>

#include "connection.hpp"

namespace loomwork::detail::sqlite {

/// Large pages take fewer system calls for long entries and runs of keys, and more bytes for scattered changes.
inline constexpr int page_size = 8 << 10;

inline constexpr unsigned position_bits = 47;
inline constexpr Store::Position highest_position = (Store::Position{1} << position_bits) - 1;

/// The rowid of an entry in a log or an inbox. A position out of range stays within its shard.
inline std::int64_t entry_id(Store::Shard shard, Store::Position position) {
  return static_cast<std::int64_t>(Store::Position{shard} << position_bits | std::min(position, highest_position));
}
inline Store::Position position_of(std::int64_t id) { return static_cast<Store::Position>(id) & highest_position; }

/// A key of the map, behind its shard's number. SQLite compares one column faster than two.
class MapKey {
 public:
  static constexpr std::size_t prefix = 2;

  /// Valid until the next call.
  std::string_view of(Store::Shard shard, std::string_view key) {
    bytes_.resize(prefix);
    bytes_[0] = static_cast<char>(shard >> 8U);
    bytes_[1] = static_cast<char>(shard & 0xFFU);
    return bytes_.append(key);
  }

 private:
  std::string bytes_;
};

/// The map's inner pages hold whole rows too, and SQLite reads all of a row that overflows just to compare its key.
/// So longer values are kept apart.
inline constexpr std::size_t longest_value_in_map = 1000;

/// Puts an empty store in place of a missing or empty file, whole or not at all. Requires the FileLock.
void create_database(const std::string& path);

/// Throws unless the file's first bytes are those of a store that this version knows. It touches no other file.
void check_header(const std::string& path);
/// The same for the header as the write-ahead log has it. This is a read, so within a transaction it fixes the view.
void check_format(const Connection& connection);

void use_write_ahead_log(const Connection& connection);

}  // namespace loomwork::detail::sqlite
