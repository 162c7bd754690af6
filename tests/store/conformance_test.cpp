#include <loomwork/sqlite.hpp>
#include <loomwork/store/memory_store.hpp>
#include <loomwork/testing/faulty_store.hpp>
#include <loomwork/testing/store_conformance.hpp>

#include "store/temp_dir.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using namespace loomwork;
using namespace std::chrono_literals;
using Catch::Matchers::Equals;

std::string report(const StoreFactory& factory, const ConformanceOptions& options = {}) {
  std::string text;
  for (const auto& [check, message] : check_store(factory, options))
    text += detail::concat({check, ": ", message, "\n"});
  return text;
}

template <class Wrapper, class... Arguments>
StoreFactory wrapped(Arguments... arguments) {
  return [=] { return [store = std::make_shared<Wrapper>(arguments...)] { return store; }; };
}

/// With no fault set, FaultyStore passes every call on.
struct Plain : FaultyStore {
  Plain() : FaultyStore(memory_store()) {}
};

struct AltersCommits : Plain {
  using Alter = void (*)(Commit&);
  Alter alter;

  explicit AltersCommits(Alter how) : alter(how) {}
  void commit(const Commit& commit) override {
    Commit altered = commit;
    alter(altered);
    Plain::commit(altered);
  }
};

struct SortsSigned : Plain {
  std::vector<Row> scan(Shard shard, const Range& range, std::size_t limit) override {
    std::vector<Row> rows = Plain::scan(shard, range, limit);
    std::ranges::stable_sort(rows, {}, [](const Row& row) { return static_cast<signed char>(row.key[0]); });
    return rows;
  }
};

struct ScansOnePage : Plain {
  std::vector<Row> scan(Shard shard, const Range& range, std::size_t limit) override {
    return Plain::scan(shard, range, std::min<std::size_t>(limit, 1000));
  }
};

/// Reads a long range in two steps, and waits for a commit between them.
struct TearsScans : Plain {
  std::vector<Row> scan(Shard shard, const Range& range, std::size_t limit) override {
    std::vector<Row> rows = Plain::scan(shard, range, limit);
    const std::uint64_t commits = counts().commits;
    for (int i = 0; i < 100'000 && counts().commits == commits; ++i) std::this_thread::yield();
    rows.back() = Plain::scan(shard, range, limit).back();
    return rows;
  }
};

struct IgnoresEpochs : Plain {
  Epoch newest = 0;

  Lease acquire(Shard shard, std::string_view owner) override {
    const Lease lease = Plain::acquire(shard, owner);
    newest = lease.epoch;
    return lease;
  }
  void commit(const Commit& commit) override {
    Commit altered = commit;
    altered.epoch = newest;
    Plain::commit(altered);
  }
};

struct IgnoresOwners : Plain {
  Lease acquire(Shard shard, std::string_view /*owner*/) override { return Plain::acquire(shard, "anyone"); }
};

/// Leases that expire by the test's clock.
struct Expiring : Plain {
  static constexpr Duration lasts = 10s;
  const Duration* now;
  bool renews;
  std::mutex mutex;
  std::map<Shard, std::pair<Epoch, Duration>> ends;

  Expiring(const Duration* clock, bool renewing) : now(clock), renews(renewing) {}
  Lease acquire(Shard shard, std::string_view owner) override {
    const std::lock_guard lock{mutex};
    if (const auto [epoch, end] = ends[shard]; end <= *now) Plain::release(shard, epoch);
    Lease lease = Plain::acquire(shard, owner);
    ends[shard] = {lease.epoch, *now + lasts};
    lease.lasts = lasts;
    return lease;
  }
  void renew(Shard shard, Epoch epoch) override {
    const std::lock_guard lock{mutex};
    Plain::renew(shard, epoch);
    if (renews) ends[shard].second = *now + lasts;
  }
};

TEST_CASE("the_memory_store_conforms") {
  CHECK_THAT(report([] { return [store = memory_store()] { return store; }; }), Equals(""));
}

TEST_CASE("the_sqlite_store_conforms") {
  CHECK_THAT(report([] { return [dir = std::make_shared<TempDir>()] { return sqlite_store(*dir / "store.db"); }; }),
             Equals(""));
}

TEST_CASE("the_faulty_store_conforms_until_told_otherwise") { CHECK_THAT(report(wrapped<Plain>()), Equals("")); }

TEST_CASE("the_suite_checks_leases_that_expire") {
  Duration now{};
  ConformanceOptions options{.wait = [&](Duration time) { now += time; }};
  CHECK_THAT(report(wrapped<Expiring>(&now, true), options), Equals(""));
  CHECK(now > Expiring::lasts);
  options.only = "a_lease_lasts_as_it_says";
  CHECK_THAT(report(wrapped<Expiring>(&now, false), options), has("while the lease is being renewed"));
}

TEST_CASE("the_suite_finds_what_is_wrong_with_a_broken_store") {
  using Commit = Store::Commit;
  const auto altering = [](AltersCommits::Alter how) { return wrapped<AltersCommits>(how); };
  const auto drop_empty_values = [](Commit& commit) {
    std::erase_if(commit.changes, [](const auto& change) { return change.value && change.value->empty(); });
  };
  const auto erase_the_end_too = [](Commit& commit) {
    for (auto& range : commit.erased) range.to += '\0';
  };
  const auto send_home = [](Commit& commit) {
    for (auto& message : commit.messages) message.to = 0;
  };
  const std::vector<std::pair<std::string, StoreFactory>> broken{
      {"keys_sort_as_unsigned_bytes", wrapped<SortsSigned>()},
      {"reads_fill_their_limit", wrapped<ScansOnePage>()},
      {"readers_see_whole_commits", wrapped<TearsScans>()},
      {"only_the_lease_holder_commits", wrapped<IgnoresEpochs>()},
      {"another_owner_is_refused", wrapped<IgnoresOwners>()},
      {"values_are_any_bytes", altering(drop_empty_values)},
      {"ranges_exclude_their_end", altering(erase_the_end_too)},
      {"agrees_with_a_model", altering(erase_the_end_too)},
      {"shards_are_independent", altering(send_home)},
      {"a_commit_applies_in_order", altering([](Commit& commit) { std::ranges::reverse(commit.changes); })},
      {"trimming_drops_earlier_entries", altering([](Commit& commit) { commit.trim_below = 0; })},
      {"inboxes_never_reuse_a_position", altering([](Commit& commit) { commit.inbox_taken *= 2; })},
      {"everything_survives_a_reopen", [] { return memory_store; }},
  };
  for (const auto& [check, factory] : broken) {
    CAPTURE(check);
    CHECK_THAT(report(factory, {.only = check}), has(check + ": ") && has("expected"));
  }
}

TEST_CASE("asking_for_an_unknown_check_is_a_failure") {
  CHECK(report(wrapped<Plain>(), {.only = "misspelt"}) == "misspelt: there is no such check\n");
}

}  // namespace
}  // namespace test
