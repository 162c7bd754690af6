// Reads a store without owning it.
#include "snapshot.hpp"

namespace loomwork::detail::sqlite {
namespace {

std::string immutable_uri(std::string_view path) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::string uri = "file:";
  for (const char letter : path) {
    const auto byte = static_cast<unsigned char>(letter);
    uri += {'%', digits[byte >> 4U], digits[byte & 0xFU]};
  }
  return uri + "?immutable=1";
}

bool same_content(const Status& a, const Status& b) {
#ifdef __APPLE__
  const auto time = &Status::st_mtimespec;
#else
  const auto time = &Status::st_mtim;
#endif
  return a.st_size == b.st_size && (a.*time).tv_sec == (b.*time).tv_sec && (a.*time).tv_nsec == (b.*time).tv_nsec;
}

}  // namespace

Snapshot::Snapshot(std::string name, std::string path) : name_(std::move(name)), path_(std::move(path)) {
  const std::optional<Status> status = file_status(path_);
  if (!status) throw Cause{"the file does not exist"};
  check_header(path_);
  // SQLite guards a view through the -wal and -shm files. Where they are missing, someone who may not write either
  // cannot create them, or would create them so that the engine could not write them.
  if (!file_status(path_ + "-wal") && !(may_write(path_) && may_write(folder_of(path_)))) unguarded_ = status;
  reader_ =
      unguarded_ ? std::make_unique<Reader>(immutable_uri(path_), SQLITE_OPEN_URI) : std::make_unique<Reader>(path_);
  reader_->connection().execute("BEGIN");
  check_format(reader_->connection());
}

template <class Work>
auto Snapshot::if_unchanged(const Work& work) {
  const auto check = [&] {
    if (!unguarded_) return;
    const std::optional<Status> status = file_status(path_);
    if (!status || !same_content(*status, *unguarded_)) throw Cause{"it has changed since opening; open it again"};
  };
  try {
    auto result = work();
    check();
    return result;
  } catch (const Cause&) {
    check();  // A change looks like damage.
    throw;
  }
}

template <class Read>
auto Snapshot::read(const Read& read) {
  return trying_to("read", name_, [&] {
    const std::lock_guard lock{mutex_};
    if (!reader_->connection().in_transaction()) throw Cause{"an earlier error ended the view; open it again"};
    return if_unchanged(read);
  });
}

std::string Snapshot::refusal(std::string_view action) const {
  return concat({name_, ": cannot ", action, ": it was opened read-only"});
}

Store::Lease Snapshot::acquire(Shard /*shard*/, std::string_view /*owner*/) { throw StoreError{refusal("acquire")}; }
void Snapshot::renew(Shard /*shard*/, Epoch /*epoch*/) { throw StoreFenced{refusal("renew")}; }
void Snapshot::commit(const Commit& /*commit*/) { throw StoreError{refusal("commit")}; }
void Snapshot::post(const Message& /*message*/) { throw StoreError{refusal("post")}; }

std::vector<Store::Entry> Snapshot::read_log(Shard shard, Position from, std::size_t limit) {
  return read([&] { return reader_->read_log(shard, from, limit); });
}

std::vector<Store::Row> Snapshot::scan(Shard shard, const Range& range, std::size_t limit) {
  return read([&] { return reader_->scan(shard, range, limit); });
}

std::vector<Store::Entry> Snapshot::read_inbox(Shard shard, std::size_t limit) {
  return read([&] { return reader_->read_inbox(shard, limit); });
}

// Unlike the backup API, VACUUM leaves out free pages, and so whatever was erased.
void Snapshot::copy_into(const std::string& file) {
  const std::lock_guard lock{mutex_};
  reader_->connection().execute("COMMIT; PRAGMA synchronous = OFF");
  if_unchanged([&] { return Statement{reader_->connection(), "VACUUM INTO CAST(?1 AS TEXT)"}.run(file); });
}

}  // namespace loomwork::detail::sqlite
