#include <atomic>
#include <future>

#include "store/sqlite_support.hpp"

namespace test {
namespace {

TEST_CASE_METHOD(StoreFile, "a_view_stays_as_it_was_opened") {
  Owner owner{path};
  owner.put("key", "old");
  const auto view = view_of(path);
  for (int i = 0; i < 8; ++i) owner.put("key", std::string(1 << 20, static_cast<char>(i)));  // Past a checkpoint.
  owner.store->post({0, "message"});
  owner.release();
  CHECK(view->get(0, "key") == "old");
  CHECK(view->read_log(0, 0, 9).size() == 1);
  CHECK(view->read_inbox(0, 9).empty());
  CHECK(view_of(path)->read_inbox(0, 9).size() == 1);
}

TEST_CASE_METHOD(StoreFile, "a_view_neither_creates_nor_locks_nor_writes") {
  CHECK_THROWS_WITH(view_of(path), has(path) && has("does not exist"));
  CHECK(names_in(dir.path()).empty());
  Owner{path}.put("key", "old");
  const auto view = view_of(path);
  CHECK_THROWS_WITH(view->acquire(0, "owner"), has("read-only"));
  CHECK_THROWS_WITH(view->commit({.epoch = 1, .entry = {2, ""}}), has("read-only"));
  CHECK_THROWS_WITH(view->post({0, ""}), has("read-only"));
  CHECK_THROWS_AS(view->renew(0, 1), StoreFenced);
  Owner{path}.put("key", "new");
  CHECK(view->get(0, "key") == "old");
}

TEST_CASE_METHOD(StoreFile, "a_view_that_cannot_hold_a_writer_back_notices_one") {
  Owner{path}.put("key", "old");
  fs::permissions(path, static_cast<fs::perms>(0666));
  fs::permissions(dir.path(), static_cast<fs::perms>(0555));
  const auto read_after_change = [&] {
    const auto view = view_of(path);
    fs::resize_file(path, fs::file_size(path) * 2);
    return view->get(0, "key").value_or("nothing");
  };
  CHECK_THAT(as_ordinary_user(read_after_change), has("changed since opening"));
}

TEST_CASE_METHOD(StoreFile, "a_backup_beside_commits_is_of_one_moment") {
  Owner owner{path};
  const auto write = [&] {
    const std::string number = std::to_string(owner.lease.last + 1);
    owner.commit({.changes = {{"large", number + std::string(50'000, ' ')}, {"small", number}}});
  };
  write();
  std::atomic<bool> over = false;
  auto writing = std::async(std::launch::async, [&] {
    while (!over) write();
  });
  const std::array copies{"1.db", "2.db", "3.db", "4.db"};
  for (const char* name : copies) CHECK_NOTHROW(backup_sqlite(path, dir / name));
  over = true;
  writing.get();
  owner.release();
  CHECK(names_in(dir.path()) == Names{"1.db", "2.db", "3.db", "4.db", "store.db"});
  for (const char* name : copies) {
    CHECK(view_of(dir / name)->get(0, "small"));
    Owner restored{dir / name};
    CHECK(restored.store->get(0, "small") == std::to_string(restored.lease.last));
    CHECK(std::stoull(restored.store->get(0, "large").value_or("0")) == restored.lease.last);
    restored.put("key", "value");
  }
}

TEST_CASE_METHOD(StoreFile, "a_backup_overwrites_nothing") {
  const Owner owner{path};
  std::ofstream{dir / "taken.db"} << "precious";
  std::ofstream{dir / "copy.db-wal"} << "stale";
  const Names names = names_in(dir.path());
  CHECK_THROWS_WITH(backup_sqlite(path, dir / "taken.db"), has("taken.db\" already exists"));
  CHECK_THROWS_WITH(backup_sqlite(path, dir / "copy.db"), has("copy.db-wal\" already exists"));
  CHECK_THROWS_WITH(backup_sqlite(path, path), has("already exists"));
  CHECK_THROWS_WITH(backup_sqlite(path, dir / "missing/copy.db"), has("does not exist"));
  CHECK_THROWS_WITH(backup_sqlite(dir / "missing.db", dir / "new.db"), has("does not exist"));
  CHECK(bytes_of(dir / "taken.db") == "precious");
  CHECK(names_in(dir.path()) == names);
}

TEST_CASE_METHOD(StoreFile, "a_backup_is_as_private_as_its_source") {
  Owner{path}.put("key", "value");
  const auto permissions = static_cast<fs::perms>(GENERATE(0600, 0640));
  fs::permissions(path, permissions);
  backup_sqlite(path, dir / "copy.db");
  CHECK(fs::status(dir / "copy.db").permissions() == permissions);
}

}  // namespace
}  // namespace test
