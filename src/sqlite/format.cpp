// Creates and recognises a store's file.
#include "format.hpp"

#include <array>
#include <cerrno>

#include "files.hpp"

namespace loomwork::detail::sqlite {
namespace {

constexpr std::int64_t application_id = 0x4C6F6F6D;  // "Loom"
constexpr std::int64_t format_version = 1;

// The map's value is a blob, or the id of a row in large_values. It has no constraint, since one that could fail would
// make SQLite keep a journal for each statement.
constexpr const char* tables = R"(
CREATE TABLE shards(shard INTEGER PRIMARY KEY, epoch INTEGER NOT NULL, last_message INTEGER NOT NULL);
CREATE TABLE log(id INTEGER PRIMARY KEY, bytes BLOB);
CREATE TABLE inbox(id INTEGER PRIMARY KEY, bytes BLOB);
CREATE TABLE map(key BLOB PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE large_values(id INTEGER PRIMARY KEY, bytes BLOB);
)";

void check(std::int64_t id, std::int64_t version) {
  if (id != application_id) throw Cause{"it is another application's database, not a loomwork store"};
  if (version > format_version) {
    throw Cause{concat({"it has the newer format ", std::to_string(version), ", and this loomwork knows only format ",
                        std::to_string(format_version), "; upgrade loomwork"})};
  }
  if (version < 1) throw Cause{"the file is damaged (it has no format number)", Cause::Kind::damaged};
}

std::int32_t big_endian(std::string_view bytes) {
  std::uint32_t number = 0;
  for (const char byte : bytes) number = number << 8U | static_cast<unsigned char>(byte);
  return static_cast<std::int32_t>(number);
}

}  // namespace

// Built under another name, it needs no journal and one sync, and its header is right without a checkpoint. SQLite
// syncs the folder with the first commit.
void create_database(const std::string& path) {
  // What a deleted database left behind must not be replayed into this one.
  for (const char* suffix : {"-wal", "-shm", "-journal", "-creating"}) remove_file(path + suffix);
  DraftFile draft{path + "-creating", file_status(path)};
  {
    const Connection connection{draft.path(), SQLITE_OPEN_READWRITE};
    connection.execute(concat({"PRAGMA page_size = ", std::to_string(page_size),
                               "; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;", tables,
                               "PRAGMA application_id = ", std::to_string(application_id),
                               "; PRAGMA user_version = ", std::to_string(format_version), "; COMMIT"}));
    use_write_ahead_log(connection);
  }
  draft.replace(path);
}

// A query could roll back a stranger's journal or leave a -wal file beside it, and read() would need a descriptor of
// our own. So this borrows SQLite's.
void check_header(const std::string& path) {
  const Connection connection{path, SQLITE_OPEN_READONLY};
  sqlite3_file* file = nullptr;
  sqlite3_file_control(connection.handle(), "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file));
  std::array<char, 100> bytes{};
  errno = 0;
  const int code = file->pMethods->xRead(file, bytes.data(), static_cast<int>(bytes.size()), 0);
  if (code != SQLITE_OK && code != SQLITE_IOERR_SHORT_READ) fail(connection.handle(), code);
  const std::string_view header{bytes.data(), bytes.size()};
  if (code != SQLITE_OK || !header.starts_with("SQLite format 3")) throw Cause{"it is not a database"};
  check(big_endian(header.substr(68, 4)), big_endian(header.substr(60, 4)));
}

void check_format(const Connection& connection) {
  check(std::stoll(connection.ask("PRAGMA application_id")), std::stoll(connection.ask("PRAGMA user_version")));
}

void use_write_ahead_log(const Connection& connection) {
  if (connection.ask("PRAGMA journal_mode = WAL") != "wal") {
    throw Cause{"SQLite cannot keep a write-ahead log there; use a local file system"};
  }
}

}  // namespace loomwork::detail::sqlite
