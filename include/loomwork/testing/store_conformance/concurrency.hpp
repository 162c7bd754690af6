// Checks of a store that several threads use at once.
#pragma once

#include <atomic>
#include <future>
#include <loomwork/testing/store_conformance/trial.hpp>

namespace loomwork::detail::conformance {

/// Commit n replaces the whole map with rows that start with n, and sends n.
class Generations {
 public:
  static constexpr std::size_t rows = 40;

  explicit Generations(Trial& trial) : trial_(&trial) {}

  void write() {
    const std::string number = std::to_string(returned_ + 1);
    Commit commit{.entry = {.bytes = number}, .erased = {all_keys()}, .messages = {{0, number}}};
    for (std::size_t i = 0; i < rows; ++i) {
      commit.changes.push_back({std::to_string(i), number + std::string(i % 8 == 0 ? 3000 : 1, ' ')});
    }
    trial_->commit(std::move(commit));
    ++returned_;
  }

  /// Whatever one read has shown of a commit, the next must show too, in any part of the shard.
  void read() const {
    Store& store = trial_->store();
    const std::uint64_t returned = returned_;
    const std::uint64_t in_log = store.read_log(0, 0, no_limit).size();
    expect(in_log >= returned, "a read sees every commit that has returned");
    const Rows map = store.scan(0, all_keys(), no_limit);
    expect(map.size() == rows, "a scan sees no commit half done");
    const std::uint64_t in_map = std::stoull(map.front().value);
    for (const auto& row : map) expect(std::stoull(row.value) == in_map, "a scan sees the rows of one commit");
    expect(in_map >= in_log, "a commit seen in the log is in the map");
    const std::uint64_t in_inbox = store.read_inbox(0, no_limit).size();
    expect(in_inbox >= in_map, "a commit seen in the map is in the inbox");
    expect(store.read_log(0, 0, no_limit).size() >= in_inbox, "a commit seen in the inbox is in the log");
  }

 private:
  Trial* trial_;
  std::atomic<std::uint64_t> returned_ = 0;
};

inline void readers_see_whole_commits(Trial& trial) {
  Generations generations{trial};
  generations.write();
  std::atomic<int> reads = 0;
  std::atomic<bool> over = false;
  const auto repeat = [&](const auto& step) {
    try {
      while (!over) step();
    } catch (...) {
      over = true;
      throw;
    }
  };
  const auto reader = [&] {
    repeat([&] {
      generations.read();
      ++reads;
      std::this_thread::yield();
    });
  };
  auto first = std::async(std::launch::async, reader);
  auto second = std::async(std::launch::async, reader);
  int commits = 0;
  repeat([&] {
    generations.write();
    if (++commits >= 100 && reads >= 50) over = true;
  });
  first.get();
  second.get();
}

inline void threads_write_side_by_side(Trial& trial) {
  constexpr Store::Shard writers = 3;
  constexpr std::size_t rounds = 15;
  const auto message = [](Store::Shard from, std::size_t number) {
    return concat({std::to_string(from), ":", std::to_string(number)});
  };
  for (Store::Shard shard = 0; shard <= writers; ++shard) trial.acquire(shard);
  std::vector<std::future<void>> threads;
  for (Store::Shard shard = 1; shard <= writers; ++shard) {
    threads.push_back(std::async(std::launch::async, [&, shard] {
      for (std::size_t i = 0; i < rounds; ++i) {
        trial.commit({.shard = shard, .messages = {{0, message(shard, 2 * i)}}});
        trial.store().post({0, message(shard, (2 * i) + 1)});
      }
    }));
  }
  // A message that came into view behind a later one would be taken here without having been read.
  std::vector<std::string> received;
  const auto take = [&] {
    const Entries inbox = trial.store().read_inbox(0, no_limit);
    for (std::string& bytes : contents_of(inbox)) received.push_back(std::move(bytes));
    trial.commit({.inbox_taken = inbox.empty() ? 0 : inbox.back().position});
  };
  for (std::size_t i = 0; i < 2 * rounds; ++i) take();
  for (auto& thread : threads) thread.get();
  take();

  std::ranges::stable_sort(received, {}, [](const std::string& bytes) { return bytes.substr(0, 1); });
  std::vector<std::string> sent;
  for (Store::Shard shard = 1; shard <= writers; ++shard) {
    for (std::size_t i = 0; i < 2 * rounds; ++i) sent.push_back(message(shard, i));
    expect(trial.store().read_log(shard, 0, no_limit).size() == rounds, "each shard has the entries of its writer");
  }
  expect_items("the messages by sender", received, sent);
}

}  // namespace loomwork::detail::conformance
