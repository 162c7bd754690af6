// One engine's hold on a shard: the lease, and commits that are tried until it is known that they landed.
#pragma once

#include <loomwork/journal/layout.hpp>
#include <loomwork/support/text.hpp>

namespace loomwork::detail::journal {

/// Threads: use from one at a time.
class Tenure : Pinned {
 public:
  /// Throws StoreBusy if another engine has the shard.
  Tenure(Store& store, std::string owner) : store_(store), owner_(std::move(owner)) {
    try {
      lease_ = store_.acquire(home_shard, owner_);
    } catch (const StoreBusy&) {
      throw;
    } catch (const StoreError&) {
      is_in_doubt_ = true;  // It may have landed, and then nobody else could release it.
      release();
      throw;
    }
  }
  ~Tenure() { release(); }

  [[nodiscard]] const Store::Lease& lease() const noexcept { return lease_; }

  /// After a throw it must be given the same commit again. StoreFenced means that another engine has written, and is
  /// final.
  void commit(Store::Commit& commit) {
    if (is_in_doubt_ && has_landed(commit)) {
      is_in_doubt_ = false;
      return;
    }
    is_in_doubt_ = true;
    commit.epoch = lease_.epoch;
    try {
      store_.commit(commit);
    } catch (const StoreFenced& refusal) {
      throw StoreError{refusal.what()};  // The lease may only have lapsed: the next try finds out.
    }
    is_in_doubt_ = false;
  }

  /// A lease that is lost shows in the next commit.
  void renew() noexcept {
    try {
      store_.renew(home_shard, lease_.epoch);
    } catch (...) {
      is_in_doubt_ = true;
    }
  }

  /// If it fails, the lease runs out, or ends with the process.
  void release() noexcept {
    if (std::exchange(is_released_, true)) return;
    try {
      // After a lost reply the store may know this owner by a later epoch.
      store_.release(home_shard, is_in_doubt_ ? store_.acquire(home_shard, owner_).epoch : lease_.epoch);
    } catch (...) {
      is_in_doubt_ = true;
    }
  }

 private:
  /// Acquiring fences off the earlier try, so the answer holds.
  bool has_landed(const Store::Commit& commit) {
    lease_ = store_.acquire(home_shard, owner_);
    const Position position = commit.entry.position;
    if (lease_.last == position - 1) return false;
    const std::vector<Store::Entry> newest = store_.read_log(home_shard, position, 1);
    if (lease_.last == position && !newest.empty() && newest.front().bytes == commit.entry.bytes) return true;
    throw StoreFenced{concat({"another engine has written to ", store_.name(), ", so this one writes no more"})};
  }

  Store& store_;
  std::string owner_;
  Store::Lease lease_;
  bool is_in_doubt_ = false;
  bool is_released_ = false;
};

}  // namespace loomwork::detail::journal
