// What the tests of the SQLite store share: a store's file seen from outside, and child processes.
#pragma once

#include <grp.h>
#include <sqlite3.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <functional>
#include <loomwork/sqlite.hpp>
#include <set>
#include <sstream>

#include "store/temp_dir.hpp"
#include "support/catch.hpp"

namespace test {

namespace fs = std::filesystem;
using loomwork::backup_sqlite;
using loomwork::sqlite_store;
using loomwork::Store;
using loomwork::StoreBusy;
using loomwork::StoreDamaged;
using loomwork::StoreError;
using loomwork::StoreFenced;
using Names = std::set<std::string>;

/// Holds shard 0.
struct Owner {
  std::shared_ptr<Store> store;
  Store::Lease lease;

  explicit Owner(const fs::path& path) : store(sqlite_store(path)), lease(store->acquire(0, "owner")) {}

  void acquire() { lease = store->acquire(0, "owner"); }
  void release() const { store->release(0, lease.epoch); }
  void commit(Store::Commit commit) {
    commit.epoch = lease.epoch;
    commit.entry.position = lease.last + 1;
    store->commit(commit);
    ++lease.last;
  }
  void put(const std::string& key, const std::string& value) { commit({.changes = {{key, value}}}); }
};

inline std::shared_ptr<Store> view_of(const fs::path& path) { return sqlite_store(path, {.read_only = true}); }

/// Empty if it throws nothing.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
    return "";
  } catch (const StoreError& error) {
    return error.what();
  }
}

inline Names names_in(const fs::path& folder) {
  Names names;
  for (const auto& entry : fs::directory_iterator{folder}) names.insert(entry.path().filename());
  return names;
}

/// Only for a file that is not open in this process, whose locks this would drop.
inline std::string bytes_of(const fs::path& file) {
  std::ostringstream bytes;
  bytes << std::ifstream{file, std::ios::binary}.rdbuf();
  return bytes.str();
}

/// Runs SQL as another program would, and gives the last value that it selects.
inline std::string sql(const fs::path& file, const std::string& text, bool leave_log = false) {
  sqlite3* connection = nullptr;
  sqlite3_open(file.c_str(), &connection);
  sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, leave_log ? 1 : 0, nullptr);
  std::string answer;
  const auto keep = [](void* into, int, char** values, char**) {
    *static_cast<std::string*>(into) = values[0];
    return 0;
  };
  const int code = sqlite3_exec(connection, text.c_str(), keep, &answer, nullptr);
  sqlite3_close(connection);
  REQUIRE(code == SQLITE_OK);
  return answer;
}

/// Runs `work` in a forked process, and gives what it returns or throws. SQLite's state does not survive a fork, so the
/// child must not use a database that is open here.
inline std::string in_child(const std::function<std::string()>& work) {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    std::string answer;
    try {
      answer = work();
    } catch (const std::exception& error) {
      answer = error.what();
    }
    _exit(write(ends[1], answer.data(), answer.size()) < 0 ? 1 : 0);
  }
  close(ends[1]);
  std::string answer(4096, '\0');
  answer.resize(static_cast<std::size_t>(std::max(ssize_t{0}, read(ends[0], answer.data(), answer.size()))));
  close(ends[0]);
  waitpid(child, nullptr, 0);
  return answer;
}

/// Root may write anything, so it becomes nobody first.
inline std::string as_ordinary_user(const std::function<std::string()>& work) {
  return in_child([&]() -> std::string {
    constexpr uid_t nobody = 65534;
    if (geteuid() == 0 && (setgroups(0, nullptr) != 0 || setgid(nobody) != 0 || setuid(nobody) != 0))
      return "still root";
    return work();
  });
}

struct StoreFile {
  TempDir dir;
  fs::path path = dir / "store.db";
};

}  // namespace test
