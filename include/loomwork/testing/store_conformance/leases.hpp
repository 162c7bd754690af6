// Checks of who may write to a store.
#pragma once

#include <loomwork/testing/store_conformance/trial.hpp>

namespace loomwork::detail::conformance {

/// Tries a commit that would touch every part of shard 0.
inline void expect_fenced(Trial& trial, std::string_view what, Store::Epoch epoch, Store::Position position) {
  Store& store = trial.store();
  const Entries log = store.read_log(0, 0, no_limit);
  const Rows map = store.scan(0, all_keys(), no_limit);
  const Entries inbox = store.read_inbox(0, no_limit);
  expect_error<StoreFenced>(concat({what, " throws StoreFenced"}), [&] {
    store.commit({.epoch = epoch,
                  .entry = {position, "fenced"},
                  .trim_below = position,
                  .erased = {all_keys()},
                  .changes = {{"fenced", "fenced"}},
                  .inbox_taken = inbox.empty() ? 0 : inbox.back().position,
                  .messages = {{0, "fenced"}}});
  });
  trial.expect_log(concat({"the log after ", what}), log);
  trial.expect_map(concat({"the map after ", what}), map);
  expect_items(concat({"the inbox after ", what}), store.read_inbox(0, no_limit), inbox);
}

inline void expect_busy(Trial& trial, std::string_view when) {
  expect_error<StoreBusy>(concat({"another owner's acquire throws StoreBusy ", when}),
                          [&] { return trial.store().acquire(0, Trial::rival); });
}

inline void epochs_grow(Trial& trial) {
  expect(trial.acquire().epoch == 1, "the first epoch is 1");
  trial.commit({});
  const Store::Lease again = trial.acquire();
  expect(again.epoch > 1, "the same owner gets a new epoch");
  expect(again.last == 1, "`last` is the position of the newest entry");
  trial.release_all();
  const Store::Lease next = trial.store().acquire(0, Trial::rival);
  expect(next.epoch > again.epoch && next.last == 1, "the next owner gets a new epoch and the same log");
}

inline void another_owner_is_refused(Trial& trial) {
  trial.acquire();
  expect_busy(trial, "while the lease holds");
  trial.commit({});
  trial.store().release(1, trial.store().acquire(1, Trial::owner).epoch);
  expect_busy(trial, "after another shard was released");
  trial.commit({});
  trial.release_all();
  expect(trial.store().acquire(0, Trial::rival).last == 2, "another owner can acquire once it is released");
}

inline void only_the_lease_holder_commits(Trial& trial) {
  expect_fenced(trial, "a commit before any acquire", 0, 1);
  expect_fenced(trial, "a commit before any acquire", 1, 1);
  const Store::Epoch old = trial.acquire().epoch;
  trial.commit({.changes = {{"key", "value"}}, .messages = {{0, "message"}}});
  const Store::Epoch epoch = trial.acquire().epoch;
  expect_fenced(trial, "a commit under an older epoch", old, 2);
  expect_fenced(trial, "a commit under a future epoch", epoch + 1, 2);
  trial.commit({});
  trial.release_all();
  expect_fenced(trial, "a commit after release", epoch, 3);
  static_cast<void>(trial.store().acquire(0, Trial::rival));
  expect_fenced(trial, "a commit by the former owner", epoch, 3);
}

inline void only_the_next_position_commits(Trial& trial) {
  const Store::Epoch epoch = trial.acquire().epoch;
  expect_fenced(trial, "a first entry at 0", epoch, 0);
  expect_fenced(trial, "a first entry at 2", epoch, 2);
  trial.commit({});
  trial.commit({.trim_below = 2, .changes = {{"key", "value"}}, .messages = {{0, "message"}}});
  expect_fenced(trial, "an entry at a trimmed position", epoch, 1);
  expect_fenced(trial, "a repeated entry", epoch, 2);
  expect_fenced(trial, "an entry after a gap", epoch, 4);
  trial.commit({});
}

inline void only_the_lease_holder_renews_or_releases(Trial& trial) {
  Store& store = trial.store();
  const auto expect_no_renewal = [&](std::string_view what, Store::Epoch epoch) {
    expect_error<StoreFenced>(concat({"renewing ", what, " throws StoreFenced"}), [&] { store.renew(0, epoch); });
  };
  expect_no_renewal("before any acquire", 1);
  store.release(0, 1);
  const Store::Epoch old = trial.acquire().epoch;
  const Store::Epoch epoch = trial.acquire().epoch;
  for (const Store::Epoch wrong : {old, epoch + 1}) {
    expect_no_renewal("another epoch", wrong);
    store.release(0, wrong);
    expect_busy(trial, "after a release under another epoch");
    store.renew(0, epoch);
  }
  store.release(0, epoch);
  expect_no_renewal("after release", epoch);
  const Store::Epoch next = store.acquire(0, Trial::rival).epoch;
  store.release(0, epoch);
  store.renew(0, next);
}

inline void a_lease_lasts_as_it_says(Trial& trial) {
  const Store::Lease lease = trial.acquire();
  if (!lease.lasts) {
    for (int i = 0; i < 10; ++i) {
      trial.commit({});
      expect_busy(trial, "though the lease is never renewed");
    }
    return;
  }
  expect(*lease.lasts > Duration::zero(), "a lease lasts for some time");
  const Duration quarter = *lease.lasts / 4;
  for (int i = 0; i < 5; ++i) {
    trial.options().wait(quarter);
    expect_busy(trial, "while the lease is being renewed");
    trial.store().renew(0, lease.epoch);
  }
  trial.options().wait(*lease.lasts + quarter);
  expect(trial.store().acquire(0, Trial::rival).epoch > lease.epoch, "another owner takes over under a new epoch");
  expect_fenced(trial, "a commit under a lease that was taken over", lease.epoch, 1);
  expect_error<StoreFenced>("renewing a lease that was taken over throws StoreFenced",
                            [&] { trial.store().renew(0, lease.epoch); });
}

}  // namespace loomwork::detail::conformance
