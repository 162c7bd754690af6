// Checks an implementation of Store against its contract. It needs no test framework.
#pragma once

#include <array>
#include <exception>
#include <loomwork/testing/store_conformance/concurrency.hpp>
#include <loomwork/testing/store_conformance/contents.hpp>
#include <loomwork/testing/store_conformance/leases.hpp>
#include <loomwork/testing/store_conformance/model.hpp>

namespace loomwork {

/// Makes a new, empty place for data, and returns what opens it.
using StoreFactory = std::function<StoreOpener()>;

struct ConformanceFailure {
  std::string check;
  std::string message;
};

namespace detail::conformance {

struct Check {
  std::string_view name;
  void (*run)(Trial&);
};

inline constexpr auto checks = std::to_array<Check>({
    {"a_new_store_is_empty", a_new_store_is_empty},
    {"keys_sort_as_unsigned_bytes", keys_sort_as_unsigned_bytes},
    {"values_are_any_bytes", values_are_any_bytes},
    {"values_change_size", values_change_size},
    {"long_keys_and_large_values_fit", long_keys_and_large_values_fit},
    {"ranges_exclude_their_end", ranges_exclude_their_end},
    {"reads_fill_their_limit", reads_fill_their_limit},
    {"a_commit_applies_in_order", a_commit_applies_in_order},
    {"trimming_drops_earlier_entries", trimming_drops_earlier_entries},
    {"inboxes_never_reuse_a_position", inboxes_never_reuse_a_position},
    {"shards_are_independent", shards_are_independent},
    {"everything_survives_a_reopen", everything_survives_a_reopen},
    {"epochs_grow", epochs_grow},
    {"another_owner_is_refused", another_owner_is_refused},
    {"only_the_lease_holder_commits", only_the_lease_holder_commits},
    {"only_the_next_position_commits", only_the_next_position_commits},
    {"only_the_lease_holder_renews_or_releases", only_the_lease_holder_renews_or_releases},
    {"a_lease_lasts_as_it_says", a_lease_lasts_as_it_says},
    {"readers_see_whole_commits", readers_see_whole_commits},
    {"threads_write_side_by_side", threads_write_side_by_side},
    {"agrees_with_a_model", agrees_with_a_model},
});

}  // namespace detail::conformance

/// Runs each check on a new store, and returns the first failure of each that fails. A store that conforms gives none.
/// It cannot test what only a crash shows: that a commit is on the disk, or that a lease ends with its process.
[[nodiscard]] inline std::vector<ConformanceFailure> check_store(const StoreFactory& factory,
                                                                 const ConformanceOptions& options = {}) {
  std::vector<ConformanceFailure> failures;
  bool found = false;
  for (const auto& [name, run] : detail::conformance::checks) {
    if (!options.only.empty() && options.only != name) continue;
    found = true;
    try {
      detail::conformance::Trial trial{factory(), options};
      run(trial);
    } catch (const std::exception& error) {
      failures.push_back({std::string{name}, error.what()});
    }
  }
  if (!found) failures.push_back({options.only, "there is no such check"});
  return failures;
}

}  // namespace loomwork
