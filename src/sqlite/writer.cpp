// Turns a commit into statements, and keeps the write-ahead log short.
#include "writer.hpp"

#include <cerrno>

#include "files.hpp"

namespace loomwork::detail::sqlite {
namespace {

/// A checkpoint costs three syncs, but opening after a crash reads the whole log.
constexpr int checkpoint_pages = (2 << 20) / page_size;
/// The log is cut back to this. Cutting it in ordinary use would be slow, since a file that grows is dearer to sync.
constexpr int kept_log_bytes = 16 << 20;
constexpr int cache_kib = 8 << 10;

}  // namespace

Writer::Writer(const std::string& path)
    : inherited_log_(has_content(path + "-wal")), connection_(path, SQLITE_OPEN_READWRITE) {
  sqlite3* const handle = connection_.handle();
  // Should the log show a newer format, closing must not copy it into the file.
  sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, inherited_log_ ? 1 : 0, nullptr);
  check_format(connection_);
  // Some builds zero each freed page by default, which would write every log entry twice.
  connection_.execute(concat({"PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = FAST;",
                              "PRAGMA temp_store = MEMORY; PRAGMA cache_size = -", std::to_string(cache_kib),
                              "; PRAGMA journal_size_limit = ", std::to_string(kept_log_bytes)}));
  use_write_ahead_log(connection_);
  sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);

  // This replaces SQLite's automatic checkpoint, which keeps its failures to itself.
  const auto committed = [](void* self, sqlite3*, const char*, int pages) {
    Writer& writer = *static_cast<Writer*>(self);
    if (pages <= writer.log_pages_) writer.checkpoints_in_a_row_ = writer.blocked_at_ = 0;
    writer.log_pages_ = pages;
    return SQLITE_OK;
  };
  sqlite3_wal_hook(handle, committed, this);
}

template <class Work>
void Writer::transaction(const Work& work) {
  begin_.run();
  try {
    work();
    commit_.run();
  } catch (...) {
    if (connection_.in_transaction()) rollback_.run();  // Some errors undo only their statement.
    throw;
  }
}

Store::Position Writer::last_position(Store::Shard shard) {
  Rows rows = last_.query(entry_id(shard, 0), entry_id(shard, highest_position));
  return rows.next() ? position_of(rows.number(0)) : 0;
}

Store::Epoch Writer::raise_epoch(Store::Shard shard) {
  Store::Epoch epoch = 0;
  transaction([&] {
    raise_epoch_.run(shard);
    if (Rows rows = epoch_.query(shard); rows.next()) epoch = static_cast<Store::Epoch>(rows.number(0));
  });
  return epoch;
}

void Writer::commit(const Store::Commit& commit) {
  const Store::Shard shard = commit.shard;
  const std::int64_t start = entry_id(shard, 0);
  transaction([&] {
    // Trimming comes first, so that the entry can have the pages that it frees.
    if (commit.trim_below > 1) trim_.run(start, entry_id(shard, commit.trim_below));
    append_.run(entry_id(shard, commit.entry.position), commit.entry.bytes);
    for (const Store::Range& range : commit.erased) erase(shard, range);
    for (const auto& [key, value] : commit.changes) {
      if (value) {
        put(key_.of(shard, key), *value);
      } else {
        erase(key_.of(shard, key));
      }
    }
    if (commit.inbox_taken > 0) take_messages_.run(start, entry_id(shard, commit.inbox_taken));
    for (const Store::Message& message : commit.messages) deliver(message);
  });
}

void Writer::post(const Store::Message& message) {
  transaction([&] { deliver(message); });
}

void Writer::erase(Store::Shard shard, const Store::Range& range) {
  const std::string_view from = key_.of(shard, range.from);
  const std::string_view to = end_key_.of(shard, range.to);
  for (Rows rows = pointers_.query(from, to); rows.next();) erase_large_.run(rows.number(0));
  erase_range_.run(from, to);
}

void Writer::erase(std::string_view key) {
  if (erase_small_.run(key)) return;
  if (const auto id = large_id(key)) {
    erase_large_.run(*id);
    erase_any_.run(key);
  }
}

void Writer::put(std::string_view key, std::string_view value) {
  if (value.size() <= longest_value_in_map) {
    if (put_small_.run(key, value)) return;
    if (const auto id = large_id(key)) erase_large_.run(*id);
    put_any_.run(key, value);
  } else if (const auto id = large_id(key); !id || !set_large_.run(*id, value)) {
    add_large_.run(value);
    put_any_.run(key, std::int64_t{sqlite3_last_insert_rowid(connection_.handle())});
  }
}

std::optional<std::int64_t> Writer::large_id(std::string_view key) {
  Rows rows = pointer_.query(key);
  return rows.next() ? std::optional{rows.number(0)} : std::nullopt;
}

void Writer::deliver(const Store::Message& message) {
  count_message_.run(message.to);
  add_message_.run(message.to, entry_id(message.to, 0), message.bytes);
}

bool Writer::fold_log(bool wait_for_readers) {
  connection_.wait_for_locks(wait_for_readers);
  const bool folded = checkpoint(SQLITE_CHECKPOINT_TRUNCATE);
  connection_.wait_for_locks(true);
  inherited_log_ = false;
  return folded;
}

bool Writer::checkpoint_is_due() const { return log_pages_ >= blocked_at_ + checkpoint_pages; }

bool Writer::checkpoint_is_overdue() const { return checkpoints_in_a_row_ >= 2; }

void Writer::checkpoint() {
  const bool whole = checkpoint(SQLITE_CHECKPOINT_PASSIVE);
  // A view can stay for long, and each try sorts the whole log.
  blocked_at_ = !whole && checkpoint_is_overdue() ? log_pages_ : 0;
  if (!checkpoint_is_overdue()) ++checkpoints_in_a_row_;
}

bool Writer::checkpoint(int mode) {
  int pages = 0;
  int copied = 0;
  errno = 0;
  const int code = sqlite3_wal_checkpoint_v2(connection_.handle(), "main", mode, &pages, &copied);
  if (code != SQLITE_OK && (code & 0xFF) != SQLITE_BUSY) fail(connection_.handle(), code);
  return code == SQLITE_OK && copied == pages;
}

}  // namespace loomwork::detail::sqlite
