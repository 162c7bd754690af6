#include <future>
#include <loomwork/store/memory_store.hpp>
#include <loomwork/testing/faulty_store.hpp>

#include "support/catch.hpp"

namespace test {
namespace {

using namespace loomwork;

/// The acquire is call 1.
struct Faults {
  std::shared_ptr<Store> inner = memory_store();
  FaultyStore store{inner};
  Store::Epoch epoch = store.acquire(0, "engine").epoch;

  [[nodiscard]] std::size_t landed() const { return inner->read_log(0, 0, 100).size(); }
  void commit() { store.commit({.epoch = epoch, .entry = {landed() + 1, "entry"}}); }
  std::future<void> commit_aside() {
    return std::async(std::launch::async, [this] { commit(); });
  }
};

TEST_CASE_METHOD(Faults, "a_refused_call_does_nothing_and_a_lost_reply_does_it_all") {
  int observed = 0;
  store.on_commit([&](const Store::Commit&) { ++observed; });
  store.fail_call(2, StoreFault::refuse);
  store.fail_call(3, StoreFault::lose_reply);
  CHECK_THROWS_WITH(commit(), "memory store: call 2 was made to fail");
  CHECK(landed() == 0);
  CHECK_THROWS_AS(commit(), StoreError);
  CHECK(landed() == 1);
  commit();
  CHECK(observed == 2);
}

TEST_CASE_METHOD(Faults, "an_outage_lasts_until_healed") {
  store.fail_all(StoreFault::refuse, "the cable is out");
  CHECK_THROWS_WITH(commit(), has("the cable is out"));
  CHECK_THROWS_AS(store.get(0, "key"), StoreError);
  CHECK(store.name() == inner->name());
  store.heal();
  commit();
}

TEST_CASE_METHOD(Faults, "a_cut_is_for_good_and_frees_even_a_lease_whose_reply_was_lost") {
  store.fail_call(2, StoreFault::lose_reply);
  CHECK_THROWS_AS(store.acquire(1, "engine"), StoreError);
  CHECK_FALSE(store.is_cut());
  store.cut();
  store.heal();
  CHECK(store.is_cut());
  CHECK_THROWS_WITH(commit(), has("cut off"));
  CHECK(inner->acquire(0, "next").epoch == 2);
  CHECK(inner->acquire(1, "next").epoch == 2);
}

TEST_CASE_METHOD(Faults, "a_planned_cut_comes_before_or_after_its_call") {
  const StoreFault fault = GENERATE(StoreFault::refuse, StoreFault::lose_reply);
  store.cut_at(3, fault);
  commit();
  CHECK_THROWS_AS(commit(), StoreError);
  CHECK(store.is_cut());
  CHECK(inner->acquire(0, "next").last == (fault == StoreFault::refuse ? 1 : 2));
}

TEST_CASE_METHOD(Faults, "a_cut_waits_for_a_call_under_way") {
  std::promise<void> entered;
  bool finished = false;
  store.on_commit([&](const Store::Commit&) {
    entered.set_value();
    while (!store.is_cut()) std::this_thread::yield();
    finished = true;
  });
  auto committing = commit_aside();
  entered.get_future().wait();
  store.cut();
  CHECK(finished);
  committing.get();
}

TEST_CASE_METHOD(Faults, "an_observer_may_cut") {
  store.on_commit([&](const Store::Commit&) { store.cut(); });
  commit();
  CHECK(inner->acquire(0, "next").last == 1);
}

TEST_CASE_METHOD(Faults, "a_held_commit_waits_while_reads_go_on") {
  store.hold_commits();
  auto committing = commit_aside();
  store.await_held_commit();
  CHECK(store.read_log(0, 0, 1).empty());
  SECTION("and lands when resumed") {
    store.resume_commits();
    committing.get();
    CHECK(landed() == 1);
  }
  SECTION("and meets a fault that was set meanwhile") {
    store.fail_all(StoreFault::refuse);
    store.resume_commits();
    CHECK_THROWS_AS(committing.get(), StoreError);
  }
  SECTION("and never lands after a cut") {
    store.cut();
    CHECK_THROWS_AS(committing.get(), StoreError);
    CHECK(landed() == 0);
  }
}

TEST_CASE_METHOD(Faults, "calls_and_bytes_are_counted") {
  store.commit({.epoch = epoch, .entry = {1, "12"}, .changes = {{"key", "1234"}}, .messages = {{0, "1"}}});
  store.post({0, "12345"});
  CHECK(store.get(0, "key") == "1234");
  CHECK(store.read_inbox(0, 9).size() == 2);
  const auto [calls, commits, bytes_read, bytes_written] = store.counts();
  CHECK(calls == 5);
  CHECK(commits == 1);
  CHECK(bytes_read == 13);
  CHECK(bytes_written == 15);
}

}  // namespace
}  // namespace test
