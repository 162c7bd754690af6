// The limit: no engine, and no state, history or index. Each instance has a start record with its input and a 24-byte
// record for each of five steps, and each of the six rounds is compressed and committed on its own.
#include <sqlite3.h>
#include <zstd.h>

#include <memory>

#include "../harness.hpp"
#include "scratch.hpp"

namespace bench {
namespace {

class BareLoop {
 public:
  /// If it `trims`, the log reuses its pages instead of growing the file.
  BareLoop(int page_size, bool trims) : trims_(trims) {
    sqlite3* opened = nullptr;
    require(sqlite3_open(scratch_.file().c_str(), &opened) == SQLITE_OK, "open");
    database_.reset(opened);
    execute(
        "PRAGMA page_size=" + std::to_string(page_size) +
        "; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=FAST; PRAGMA wal_autocheckpoint=" +
        std::to_string((4 << 20) / page_size) + "; CREATE TABLE log(position INTEGER PRIMARY KEY, entry BLOB)");
    sqlite3_stmt* prepared = nullptr;
    sqlite3_prepare_v2(opened, "REPLACE INTO log VALUES(?, ?)", -1, &prepared, nullptr);
    insert_.reset(prepared);
    ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_compressionLevel, 1);
  }

  void run(int first, int count) {
    for (int round = 0; round < 6; ++round) {
      batch_.clear();
      for (int instance = first; instance < first + count; ++instance) {
        const std::array<std::int64_t, 3> record{instance, round, instance + round};
        batch_.append(static_cast<const char*>(static_cast<const void*>(record.data())), sizeof record);
        if (round == 0) batch_ += input_of(instance);
      }
      commit();
    }
  }

 private:
  void execute(const std::string& sql) {
    require(sqlite3_exec(database_.get(), sql.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK, "a pragma");
  }
  void commit() {
    constexpr std::int64_t kept_entries = 60;
    packed_.resize(std::max(packed_.size(), ZSTD_compressBound(batch_.size())));
    const std::size_t size = ZSTD_compress2(zstd_.get(), packed_.data(), packed_.size(), batch_.data(), batch_.size());
    ++position_;
    sqlite3_bind_int64(insert_.get(), 1, trims_ ? position_ % kept_entries : position_);
    sqlite3_bind_blob64(insert_.get(), 2, packed_.data(), size, SQLITE_STATIC);
    require(sqlite3_step(insert_.get()) == SQLITE_DONE, "a commit");
    sqlite3_reset(insert_.get());
  }

  Scratch scratch_;
  bool trims_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> database_{nullptr, &sqlite3_close};
  std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> insert_{nullptr, &sqlite3_finalize};
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> zstd_{ZSTD_createCCtx(), &ZSTD_freeCCtx};
  std::string batch_;
  std::string packed_;
  std::int64_t position_ = 0;
};

double thousands_a_second(int page_size, bool trims) {
  constexpr int in_flight = 1024;
  constexpr int total = stored_instances / in_flight * in_flight;
  BareLoop loop{page_size, trims};
  return total / 1e3 / seconds_of([&] {
           for (int first = 0; first < total; first += in_flight) loop.run(first, in_flight);
         });
}

double alone_milliseconds(int page_size) {
  BareLoop loop{page_size, false};
  int instance = 0;
  return median_seconds_of(400, [&] { loop.run(instance++, 1); }) * 1e3;
}

}  // namespace

void add_bare_sqlite() {
  for (const int page_size : {4096, 16'384}) {
    const std::string form = "bare_" + std::to_string(page_size);
    add("stored_approval/" + form, [=] { return thousands_a_second(page_size, false); }, 5);
    add("stored_approval/" + form + "_trimming", [=] { return thousands_a_second(page_size, true); }, 5);
    add("stored_alone/" + form, [=] { return alone_milliseconds(page_size); }, 5);
  }
}

}  // namespace bench
