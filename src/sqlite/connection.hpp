// SQLite's connections and statements as objects that throw Cause. One thread at a time uses each.
#pragma once

#include <sqlite3.h>

#include <cstdint>
#include <loomwork/support/config.hpp>
#include <memory>
#include <string>
#include <string_view>

#include "cause.hpp"

namespace loomwork::detail::sqlite {

class Connection : Pinned {
 public:
  /// `name` is an absolute path, which SQLite cannot take for a URI, or else a URI built here. Nothing is read yet.
  Connection(const std::string& name, int flags);

  void execute(const std::string& sql) const;
  /// The first column of the first row.
  [[nodiscard]] std::string ask(const char* sql) const;
  /// Whether a lock that another process holds is waited for, some seconds at most. At first it is.
  void wait_for_locks(bool wait) const;

  [[nodiscard]] bool in_transaction() const { return sqlite3_get_autocommit(handle()) == 0; }
  [[nodiscard]] sqlite3* handle() const { return handle_.get(); }

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_{nullptr, sqlite3_close};
};

/// Says in plain words what `code` means. Call it while errno is as SQLite left it.
[[noreturn]] void fail(sqlite3* connection, int code);

/// One run of a statement. Its end resets the statement, which ends the read unless another is under way.
class Rows : Pinned {
 public:
  explicit Rows(sqlite3_stmt* statement) : statement_(statement) {}
  ~Rows() { sqlite3_reset(statement_); }

  [[nodiscard]] bool next();
  [[nodiscard]] bool is_number(int column) const { return sqlite3_column_type(statement_, column) == SQLITE_INTEGER; }
  [[nodiscard]] std::int64_t number(int column) const { return sqlite3_column_int64(statement_, column); }
  /// Valid until the next row.
  [[nodiscard]] std::string_view bytes(int column) const;

 private:
  sqlite3_stmt* statement_;
};

/// Prepared at its first use, and kept. It must not outlive its connection.
class Statement {
 public:
  Statement(const Connection& connection, const char* sql) : connection_(connection.handle()), sql_(sql) {}

  /// Bytes are bound without copying, so they must outlive the rows.
  template <class... Arguments>
  [[nodiscard]] Rows query(const Arguments&... arguments) {
    if (!handle_) prepare();
    [[maybe_unused]] int index = 0;
    (bind(++index, arguments), ...);
    return Rows{handle_.get()};
  }

  /// True if it inserted, updated or deleted a row.
  template <class... Arguments>
  bool run(const Arguments&... arguments) {
    static_cast<void>(query(arguments...).next());
    return sqlite3_changes(connection_) != 0;
  }

 private:
  void prepare();
  void bind(int index, std::int64_t number);
  void bind(int index, std::string_view bytes);

  sqlite3* connection_;
  const char* sql_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_{nullptr, sqlite3_finalize};
};

}  // namespace loomwork::detail::sqlite
