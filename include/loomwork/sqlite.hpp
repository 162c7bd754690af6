// A store in one SQLite file on a local disk.
#pragma once

#include <filesystem>
#include <loomwork/store.hpp>
#include <memory>

namespace loomwork {

struct SqliteOptions {
  /// Gives one view of the store as it is on opening, even beside a running engine. It takes no lock and never creates
  /// the database, and its writes throw. While it lives, the engine's write-ahead log can only grow.
  bool read_only = false;
};

/// Opens the file, and creates it if it is missing or empty. The path is never read as a URI.
/// The store has the file to itself from now until its last lease is released or it is destroyed. Once released, the
/// next `acquire` takes the file again, and a read or a `post` takes it for the length of the call.
/// Errors: StoreBusy if another store has the file, in any process; StoreDamaged; StoreError if the file cannot be used
/// or is not a store that this version knows. None changes the file.
[[nodiscard]] std::shared_ptr<Store> sqlite_store(const std::filesystem::path& path, SqliteOptions options = {});

/// Copies the store as it is at one moment, even beside a running engine. The copy gets its name only once it is whole
/// and synced, and is open to nobody who cannot read `from`.
/// Errors: StoreError, also if `to` exists; StoreDamaged.
void backup_sqlite(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace loomwork
