// Compares a store with the plainest model of one, over random commits that a seed repeats.
#pragma once

#include <array>
#include <loomwork/testing/store_conformance/trial.hpp>
#include <random>

namespace loomwork::detail::conformance {

class Comparison {
 public:
  explicit Comparison(Trial& trial) : trial_(&trial), random_(trial.options().seed) {}

  void step() {
    const Store::Shard shard = any_shard();
    const std::size_t choice = below(100);
    if (choice < 60) {
      commit(shard);
    } else if (choice < 70) {
      const Store::Message message{shard, any_value()};
      trial_->store().post(message);
      shards_.at(shard).inbox.push_back(message.bytes);
    } else if (choice < 74) {
      const Store::Lease lease = trial_->acquire(shard);
      Model& model = shards_.at(shard);
      expect(lease.last == model.last && lease.epoch > model.epoch, "acquire gives `last` and a new epoch");
      model.epoch = lease.epoch;
    } else if (choice < 77) {
      trial_->release_all();
      if (choice < 76) trial_->reopen();
    }
    const Store::Range range = any_range();
    const Store::Position from = below(shards_.at(shard).last + 3);
    compare(shard, range, from, below(2) == 0 ? below(4) : no_limit);
  }

  void compare_all() {
    for (Store::Shard shard = 0; shard < shard_count; ++shard) compare(shard, all_keys(), 0, no_limit);
  }

 private:
  static constexpr Store::Shard shard_count = 3;

  struct Model {
    Store::Epoch epoch = 0;
    Store::Position last = 0;
    Entries log;
    std::map<std::string, std::string> map;
    std::vector<std::string> inbox;
  };

  static bool within(const Store::Range& range, const std::string& key) { return range.from <= key && key < range.to; }

  /// Not a standard distribution, since those differ between libraries.
  std::size_t below(std::size_t bound) { return random_() % bound; }
  Store::Shard any_shard() { return static_cast<Store::Shard>(below(shard_count)); }
  Store::Range any_range() { return {any_key(), any_key()}; }

  std::string any_key() {
    constexpr std::array letters{'\0', 'a', '\x80', '\xFF'};
    std::string key(1 + below(3), '\0');
    for (char& letter : key) letter = letters.at(below(letters.size()));
    return key;
  }

  std::string any_value() {
    constexpr std::array<std::size_t, 6> bounds{1, 10, 100, 600, 2000, 20'000};
    const std::size_t size = below(bounds.at(below(bounds.size())));
    return pattern(size, random_());
  }

  void commit(Store::Shard shard) {
    Model& model = shards_.at(shard);
    Commit commit{.shard = shard, .entry = {++model.last, any_value()}};
    model.log.push_back(commit.entry);
    if (below(4) == 0) commit.trim_below = below(model.last + 1);
    std::erase_if(model.log, [&](const auto& entry) { return entry.position < commit.trim_below; });
    while (below(6) == 0) {
      commit.erased.push_back(any_range());
      std::erase_if(model.map, [&](const auto& row) { return within(commit.erased.back(), row.first); });
    }
    for (std::size_t left = below(below(5) == 0 ? 150 : 15); left > 0; --left) {
      Store::Change change{any_key()};
      model.map.erase(change.key);
      if (below(3) != 0) change.value = model.map[change.key] = any_value();
      commit.changes.push_back(std::move(change));
    }
    if (const Entries taken = trial_->store().read_inbox(shard, below(3)); !taken.empty()) {
      expect(taken.size() <= model.inbox.size(), "the inbox has only what was sent");
      commit.inbox_taken = taken.back().position;
      model.inbox.erase(model.inbox.begin(), model.inbox.begin() + std::ssize(taken));
    }
    while (below(2) == 0) {
      commit.messages.push_back({any_shard(), any_value()});
      shards_.at(commit.messages.back().to).inbox.push_back(commit.messages.back().bytes);
    }
    trial_->commit(std::move(commit));
  }

  void compare(Store::Shard shard, const Store::Range& range, Store::Position from, std::size_t limit) {
    const Model& model = shards_.at(shard);
    Rows rows;
    for (const auto& [key, value] : model.map) {
      if (within(range, key) && rows.size() < limit) rows.push_back({key, value});
    }
    Entries log;
    for (const Store::Entry& entry : model.log) {
      if (entry.position >= from && log.size() < limit) log.push_back(entry);
    }
    std::vector<std::string> inbox = model.inbox;
    inbox.resize(std::min(limit, inbox.size()));
    expect_items("scan", trial_->store().scan(shard, range, limit), rows);
    expect_items("read_log", trial_->store().read_log(shard, from, limit), log);
    expect_items("read_inbox", contents_of(trial_->store().read_inbox(shard, limit)), inbox);
  }

  Trial* trial_;
  std::mt19937_64 random_;
  std::array<Model, shard_count> shards_;
};

inline void agrees_with_a_model(Trial& trial) {
  Comparison comparison{trial};
  std::size_t step = 0;
  try {
    for (; step < trial.options().random_steps; ++step) comparison.step();
    comparison.compare_all();
  } catch (const std::exception& error) {
    throw Violation{
        concat({"seed ", std::to_string(trial.options().seed), ", step ", std::to_string(step), ": ", error.what()})};
  }
}

}  // namespace loomwork::detail::conformance
