// The calls into SQLite that can fail, and the words for their failures.
#include "connection.hpp"

#include <cerrno>

namespace loomwork::detail::sqlite {
namespace {

/// Locks are held only for moments, by a process that is opening or closing the file, or by someone's sqlite3 shell.
constexpr int lock_wait_ms = 5000;

Cause input_output_failure(int code, int error) {
  const auto because = [&](const char* what) { return error == 0 ? Cause{what} : system_failure(what, error); };
  if (code == SQLITE_IOERR_FSYNC || code == SQLITE_IOERR_DIR_FSYNC) return because("the disk failed to sync");
  if (code == SQLITE_IOERR_WRITE || code == SQLITE_IOERR_SHMSIZE) {
    if (error == ENOSPC || error == EDQUOT || error == EFBIG) {
      return Cause{because("the disk is full or a limit was reached").what(), Cause::Kind::no_room};
    }
  }
  return because("the disk failed to read or write");
}

}  // namespace

void fail(sqlite3* connection, int code) {
  const int error = errno;  // sqlite3_system_errno() is not set by a failed COMMIT.
  const char* const detail = sqlite3_errmsg(connection);
  switch (code & 0xFF) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      throw Cause{concat({"the file is damaged (", detail, "); restore a backup"}), Cause::Kind::damaged};
    case SQLITE_FULL: throw Cause{"the disk is full", Cause::Kind::no_room};
    case SQLITE_IOERR: throw input_output_failure(code, error);
    case SQLITE_BUSY: throw Cause{"another program keeps the database locked"};
    case SQLITE_READONLY: throw Cause{"the file, its folder, or its -wal or -shm file is read-only"};
    case SQLITE_CANTOPEN:
      throw system_failure("the file, or its -wal or -shm file, does not open", sqlite3_system_errno(connection));
    default: throw Cause{detail};
  }
}

Connection::Connection(const std::string& name, int flags) {
  sqlite3* opened = nullptr;
  const int code = sqlite3_open_v2(name.c_str(), &opened, flags | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(opened);
  if (code != SQLITE_OK) fail(opened, code);
  sqlite3_extended_result_codes(opened, 1);
  wait_for_locks(true);
}

void Connection::execute(const std::string& sql) const {
  errno = 0;
  const int code = sqlite3_exec(handle(), sql.c_str(), nullptr, nullptr, nullptr);
  if (code != SQLITE_OK) fail(handle(), code);
}

std::string Connection::ask(const char* sql) const {
  Statement statement{*this, sql};
  Rows rows = statement.query();
  std::string answer{rows.next() ? rows.bytes(0) : ""};
  while (rows.next()) continue;  // A pragma that writes commits at its end, and may fail there.
  return answer;
}

void Connection::wait_for_locks(bool wait) const { sqlite3_busy_timeout(handle(), wait ? lock_wait_ms : 0); }

bool Rows::next() {
  errno = 0;
  const int code = sqlite3_step(statement_);
  if (code != SQLITE_ROW && code != SQLITE_DONE) fail(sqlite3_db_handle(statement_), code);
  return code == SQLITE_ROW;
}

std::string_view Rows::bytes(int column) const {
  const void* const data = sqlite3_column_blob(statement_, column);
  if (data == nullptr) {
    sqlite3* const connection = sqlite3_db_handle(statement_);
    if (sqlite3_errcode(connection) == SQLITE_NOMEM) fail(connection, SQLITE_NOMEM);
    return {};
  }
  return {static_cast<const char*>(data), static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
}

void Statement::prepare() {
  sqlite3_stmt* prepared = nullptr;
  errno = 0;
  const int code = sqlite3_prepare_v3(connection_, sql_, -1, SQLITE_PREPARE_PERSISTENT, &prepared, nullptr);
  // The text is right, so what is wrong is a table.
  if (code != SQLITE_OK) fail(connection_, code == SQLITE_ERROR ? SQLITE_CORRUPT : code);
  handle_.reset(prepared);
}

void Statement::bind(int index, std::int64_t number) {
  const int code = sqlite3_bind_int64(handle_.get(), index, number);
  if (code != SQLITE_OK) fail(connection_, code);
}

void Statement::bind(int index, std::string_view bytes) {
  const char* const data = bytes.empty() ? "" : bytes.data();  // A null pointer would bind NULL.
  const int code = sqlite3_bind_blob64(handle_.get(), index, data, bytes.size(), SQLITE_STATIC);
  if (code != SQLITE_OK) fail(connection_, code);
}

}  // namespace loomwork::detail::sqlite
