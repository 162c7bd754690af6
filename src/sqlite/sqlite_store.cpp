// The writable store: its leases, when it has the file open, and what it does after a failed write.
// The lock on the file keeps every other writer out, so leases live in memory and only their epochs on disk.
#include <loomwork/sqlite.hpp>
#include <map>

#include "reader_pool.hpp"
#include "snapshot.hpp"
#include "writer.hpp"

namespace loomwork {
namespace detail::sqlite {
namespace {

class SqliteStore final : public Store {
 public:
  SqliteStore(std::string name, std::string path) : name_(std::move(name)), path_(std::move(path)), readers_(path_) {
    lock_file();
    if (!has_content(path_)) create_database(path_);
    writer_ = std::make_unique<Writer>(path_);
    stay_open();
  }

  [[nodiscard]] std::string name() const override { return name_; }

  [[nodiscard]] Lease acquire(Shard shard, std::string_view owner) override {
    return trying_to("acquire shard " + std::to_string(shard), name_, [&] {
      const std::lock_guard lock{mutex_};
      if (const auto found = leases_.find(shard); found != leases_.end() && found->second.owner != owner) {
        throw Cause{"it is in use by " + in_quotes(found->second.owner), Cause::Kind::busy};
      }
      if (stopped_by_) close();
      const Visit visit{*this};
      if (stopped_by_) recover();
      const Position last = writer().last_position(shard);
      Epoch epoch = 0;
      write([&] { epoch = writer_->raise_epoch(shard); });
      leases_[shard] = {std::string{owner}, epoch, last};
      stay_open();
      return Lease{.epoch = epoch, .last = last};
    });
  }

  void renew(Shard shard, Epoch epoch) override {
    const std::lock_guard lock{mutex_};
    trying_to("renew", name_, [&] { held(shard, epoch); });
  }

  void release(Shard shard, Epoch epoch) override {
    const std::lock_guard lock{mutex_};
    const auto found = leases_.find(shard);
    if (found == leases_.end() || found->second.epoch != epoch) return;
    leases_.erase(found);
    if (leases_.empty()) close();
  }

  void commit(const Commit& commit) override {
    trying_to("commit", name_, [&] {
      const std::lock_guard lock{mutex_};
      Held& lease = held(commit.shard, commit.epoch);
      refuse_if_stopped();
      if (commit.entry.position != lease.last + 1) {
        throw Cause{concat({"shard ", std::to_string(commit.shard), " is at position ", std::to_string(lease.last),
                            ", so entry ", std::to_string(commit.entry.position), " is not the next"}),
                    Cause::Kind::fenced};
      }
      const Visit visit{*this};
      write([&] { writer_->commit(commit); });
      ++lease.last;
    });
  }

  void post(const Message& message) override {
    trying_to("post", name_, [&] {
      const std::lock_guard lock{mutex_};
      refuse_if_stopped();
      const Visit visit{*this};
      write([&] { writer_->post(message); });
    });
  }

  [[nodiscard]] std::vector<Entry> read_log(Shard shard, Position from, std::size_t limit) override {
    return read<Entry>([&](Reader& reader) { return reader.read_log(shard, from, limit); });
  }

  [[nodiscard]] std::vector<Row> scan(Shard shard, const Range& range, std::size_t limit) override {
    return read<Row>([&](Reader& reader) { return reader.scan(shard, range, limit); });
  }

  [[nodiscard]] std::vector<Entry> read_inbox(Shard shard, std::size_t limit) override {
    return read<Entry>([&](Reader& reader) { return reader.read_inbox(shard, limit); });
  }

 private:
  struct Held {
    std::string owner;
    Epoch epoch = 0;
    Position last = 0;
  };

  /// Closes what one call had to open, so that a late read cannot lock the next engine out for good.
  class Visit : detail::Pinned {
   public:
    explicit Visit(SqliteStore& store) : store_(&store) {}
    ~Visit() {
      if (!store_->staying_open_) store_->close();
    }

   private:
    SqliteStore* store_;
  };

  /// The checks come first, so that nothing appears beside a file that is not ours.
  void lock_file() {
    if (has_content(path_)) check_header(path_);
    if (file_status(path_) && !may_write(path_)) throw Cause{"the file is read-only"};
    if (const std::string folder = folder_of(path_); !may_write(folder)) {
      throw Cause{concat({"the folder ", in_quotes(folder), " is read-only"})};
    }
    file_lock_.emplace(path_);
  }

  /// Opens the file again if need be.
  Writer& writer() {
    if (!writer_) {
      if (!has_content(path_)) throw Cause{"the file has been removed or emptied"};
      if (!file_lock_) lock_file();
      writer_ = std::make_unique<Writer>(path_);
    }
    return *writer_;
  }

  void stay_open() {
    staying_open_ = true;
    readers_.open();
  }

  /// The last connection to close folds the write-ahead log in and removes it, but only if it can write.
  void close() {
    staying_open_ = false;
    readers_.close();
    writer_.reset();
    if (leases_.empty()) file_lock_.reset();
  }

  Held& held(Shard shard, Epoch epoch) {
    const auto found = leases_.find(shard);
    if (found == leases_.end() || found->second.epoch != epoch) {
      throw Cause{concat({"shard ", std::to_string(shard), " is not held under epoch ", std::to_string(epoch)}),
                  Cause::Kind::fenced};
    }
    return found->second;
  }

  void refuse_if_stopped() const {
    if (stopped_by_) throw Cause{concat({"writing has stopped until the next acquire, because ", *stopped_by_})};
  }

  /// After a failed sync, the log may read well from memory and yet not be on the disk, and a later sync of it proves
  /// nothing. So its pages are written afresh, into the file.
  void recover() {
    if (!writer().fold_log(true)) {
      throw Cause{"a reader keeps the last writes from being made durable; close any read-only view of the file"};
    }
    for (auto& [shard, lease] : leases_) lease.last = writer_->last_position(shard);
    stopped_by_.reset();
  }

  template <class Write>
  void write(const Write& write) {
    Writer& opened = writer();
    try {
      // As in recover(). No sync is known to have failed here, so a reader does not get to keep an engine out.
      if (opened.inherited_log()) static_cast<void>(opened.fold_log(false));
      write();
    } catch (const Cause& failure) {
      note(failure);
      throw;
    }
    if (opened.checkpoint_is_due()) checkpoint();
  }

  /// The write before it is durable whatever happens here, so a failure is left for the next write to report.
  void checkpoint() {
    const bool pause = staying_open_ && writer_->checkpoint_is_overdue();
    if (pause) readers_.pause();  // Reads that always overlap would let the log grow without end.
    try {
      writer_->checkpoint();
    } catch (const Cause& failure) {
      note(failure);
    }
    if (pause) readers_.open();
  }

  /// A write that found no room has certainly not landed. Any other leaves doubt.
  void note(const Cause& failure) {
    if (failure.kind() != Cause::Kind::no_room) stopped_by_ = failure.what();
  }

  template <class Item, class Read>
  std::vector<Item> read(const Read& read) {
    return trying_to("read", name_, [&] {
      if (const auto reader = readers_.borrow()) return read(*reader);
      const std::lock_guard lock{mutex_};
      const Visit visit{*this};
      writer();  // For the lock and the checks, and to tidy up on closing.
      Reader reader{path_};
      return read(reader);
    });
  }

  std::string name_;
  std::string path_;

  std::mutex mutex_;  // Guards the rest, except borrowing from readers_. Held for the whole of a write.
  std::map<Shard, Held> leases_;
  std::optional<std::string> stopped_by_;
  bool staying_open_ = false;
  // Destroyed from the last to the first, as in close().
  std::optional<FileLock> file_lock_;
  std::unique_ptr<Writer> writer_;
  ReaderPool readers_;
};

}  // namespace
}  // namespace detail::sqlite

std::shared_ptr<Store> sqlite_store(const std::filesystem::path& path, SqliteOptions options) {
  using namespace detail::sqlite;
  const std::string name = store_name(path);
  return trying_to("open", name, [&]() -> std::shared_ptr<Store> {
    if (options.read_only) return std::make_shared<Snapshot>(name, real_path(path));
    return std::make_shared<SqliteStore>(name, real_path(path));
  });
}

}  // namespace loomwork
