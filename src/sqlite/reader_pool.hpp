// Lends read-only connections, so that reads run beside a commit and beside each other.
#pragma once

#include <condition_variable>
#include <mutex>

#include "reader.hpp"

namespace loomwork::detail::sqlite {

/// Threads: borrow from any; the other calls do not overlap each other.
class ReaderPool : Pinned {
  struct GiveBack {
    ReaderPool* pool;
    void operator()(Reader* reader) const { pool->take_back(std::unique_ptr<Reader>{reader}); }
  };

 public:
  using Loan = std::unique_ptr<Reader, GiveBack>;

  explicit ReaderPool(std::string path) : path_(std::move(path)) { idle_.reserve(most_readers); }

  /// Null if the pool is closed.
  [[nodiscard]] Loan borrow() {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [&] { return state_ == State::closed || (state_ == State::open && lent_ < most_readers); });
    if (state_ == State::closed) return Loan{nullptr, {this}};
    if (idle_.empty()) idle_.push_back(std::make_unique<Reader>(path_));
    Loan loan{idle_.back().release(), {this}};
    idle_.pop_back();
    ++lent_;
    return loan;
  }

  void open() {
    const std::lock_guard lock{mutex_};
    state_ = State::open;
    changed_.notify_all();
  }

  /// Waits for the reads under way, and holds up others until `open`.
  void pause() {
    std::unique_lock lock{mutex_};
    state_ = State::paused;
    changed_.wait(lock, [&] { return lent_ == 0; });
  }

  /// Waits for the reads under way, and closes the connections.
  void close() {
    pause();
    const std::lock_guard lock{mutex_};
    idle_.clear();
    state_ = State::closed;
    changed_.notify_all();
  }

 private:
  enum class State : std::uint8_t { closed, open, paused };

  /// Each costs a cache and two descriptors. Further reads wait.
  static constexpr std::size_t most_readers = 4;

  void take_back(std::unique_ptr<Reader> reader) {
    const std::lock_guard lock{mutex_};
    idle_.push_back(std::move(reader));
    --lent_;
    changed_.notify_all();
  }

  std::string path_;
  std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  State state_ = State::closed;
  std::vector<std::unique_ptr<Reader>> idle_;
  std::size_t lent_ = 0;
};

}  // namespace loomwork::detail::sqlite
