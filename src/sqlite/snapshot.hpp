// A read-only store: one read transaction, held for as long as it lives.
#pragma once

#include <mutex>

#include "files.hpp"
#include "reader.hpp"

namespace loomwork::detail::sqlite {

class Snapshot final : public Store {
 public:
  /// `path` is a real_path().
  Snapshot(std::string name, std::string path);

  [[nodiscard]] std::string name() const override { return name_; }

  [[nodiscard]] Lease acquire(Shard shard, std::string_view owner) override;
  void renew(Shard shard, Epoch epoch) override;
  void release(Shard /*shard*/, Epoch /*epoch*/) override {}
  void commit(const Commit& commit) override;
  void post(const Message& message) override;

  [[nodiscard]] std::vector<Entry> read_log(Shard shard, Position from, std::size_t limit) override;
  [[nodiscard]] std::vector<Row> scan(Shard shard, const Range& range, std::size_t limit) override;
  [[nodiscard]] std::vector<Entry> read_inbox(Shard shard, std::size_t limit) override;

  /// Ends the view, and writes the store as it is now into an empty file, unsynced. Throws Cause.
  void copy_into(const std::string& file);

 private:
  template <class Read>
  auto read(const Read& read);
  template <class Work>
  auto if_unchanged(const Work& work);
  [[nodiscard]] std::string refusal(std::string_view action) const;

  std::string name_;
  std::string path_;
  std::optional<Status> unguarded_;  // The file on opening, if no lock keeps a writer from changing it.
  std::mutex mutex_;                 // Guards reader_.
  std::unique_ptr<Reader> reader_;
};

}  // namespace loomwork::detail::sqlite
