// What a host asks of an engine about many instances at once, and the answers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <loomwork/activity/instance_id.hpp>
#include <loomwork/machine/status.hpp>
#include <loomwork/support/time.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace loomwork {

/// Which instances `list` returns, in order of id. For the next page, set `after` to the last id of this one.
struct Filter {
  std::string workflow{};  ///< Empty for any.
  std::optional<Status> status{};
  std::optional<InstanceId> after{};
  std::size_t limit = 100;
  /// These two need a store, which keeps times to the microsecond.
  std::optional<TimePoint> started_from{};
  std::optional<TimePoint> started_before{};
};

/// Which ended instances `purge` deletes.
struct Purge {
  std::string workflow{};  ///< Empty for any.
  std::optional<Status> status{};
  std::optional<TimePoint> ended_before{};
};

struct Migration {
  /// Pairs of an old name and a new one: for a step that was renamed, and for any whose name repeats (`Notify#2`).
  std::vector<std::pair<std::string, std::string>> steps{};
  /// Reports what would happen, and changes nothing.
  bool dry_run = false;
};

struct MigrationReport {
  struct Refusal {
    InstanceId instance;
    std::string reason;
  };
  std::vector<InstanceId> moved{};
  std::vector<Refusal> refused{};  ///< Each stays on its version, unchanged.
};

struct Stats {
  std::size_t threads = 0;            ///< All that the engine owns.
  std::size_t active = 0;             ///< What `max_active` limits.
  std::uint64_t callback_errors = 0;  ///< See Observer::on_callback_error.
  // With a store:
  std::size_t in_memory = 0;  ///< Instances.
  std::uint64_t commits = 0;
  std::string store_error{};  ///< Why the store takes no commit just now; empty while it does.
};

}  // namespace loomwork
