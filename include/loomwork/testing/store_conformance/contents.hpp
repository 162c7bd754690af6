// Checks of what a store holds: its logs, maps and inboxes.
#pragma once

#include <loomwork/testing/store_conformance/trial.hpp>

namespace loomwork::detail::conformance {

inline void a_new_store_is_empty(Trial& trial) {
  expect(!trial.store().name().empty(), "the store has a name");
  for (const Store::Shard shard : {Store::Shard{0}, last_shard}) {
    trial.expect_log("a new log", {}, shard);
    trial.expect_map("a new map", {}, shard);
    trial.expect_inbox("a new inbox", {}, shard);
    expect(!trial.store().get(shard, "key"), "get finds nothing in a new map");
    expect(trial.acquire(shard).last == 0, "`last` is 0 for a new log");
  }
}

inline void keys_sort_as_unsigned_bytes(Trial& trial) {
  using namespace std::string_literals;
  Rows rows;
  for (const std::string& key : {"\0"s, "\0\0"s, "\0\xFF"s, "\x01"s, "10"s, "9"s, "A"s, "a"s, "a\0"s, "a\0b"s, "a "s,
                                 "a\xFF"s, "b"s, "\x7F"s, "\x80"s, "\xFF"s, "\xFF\0"s, "\xFF\xFF"s}) {
    rows.push_back({key, std::to_string(rows.size())});
  }
  trial.put({rows.rbegin(), rows.rend()});
  trial.expect_map("the keys in order", rows);
  for (auto row = rows.begin(); row != rows.end(); ++row) {
    expect(trial.store().get(0, row->key) == row->value, "get finds " + show(row->key));
    expect_items("a scan from " + show(row->key), trial.store().scan(0, {row->key, all_keys().to}, no_limit),
                 {row, rows.end()});
    expect_items("a scan to " + show(row->key), trial.store().scan(0, {"", row->key}, no_limit), {rows.begin(), row});
  }
  expect(!trial.store().get(0, "1"), "get does not find a key by its start");
}

inline void values_are_any_bytes(Trial& trial) {
  const std::vector<std::string> values{"", std::string(1, '\0'), "007", "1e3", "\xFF\xFE", "'\"\\", pattern(2000)};
  Rows rows;
  Entries log;
  for (const std::string& value : values) {
    rows.push_back({std::to_string(rows.size()), value});
    log.push_back({log.size() + 1, value});
    trial.commit({.entry = log.back(), .changes = {{rows.back().key, value}}, .messages = {{1, value}}});
    trial.store().post({2, value});
  }
  trial.expect_map("the values", rows);
  trial.expect_log("the entries", log);
  trial.expect_inbox("the messages of commits", values, 1);
  trial.expect_inbox("the posted messages", values, 2);
}

/// A store may keep values of different sizes in different places.
inline void values_change_size(Trial& trial) {
  std::uint64_t seed = 0;
  for (const std::size_t size : {5U, 70'000U, 0U, 5000U, 5000U, 90'000U, 2000U, 500U, 1000U, 1U}) {
    const Rows rows{{"a", pattern(size, ++seed)}, {"b", pattern(90'000 - size, ++seed)}};
    trial.put(rows);
    trial.expect_map("the values after overwriting", rows);
  }
  trial.put({{"c", pattern(9000)}, {"d", pattern(8000)}});
  trial.commit({.erased = {{"a", "c"}}, .changes = {{"d", std::nullopt}, {"e", pattern(7000)}}});
  trial.expect_map("the values after erasing", {{"c", pattern(9000)}, {"e", pattern(7000)}});
}

inline void long_keys_and_large_values_fit(Trial& trial) {
  const std::string large = pattern(trial.options().large_value);
  const std::string stem(Store::longest_key - 1, '\xFF');
  const Rows rows{{stem, ""}, {stem + '\0', large}, {stem + '\xFF', pattern(100)}};
  trial.put(rows);
  trial.commit({.entry = {.bytes = large}, .messages = {{0, large}}});
  trial.expect_map("the longest keys", rows);
  for (const auto& [key, value] : rows) expect(trial.store().get(0, key) == value, "get finds a long key");
  trial.expect_log("a large entry", {{1, ""}, {2, large}});
  trial.expect_inbox("a large message", {large});
}

inline void ranges_exclude_their_end(Trial& trial) {
  const Rows rows{{"a", "1"}, {"b", "2"}, {"bb", "3"}, {"c", "4"}, {"d", "5"}};
  const std::vector<Store::Range> empty{{"b", "b"}, {"d", "a"}, {"b", ""}, {"", ""}, {"x", "z"}};
  trial.put(rows);
  expect_items("a scan from b to c", trial.store().scan(0, {"b", "c"}, no_limit), {rows[1], rows[2]});
  for (const auto& range : empty) expect_items("an empty range", trial.store().scan(0, range, no_limit), {});
  trial.commit({.erased = empty});
  trial.expect_map("the map after erasing empty ranges", rows);
  trial.commit({.erased = {{"b", "c"}}});
  trial.expect_map("the map after erasing from b to c", {rows[0], rows[3], rows[4]});
  trial.commit({.erased = {{"", "b"}, {"a", "d"}}});
  trial.expect_map("the map after erasing ranges that overlap", {rows[4]});
}

inline void reads_fill_their_limit(Trial& trial) {
  const auto first = []<class Item>(const std::vector<Item>& items, std::size_t limit) {
    return std::vector<Item>(items.begin(), items.begin() + static_cast<std::ptrdiff_t>(std::min(limit, items.size())));
  };
  Rows rows;
  std::vector<std::string> inbox;
  Commit filling;
  for (int i = 1000; i < 2100; ++i) {
    rows.push_back({std::to_string(i), "value"});
    inbox.push_back(rows.back().key);
    filling.changes.push_back({rows.back().key, rows.back().value});
    filling.messages.push_back({0, inbox.back()});
  }
  trial.commit(filling);
  Entries log{{1, ""}};
  while (log.size() < 5) {
    log.push_back({log.size() + 1, "entry"});
    trial.commit({.entry = log.back()});
  }
  Store& store = trial.store();
  for (const std::size_t limit : std::vector<std::size_t>{0, 1, 4, 256, 1099, 1100, 1101, no_limit}) {
    const std::string with = " with limit " + std::to_string(limit);
    expect_items("scan" + with, store.scan(0, all_keys(), limit), first(rows, limit));
    expect_items("read_inbox" + with, contents_of(store.read_inbox(0, limit)), first(inbox, limit));
    expect_items("read_log" + with, store.read_log(0, 1, limit), first(log, limit));
  }
  expect_items("read_log from 3", store.read_log(0, 3, 2), {log[2], log[3]});
  expect_items("read_log past the end", store.read_log(0, 6, no_limit), {});
}

inline void a_commit_applies_in_order(Trial& trial) {
  trial.put({{"a", "old"}, {"b", "old"}});
  trial.commit({.erased = {{"a", "z"}},
                .changes = {{"e", "first"},
                            {"b", "new"},
                            {"c", "put"},
                            {"d", std::nullopt},
                            {"c", std::nullopt},
                            {"d", "put"},
                            {"absent", std::nullopt},
                            {"e", pattern(5000)},
                            {"e", "last"}}});
  trial.expect_map("ranges, then changes in order", {{"b", "new"}, {"d", "put"}, {"e", "last"}});
  trial.store().post({0, "old"});
  const Entries inbox = trial.store().read_inbox(0, 1);
  expect(inbox.size() == 1, "a posted message arrives");
  trial.commit({.inbox_taken = inbox[0].position + 1000, .messages = {{0, "one"}, {0, "two"}}});
  trial.expect_inbox("taking, then sending", {"one", "two"});
}

inline void trimming_drops_earlier_entries(Trial& trial) {
  trial.commit({.entry = {.bytes = "one"}, .trim_below = 1});
  trial.commit({.entry = {.bytes = "two"}});
  trial.expect_log("a log trimmed below 1", {{1, "one"}, {2, "two"}});
  trial.commit({.entry = {.bytes = "three"}, .trim_below = 2});
  trial.commit({.entry = {.bytes = "four"}, .trim_below = 1});
  trial.expect_log("a log trimmed below 2", {{2, "two"}, {3, "three"}, {4, "four"}});
  expect_items("read_log from a dropped entry", trial.store().read_log(0, 1, 1), {{2, "two"}});
  trial.commit({.entry = {.bytes = "five"}, .trim_below = 5});
  trial.expect_log("a log trimmed to its newest entry", {{5, "five"}});
  expect(trial.acquire().last == 5, "trimming leaves `last` alone");
}

inline void inboxes_never_reuse_a_position(Trial& trial) {
  Store::Position newest = 0;
  for (int round = 0; round < 3; ++round) {
    trial.store().post({0, "posted"});  // With no lease in the first round and the last.
    trial.commit({.shard = 1, .messages = {{0, "sent"}, {0, "sent"}}});
    trial.expect_inbox("the inbox", {"posted", "sent", "sent"});
    const Entries inbox = trial.store().read_inbox(0, no_limit);
    expect(inbox[0].position > newest, "positions go on growing after an inbox was emptied");
    newest = inbox[2].position;
    trial.commit({.inbox_taken = inbox[1].position});
    trial.commit({});
    expect_items("the inbox after taking two", trial.store().read_inbox(0, no_limit), {inbox[2]});
    trial.commit({.inbox_taken = newest});
    trial.expect_inbox("the inbox after taking all", {});
    if (round == 1) {
      trial.release_all();
      trial.reopen();
    }
  }
}

inline void shards_are_independent(Trial& trial) {
  const std::vector<Store::Shard> kept{0, 2, 255, 257, 0x8000, last_shard};
  const auto fill = [&](Store::Shard shard) {
    const std::string mark = std::to_string(shard);
    expect(trial.acquire(shard).epoch == 1, "each shard has epochs of its own");
    trial.commit({.shard = shard, .entry = {.bytes = mark}, .changes = {{"key", mark}}, .messages = {{shard, mark}}});
  };
  for (const Store::Shard shard : kept) fill(shard);
  for (const Store::Shard shard : std::vector<Store::Shard>{1, 256, 0x7FFF}) {
    fill(shard);
    trial.commit({.shard = shard,
                  .trim_below = 2,
                  .erased = {all_keys()},
                  .changes = {{"key", std::nullopt}},
                  .inbox_taken = (Store::Position{1} << 47U) - 1});
    trial.expect_map("an emptied map", {}, shard);
    trial.expect_inbox("an emptied inbox", {}, shard);
  }
  for (const Store::Shard shard : kept) {
    const std::string mark = std::to_string(shard);
    trial.expect_log("the log of shard " + mark, {{1, mark}}, shard);
    trial.expect_map("the map of shard " + mark, {{"key", mark}}, shard);
    trial.expect_inbox("the inbox of shard " + mark, {mark}, shard);
  }
  expect(trial.store().acquire(3, Trial::rival).last == 0, "another owner can have another shard");
}

inline void everything_survives_a_reopen(Trial& trial) {
  const Rows rows{{"large", pattern(50'000)}, {"small", ""}};
  trial.put(rows);
  trial.put({{"erased", "value"}});
  trial.commit({.entry = {.bytes = "kept"}, .trim_below = 3, .changes = {{"erased", std::nullopt}}});
  trial.store().post({0, "message"});
  const Entries inbox = trial.store().read_inbox(0, no_limit);
  for (const bool released : {true, false}) {
    const Store::Epoch before = trial.acquire().epoch;
    if (released) trial.release_all();
    trial.reopen();
    trial.expect_log("the log after reopening", {{3, "kept"}});
    trial.expect_map("the map after reopening", rows);
    expect_items("the inbox after reopening", trial.store().read_inbox(0, no_limit), inbox);
    const Store::Lease lease = trial.acquire();
    expect(lease.last == 3, "`last` survives a reopen");
    expect(lease.epoch > before, "epochs go on growing after a reopen");
  }
}

}  // namespace loomwork::detail::conformance
