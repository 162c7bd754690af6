// What each check of a store works with: the store, the leases that it holds, and ways to say what it expected.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <loomwork/store/store.hpp>
#include <loomwork/support/text.hpp>
#include <map>
#include <memory>
#include <thread>
#include <utility>

namespace loomwork {

/// Opens the same data each time. The suite drops one store before it opens the next.
using StoreOpener = std::function<std::shared_ptr<Store>()>;

struct ConformanceOptions {
  std::string only{};  ///< The name of one check; empty for all.
  std::uint64_t seed = 1;
  std::size_t random_steps = 400;
  std::size_t large_value = std::size_t{3} << 20U;  ///< Up to Store::longest_value.
  /// Lets time pass for the store. Called only if its leases expire, for under three times their length in all.
  std::function<void(Duration)> wait = [](Duration time) { std::this_thread::sleep_for(time); };
};

namespace detail::conformance {

using Commit = Store::Commit;
using Entries = std::vector<Store::Entry>;
using Rows = std::vector<Store::Row>;

inline constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();
inline constexpr Store::Shard last_shard = std::numeric_limits<Store::Shard>::max();

inline Store::Range all_keys() { return {"", std::string(Store::longest_key + 1, '\xFF')}; }

/// Bytes of every value, in which a piece that is lost or moved shows.
inline std::string pattern(std::size_t size, std::uint64_t seed = 0) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    byte = static_cast<char>(seed >> 56U);
  }
  return bytes;
}

inline std::string show(std::string_view bytes) {
  constexpr std::size_t most = 24;
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::string text;
  for (const char letter : bytes.substr(0, most)) {
    const auto byte = static_cast<unsigned char>(letter);
    text += byte >= ' ' && byte <= '~' ? std::string{letter}
                                       : std::string{'\\', 'x', digits[byte >> 4U], digits[byte & 0xFU]};
  }
  return in_quotes(text) + (bytes.size() > most ? concat({"... (", std::to_string(bytes.size()), " bytes)"}) : "");
}
inline std::string show(const Store::Row& row) { return concat({show(row.key), " = ", show(row.value)}); }
inline std::string show(const Store::Entry& entry) {
  return concat({show(entry.bytes), " at ", std::to_string(entry.position)});
}

inline bool same(const std::string& a, const std::string& b) { return a == b; }
inline bool same(const Store::Row& a, const Store::Row& b) { return a.key == b.key && a.value == b.value; }
inline bool same(const Store::Entry& a, const Store::Entry& b) {
  return a.position == b.position && a.bytes == b.bytes;
}

/// Ends a check.
class Violation : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void expect(bool holds, std::string_view what) {
  if (!holds) throw Violation{concat({"expected that ", what})};
}

template <class Item>
void expect_items(std::string_view what, const std::vector<Item>& found, const std::vector<Item>& wanted) {
  const auto [got, want] =
      std::ranges::mismatch(found, wanted, [](const Item& a, const Item& b) { return same(a, b); });
  if (got == found.end() && want == wanted.end()) return;
  throw Violation{
      concat({what, ": item ", std::to_string(got - found.begin()), " is ", got == found.end() ? "missing" : show(*got),
              ", expected ", want == wanted.end() ? "nothing" : show(*want)})};
}

template <class Error, class Action>
void expect_error(std::string_view what, const Action& action) {
  try {
    static_cast<void>(action());
  } catch (const Error&) {
    return;
  } catch (const StoreError& other) {
    throw Violation{concat({"expected that ", what, ", but it threw another error: ", other.what()})};
  }
  expect(false, what);
}

/// The bytes of an inbox's messages, once their positions are seen to be in order.
inline std::vector<std::string> contents_of(const Entries& inbox) {
  std::vector<std::string> contents;
  Store::Position before = 0;
  for (const auto& [position, bytes] : inbox) {
    expect(position > before && position >> 47U == 0, "positions in an inbox grow, from 1 and below 2^47");
    before = position;
    contents.push_back(bytes);
  }
  return contents;
}

/// Threads: `commit` may run side by side for different shards that are already acquired.
class Trial {
 public:
  static constexpr std::string_view owner = "first owner";
  static constexpr std::string_view rival = "second owner";

  Trial(StoreOpener open, ConformanceOptions options)
      : options_(std::move(options)), open_(std::move(open)), store_(open_()) {}

  [[nodiscard]] Store& store() const { return *store_; }
  [[nodiscard]] const ConformanceOptions& options() const { return options_; }

  Store::Lease acquire(Store::Shard shard = 0) { return leases_[shard] = store_->acquire(shard, owner); }

  void release_all() {
    for (const auto& [shard, lease] : std::exchange(leases_, {})) store_->release(shard, lease.epoch);
  }

  /// Whatever is not released first is abandoned.
  void reopen() {
    leases_.clear();
    store_.reset();
    store_ = open_();
  }

  /// Fills in the epoch and the position, acquiring or renewing if need be, and commits.
  void commit(Commit commit) {
    if (!leases_.contains(commit.shard)) acquire(commit.shard);
    Store::Lease& lease = leases_.at(commit.shard);
    if (lease.lasts) store_->renew(commit.shard, lease.epoch);
    commit.epoch = lease.epoch;
    commit.entry.position = lease.last + 1;
    store_->commit(commit);
    ++lease.last;
  }

  void put(const Rows& rows, Store::Shard shard = 0) {
    Commit change{.shard = shard};
    for (const auto& [key, value] : rows) change.changes.push_back({key, value});
    commit(std::move(change));
  }

  void expect_map(std::string_view what, const Rows& wanted, Store::Shard shard = 0) const {
    expect_items(what, store_->scan(shard, all_keys(), no_limit), wanted);
  }
  void expect_log(std::string_view what, const Entries& wanted, Store::Shard shard = 0) const {
    expect_items(what, store_->read_log(shard, 0, no_limit), wanted);
  }
  void expect_inbox(std::string_view what, const std::vector<std::string>& wanted, Store::Shard shard = 0) const {
    expect_items(what, contents_of(store_->read_inbox(shard, no_limit)), wanted);
  }

 private:
  ConformanceOptions options_;
  StoreOpener open_;
  std::shared_ptr<Store> store_;
  std::map<Store::Shard, Store::Lease> leases_;
};

}  // namespace detail::conformance
}  // namespace loomwork
