#include <sys/socket.h>

#include <csignal>

#include "store/sqlite_support.hpp"

namespace test {
namespace {

std::string open_error(const fs::path& path) {
  return error_of([&] { static_cast<void>(sqlite_store(path)); });
}

/// By every way in, and with no trace left.
void check_refused(const fs::path& path, const std::string& cause) {
  const std::string bytes = bytes_of(path);
  const Names names = names_in(path.parent_path());
  const auto says_why = has(cause);
  CHECK_THAT(open_error(path), has(path) && says_why);
  CHECK_THROWS_WITH(view_of(path), has(path) && says_why);
  CHECK_THROWS_WITH(backup_sqlite(path, path.parent_path() / "copy.db"), has(path) && says_why);
  CHECK((bytes_of(path) == bytes));
  CHECK(names_in(path.parent_path()) == names);
}

TEST_CASE_METHOD(StoreFile, "a_file_that_is_not_a_database_is_refused") {
  std::ofstream{path} << GENERATE(std::string{"x"}, std::string{"SQLite format 3"}, std::string(9000, 'x'));
  check_refused(path, "not a database");
}

TEST_CASE_METHOD(StoreFile, "another_applications_database_is_refused") {
  const std::string setting = GENERATE("", "PRAGMA application_id = 7;", "PRAGMA journal_mode = WAL;");
  sql(path, setting + "CREATE TABLE theirs(x)", GENERATE(false, true));
  check_refused(path, "another application's database");
}

TEST_CASE_METHOD(StoreFile, "a_newer_format_is_refused_even_if_only_the_log_shows_it") {
  Owner{path}.put("key", "value");
  sql(path, "PRAGMA user_version = 2", GENERATE(false, true));
  check_refused(path, "newer format 2");
}

TEST_CASE_METHOD(StoreFile, "a_path_that_cannot_be_a_file_is_refused") {
  CHECK_THAT(open_error(""), has("the path is empty"));
  CHECK_THAT(open_error(":memory:"), has(":memory:") && has("memory_store()"));
  CHECK_THAT(open_error(dir.path()), has(dir.path()) && has("is a directory"));
  CHECK_THAT(open_error(dir / "missing/store.db"), has("missing\" does not exist"));
  CHECK_FALSE(open_error(path.native() + '\0' + "more").empty());
  CHECK(names_in(dir.path()).empty());
  fs::create_symlink(path, path);
  CHECK_THAT(open_error(path), has("loop"));
}

TEST_CASE_METHOD(StoreFile, "a_path_is_never_a_uri") {
  const std::string name = "file:store.db?mode=memory";
  CHECK(in_child([&] {
          fs::current_path(dir.path());
          Owner{name}.put("key", "value");
          return "done";
        }) == "done");
  CHECK(names_in(dir.path()) == Names{name});
}

TEST_CASE_METHOD(StoreFile, "a_read_only_file_or_folder_is_refused_but_can_be_viewed") {
  Owner{path}.put("key", "value");
  const std::string bytes = bytes_of(path);
  const bool folder = GENERATE(false, true);
  fs::permissions(path, static_cast<fs::perms>(folder ? 0666 : 0444));
  fs::permissions(dir.path(), static_cast<fs::perms>(folder ? 0555 : 0777));
  CHECK_THAT(as_ordinary_user([&] { return open_error(path); }),
             has(path) && has(folder ? "the folder" : "the file") && has("is read-only"));
  CHECK(as_ordinary_user([&] { return view_of(path)->get(0, "key").value_or("nothing"); }) == "value");
  CHECK((bytes_of(path) == bytes));
  CHECK(names_in(dir.path()) == Names{"store.db"});
}

TEST_CASE_METHOD(StoreFile, "an_empty_file_becomes_a_store_and_keeps_its_permissions") {
  std::ofstream{path}.close();
  fs::permissions(path, static_cast<fs::perms>(0640));
  Owner{path}.put("key", "value");
  CHECK(fs::status(path).permissions() == static_cast<fs::perms>(0640));
  CHECK(sql(path, "PRAGMA journal_mode") == "wal");
}

TEST_CASE_METHOD(StoreFile, "a_damaged_file_says_so") {
  Owner{path}.put("key", std::string(100'000, 'v'));
  const std::uintmax_t size = fs::file_size(path);
  SECTION("cut short") {
    fs::resize_file(path, size / 2);
    CHECK_THROWS_AS(sqlite_store(path), StoreDamaged);
    CHECK(names_in(dir.path()) == Names{"store.db"});
  }
  SECTION("overwritten") {
    std::fstream{path}.seekp(static_cast<std::streamoff>(size / 4)) << std::string(size / 2, '\xFF');
    CHECK_THROWS_AS(sqlite_store(path)->get(0, "key"), StoreDamaged);
    CHECK_THROWS_AS(backup_sqlite(path, dir / "copy.db"), StoreDamaged);
    CHECK_FALSE(fs::exists(dir / "copy.db"));
  }
  SECTION("missing a table") {
    sql(path, "DROP TABLE map");
    CHECK_THROWS_AS(sqlite_store(path)->get(0, "key"), StoreDamaged);
  }
}

TEST_CASE_METHOD(StoreFile, "a_second_opener_is_refused_under_any_name") {
  fs::create_symlink("store.db", dir / "link.db");
  fs::create_directory_symlink(dir.path(), dir / "folder");
  const auto first = sqlite_store(dir / "link.db");
  for (const char* name : {"store.db", "link.db", "folder/store.db"})
    CHECK_THROWS_AS(sqlite_store(dir / name), StoreBusy);
  CHECK(first->acquire(0, "owner").epoch == 1);
  CHECK(fs::is_symlink(dir / "link.db"));
}

TEST_CASE_METHOD(StoreFile, "another_process_has_the_store_until_it_is_killed") {
  std::array<int, 2> ends{};
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  char byte = 0;
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    close(ends[0]);
    error_of([&] {
      Owner owner{path};
      for (const char* value : {"old", "new"}) {
        owner.put("key", value);
        if (write(ends[1], &byte, 1) != 1 || read(ends[1], &byte, 1) != 1) _exit(1);
      }
    });
    _exit(1);
  }
  close(ends[1]);
  REQUIRE(read(ends[0], &byte, 1) == 1);
  CHECK_THROWS_AS(sqlite_store(path), StoreBusy);
  auto view = view_of(path);
  CHECK(write(ends[0], &byte, 1) == 1);
  CHECK(read(ends[0], &byte, 1) == 1);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  close(ends[0]);
  CHECK(view->get(0, "key") == "old");

  SECTION("and the next goes on, though a view is open") {
    const Owner next{path};
    CHECK(next.lease.epoch == 2);
    CHECK(next.lease.last == 2);
    CHECK(next.store->get(0, "key") == "new");
  }
  SECTION("and the next tidies up") {
    view.reset();
    CHECK(Owner{path}.store->get(0, "key") == "new");
    CHECK(names_in(dir.path()) == Names{"store.db"});
  }
  SECTION("and its log is not replayed into a new store") {
    view.reset();
    fs::remove(path);
    const Owner next{path};
    CHECK(next.lease.epoch == 1);
    CHECK_FALSE(next.store->get(0, "key"));
  }
}

TEST_CASE_METHOD(StoreFile, "the_last_release_leaves_one_whole_file_for_the_next_opener") {
  Owner first{path};
  const Store::Epoch other = first.store->acquire(1, "owner").epoch;
  first.put("key", "first");
  CHECK(first.store->get(0, "key") == "first");
  first.release();
  CHECK_THROWS_AS(sqlite_store(path), StoreBusy);
  first.store->release(1, other);
  CHECK(names_in(dir.path()) == Names{"store.db"});

  first.store->post({0, "message"});
  CHECK(first.store->read_inbox(0, 9).size() == 1);
  CHECK(names_in(dir.path()) == Names{"store.db"});
  {
    Owner second{path};
    second.put("key", "second");
    CHECK_THROWS_AS(first.acquire(), StoreBusy);
  }
  first.acquire();
  CHECK(first.lease.epoch == 3);
  CHECK(first.store->get(0, "key") == "second");
  first.release();
  fs::remove(path);
  CHECK_THROWS_WITH(first.acquire(), has("has been removed"));
}

TEST_CASE_METHOD(StoreFile, "a_large_value_goes_with_its_key") {
  Owner owner{path};
  const std::string large(20'000, 'v');
  for (const char* key : {"erased", "in range", "replaced", "shrunk"}) owner.put(key, large);
  owner.commit({.erased = {{"i", "j"}}, .changes = {{"erased", std::nullopt}, {"replaced", large}, {"shrunk", ""}}});
  owner.release();
  CHECK(sql(path, "SELECT count(*) FROM large_values") == "1");
  CHECK(sql(path, "PRAGMA integrity_check") == "ok");
}

}  // namespace
}  // namespace test
