#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <future>
#include <list>
#include <mutex>

#include "store/sqlite_support.hpp"

namespace test {
namespace {

/// While it lives, SQLite's writes and syncs go through the test first.
class Disk {
 public:
  /// Given whether the file is the write-ahead log, it returns SQLITE_OK to let the call through.
  using Hook = std::function<int(bool log)>;
  Hook on_write = [](bool) { return SQLITE_OK; };
  Hook on_sync = [](bool) { return SQLITE_OK; };

  Disk() : real_(sqlite3_vfs_find(nullptr)), vfs_{*real_, this} {
    vfs_.base.zName = "test";
    vfs_.base.xOpen = open;
    sqlite3_vfs_register(&vfs_.base, 1);
  }
  Disk(const Disk&) = delete;
  Disk& operator=(const Disk&) = delete;
  ~Disk() {
    sqlite3_vfs_unregister(&vfs_.base);
    sqlite3_vfs_register(real_, 1);
  }

 private:
  struct Vfs {
    sqlite3_vfs base;
    Disk* disk;
  };
  struct Methods {
    sqlite3_io_methods base;
    const sqlite3_io_methods* real;
    Disk* disk;
    bool log;
  };

  static const Methods& methods_of(sqlite3_file* file) {
    return *static_cast<const Methods*>(static_cast<const void*>(file->pMethods));
  }

  static int open(sqlite3_vfs* vfs, const char* name, sqlite3_file* file, int flags, int* granted) {
    Disk& disk = *static_cast<Vfs*>(static_cast<void*>(vfs))->disk;
    const int code = disk.real_->xOpen(disk.real_, name, file, flags, granted);
    if (code != SQLITE_OK) return code;
    Methods methods{*file->pMethods, file->pMethods, &disk, (flags & SQLITE_OPEN_WAL) != 0};
    methods.base.xWrite = [](sqlite3_file* self, const void* data, int size, sqlite3_int64 offset) {
      const Methods& own = methods_of(self);
      const int verdict = own.disk->on_write(own.log);
      return verdict == SQLITE_OK ? own.real->xWrite(self, data, size, offset) : verdict;
    };
    methods.base.xSync = [](sqlite3_file* self, int kind) {
      const Methods& own = methods_of(self);
      const int verdict = own.disk->on_sync(own.log);
      return verdict == SQLITE_OK ? own.real->xSync(self, kind) : verdict;
    };
    const std::lock_guard lock{disk.mutex_};
    file->pMethods = &disk.methods_.emplace_back(methods).base;
    return code;
  }

  sqlite3_vfs* real_;
  Vfs vfs_;
  std::mutex mutex_;  // Guards methods_.
  std::list<Methods> methods_;
};

struct OnDisk : StoreFile {
  Disk disk;

  static Disk::Hook always(int code) {
    return [code](bool) { return code; };
  }
};

TEST_CASE_METHOD(OnDisk, "a_full_disk_rolls_back_and_works_again_with_room") {
  Owner owner{path};
  owner.put("key", "old");
  // The second is more than the cache holds, so it fails before its COMMIT.
  const std::string value(GENERATE(100'000U, 20'000'000U), 'v');
  disk.on_write = [room = 5](bool) mutable { return --room < 0 ? SQLITE_FULL : SQLITE_OK; };
  CHECK_THROWS_WITH(owner.commit({.changes = {{"key", "new"}, {"large", value}}}), has(path) && has("disk is full"));
  CHECK(owner.store->get(0, "key") == "old");
  CHECK_THROWS_WITH(owner.acquire(), has("disk is full"));
  disk.on_write = always(SQLITE_OK);
  if (GENERATE(false, true)) owner.acquire();
  CHECK(owner.lease.last == 1);
  owner.put("key", "new");
  CHECK_FALSE(owner.store->get(0, "large"));
}

TEST_CASE_METHOD(StoreFile, "a_limit_on_file_size_counts_as_a_full_disk") {
  const auto fill = [&] {
    Owner owner{path};
    rlimit limit{};
    getrlimit(RLIMIT_FSIZE, &limit);
    const rlimit tight{200'000, limit.rlim_max};
    static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
    setrlimit(RLIMIT_FSIZE, &tight);
    std::string error = error_of([&] { owner.put("lost", std::string(500'000, 'v')); });
    setrlimit(RLIMIT_FSIZE, &limit);
    owner.put("kept", "value");
    return error;
  };
  CHECK_THAT(in_child(fill), has("disk is full"));
  const Owner next{path};
  CHECK(next.lease.last == 1);
  CHECK(next.store->get(0, "kept"));
  CHECK_FALSE(next.store->get(0, "lost"));
}

TEST_CASE_METHOD(OnDisk, "a_store_or_a_backup_that_finds_no_room_leaves_nothing") {
  const Owner owner{path};
  const Names names = names_in(dir.path());
  disk.on_write = always(SQLITE_FULL);
  CHECK_THROWS_WITH(sqlite_store(dir / "new.db"), has("disk is full"));
  CHECK_THROWS_WITH(backup_sqlite(path, dir / "copy.db"), has("disk is full"));
  CHECK(names_in(dir.path()) == names);
}

TEST_CASE_METHOD(OnDisk, "a_failed_sync_stops_writing_until_acquire") {
  Owner owner{path};
  owner.put("key", "1");
  disk.on_sync = always(SQLITE_IOERR_FSYNC);
  CHECK_THROWS_WITH(owner.put("key", "2"), has(path) && has("failed to sync"));
  if (GENERATE(false, true)) {  // Closing then fails to fold the log in, so the commit in doubt comes back.
    CHECK_THROWS_WITH(owner.acquire(), has("failed to sync"));
    CHECK_THROWS_AS(sqlite_store(path), StoreBusy);
  }
  int file_syncs = 0;
  disk.on_sync = [&](bool log) {
    file_syncs += log ? 0 : 1;
    return SQLITE_OK;
  };
  CHECK_THROWS_WITH(owner.put("key", "2"), has("writing has stopped"));
  CHECK_THROWS_WITH(owner.store->post({0, ""}), has("writing has stopped"));
  owner.acquire();
  CHECK(file_syncs > 0);
  CHECK(owner.store->get(0, "key") == std::to_string(owner.lease.last));
  owner.put("key", "3");
  disk.on_sync = always(SQLITE_OK);
}

TEST_CASE_METHOD(OnDisk, "a_commit_in_doubt_cannot_be_repeated_after_another_shard_recovers") {
  Owner owner{path};
  disk.on_sync = always(SQLITE_IOERR_FSYNC);
  CHECK_THROWS_AS(owner.put("key", "value"), StoreError);
  CHECK_THROWS_AS(owner.acquire(), StoreError);
  disk.on_sync = always(SQLITE_OK);
  static_cast<void>(owner.store->acquire(1, "owner"));
  REQUIRE(owner.store->get(0, "key") == "value");
  CHECK_THROWS_AS(owner.put("key", "again"), StoreFenced);
}

TEST_CASE_METHOD(OnDisk, "a_failed_checkpoint_spares_its_commit_and_stops_the_next") {
  Owner owner{path};
  disk.on_sync = [](bool log) { return log ? SQLITE_OK : SQLITE_IOERR_FSYNC; };
  owner.put("key", std::string(9 << 20, 'v'));
  CHECK_THROWS_WITH(owner.put("key", ""), has("failed to sync"));
  disk.on_sync = always(SQLITE_OK);
  owner.acquire();
  CHECK(owner.lease.last == 1);
}

TEST_CASE_METHOD(OnDisk, "reads_run_beside_a_commit_and_do_not_see_it_before_its_sync") {
  Owner owner{path};
  owner.put("key", "old");
  std::optional<std::string> seen;
  disk.on_sync = [&](bool) {
    seen = std::async(std::launch::async, [&] { return owner.store->get(0, "key"); }).get();
    return SQLITE_OK;
  };
  owner.put("key", "new");
  disk.on_sync = always(SQLITE_OK);
  CHECK(seen == "old");
}

TEST_CASE_METHOD(OnDisk, "a_small_entry_costs_one_page_and_one_sync") {
  Owner owner{path};
  int writes = 0;
  int syncs = 0;
  const auto count = [](int& calls) {
    return [&calls](bool) {
      ++calls;
      return SQLITE_OK;
    };
  };
  disk.on_write = count(writes);
  disk.on_sync = count(syncs);
  owner.commit({.entry = {.bytes = std::string(100, 'e')}});
  disk.on_write = disk.on_sync = always(SQLITE_OK);
  CHECK(writes == 2);  // A frame's header, and its page.
  CHECK(syncs == 1);
}

TEST_CASE_METHOD(StoreFile, "the_files_stay_small_under_reads_that_never_pause") {
  Owner owner{path};
  std::atomic<bool> over = false;
  const auto read = [&] {
    while (!over) static_cast<void>(owner.store->read_log(0, 0, 9));
  };
  std::array readers{std::async(std::launch::async, read), std::async(std::launch::async, read),
                     std::async(std::launch::async, read)};
  for (int i = 0; i < 40; ++i) {
    CHECK_NOTHROW(owner.commit({.entry = {.bytes = std::string(1 << 20, 'e')}, .trim_below = owner.lease.last}));
  }
  over = true;
  for (auto& reader : readers) reader.get();
  CHECK(fs::file_size(dir / "store.db-wal") < 12U << 20U);
  CHECK(fs::file_size(path) < 4U << 20U);
}

}  // namespace
}  // namespace test
