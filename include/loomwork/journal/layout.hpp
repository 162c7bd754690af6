// Where everything lies in a store's map, and what an id is made of. docs/storage.md describes the whole format.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstring>
#include <loomwork/activity/instance_id.hpp>
#include <loomwork/codec/msgpack.hpp>
#include <loomwork/machine/status.hpp>
#include <loomwork/store/store.hpp>
#include <string>
#include <string_view>

namespace loomwork::detail::journal {

using Position = Store::Position;
using Changes = std::vector<Store::Change>;
/// Numbers the graphs that a store has seen.
using ShapeId = std::uint32_t;

inline constexpr std::uint8_t format_version = 1;
/// An embedded engine keeps everything in one shard.
inline constexpr Store::Shard home_shard = 0;

/// A start is kept to the microsecond. Each fact is a whole number of milliseconds after it: finer digits are noise
/// that would double the cost of compressing it.
using Lapse = std::chrono::milliseconds;
using Moment = std::chrono::sys_time<std::chrono::microseconds>;
inline Moment moment_of(TimePoint time) { return std::chrono::floor<std::chrono::microseconds>(time); }

/// Flips the sign bit, so that the order of the numbers is that of the times.
inline std::uint64_t biased(TimePoint time) {
  return static_cast<std::uint64_t>(time.time_since_epoch().count()) ^ (std::uint64_t{1} << 63U);
}

// An id's origin is its start, in ticks of 17 ms, above the low bits of the epoch. Its serial is the shard, above a
// count that begins at a random number. So ids sort by time whatever the clock does, and none comes back.
inline constexpr unsigned epoch_bits = 24;
inline constexpr unsigned count_bits = 52;
inline std::uint64_t origin_at(TimePoint start, Store::Epoch epoch = 0) {
  return (biased(start) >> epoch_bits << epoch_bits) | (epoch & ((1U << epoch_bits) - 1));
}
inline bool is_in_same_tick(InstanceId id, TimePoint time) { return (id.origin ^ biased(time)) >> epoch_bits == 0; }
inline constexpr InstanceId highest_id{~std::uint64_t{0}, ~std::uint64_t{0}};

/// Which index an instance is in: that of its status, or that of what is left of purged ones.
enum class Shelf : std::uint8_t { stubs = 255 };
constexpr Shelf shelf_of(Status status) { return static_cast<Shelf>(status); }
inline constexpr std::array unfinished_statuses{Status::running, Status::waiting, Status::suspended, Status::incident};
inline constexpr std::array ended_statuses{Status::completed, Status::failed, Status::cancelled, Status::terminated};

// Two times to wake at that come before all others.
inline constexpr TimePoint wake_alone = TimePoint::min();  // It was marked when its process ended.
inline constexpr TimePoint wake_at_once = wake_alone + Duration{1};

namespace key {

inline void append(std::string& key, std::unsigned_integral auto number) {
  number = big_endian(number);
  key.append(static_cast<const char*>(static_cast<const void*>(&number)), sizeof number);
}
inline void append(std::string& key, char letter) { key += letter; }
inline void append(std::string& key, Shelf shelf) { key += static_cast<char>(shelf); }
inline void append(std::string& key, TimePoint time) { append(key, biased(time)); }
inline void append(std::string& key, InstanceId id) {
  append(key, id.origin);
  append(key, id.serial);
}
std::string of(char kind, const auto&... parts) {
  std::string key;
  key.reserve((1 + ... + sizeof parts));
  key += kind;
  (append(key, parts), ...);
  return key;
}

/// Every key that begins with `prefix`, whose first byte is a letter.
inline Store::Range under(std::string prefix) {
  std::string end = prefix.substr(0, prefix.find_last_not_of('\xff') + 1);
  ++end.back();
  return {std::move(prefix), std::move(end)};
}
inline std::string just_after(std::string key) { return key += '\0'; }

/// The eight bytes that end `from_end` bytes before the end of `bytes`.
inline std::uint64_t word_in(std::string_view bytes, std::size_t from_end = 0) {
  std::uint64_t word = 0;
  if (bytes.size() < from_end + sizeof word) throw StoreDamaged{"a key in the store is too short"};
  std::memcpy(&word, &bytes[bytes.size() - from_end - sizeof word], sizeof word);
  return big_endian(word);
}
/// Of a block, an index row or a wake row.
inline InstanceId id_in(std::string_view key) { return {word_in(key, 8), word_in(key)}; }
inline TimePoint time_in_wake(std::string_view key) {
  return TimePoint{Duration{static_cast<Duration::rep>(word_in(key, 16) ^ biased({}))}};
}

inline std::string manifest() { return "m"; }
/// There while an engine has the store, so the next one knows whether it stopped or died.
inline std::string in_use() { return "o"; }
std::string shape(const auto&... number) { return of('d', number...); }
/// A block is known by the highest id that it had when it was written.
inline std::string block(InstanceId last) { return of('i', last); }
std::string index(ShapeId shape, Shelf shelf, const auto&... block) { return of('x', shape, shelf, block...); }
std::string wake(ShapeId shape, const auto&... time_and_id) { return of('t', shape, time_and_id...); }
inline std::string annex(InstanceId id) { return of('a', id); }
inline std::string large_value(InstanceId id, std::uint64_t number) { return of('a', id, 'v', number); }
inline std::string unapplied_facts(InstanceId id, Position first) { return of('a', id, 'u', first); }
std::string history(InstanceId id, const auto&... page) { return of('a', id, 'h', page...); }
std::string recent_keys(const auto&... epoch_and_number) { return of('r', epoch_and_number...); }
std::string sorted_keys(const auto&... highest_hash) { return of('k', highest_hash...); }

}  // namespace key

/// Calls `visit` with each row in the range, while it returns true.
template <class Visit>
void for_each_row(Store& store, Store::Range range, std::size_t page, const Visit& visit) {
  while (true) {
    std::vector<Store::Row> rows = store.scan(home_shard, range, page);
    if (!rows.empty()) range.from = key::just_after(rows.back().key);
    for (Store::Row& row : rows) {
      if (!visit(row)) return;
    }
    if (rows.size() < page) return;
  }
}

}  // namespace loomwork::detail::journal
