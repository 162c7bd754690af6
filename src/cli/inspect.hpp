// What a store says of its instances, as plain values. Each call reads one view of the store and closes it before it
// returns, so that a slow reader of the output does not make a running engine's write-ahead log grow.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <loomwork/activity/errors.hpp>
#include <loomwork/runtime/queries.hpp>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace loomwork::cli {

struct Overview {
  InstanceId id;
  std::string workflow;
  int version = 0;
  Status status = Status::running;
  std::string key{};
  std::optional<InstanceId> parent{};
  std::optional<TimePoint> started{};  // Unknown if its record is damaged.
  std::optional<TimePoint> ended{};
  std::optional<Error> error{};
  std::string damage{};  // Why some of it cannot be read.
};

struct Page {
  std::vector<Overview> instances;
  bool has_more = false;
  std::string log_damage;  // Why the newest facts are missing from it.
};

struct HistoryEntry {
  FactKind kind;
  std::string step;
  int attempt;
  TimePoint time;
  std::string detail;
};

/// A place where an unfinished instance stands.
struct Pending {
  enum class Kind : std::uint8_t { running, child, wait, watch, backoff, incident };

  Kind kind;
  std::string step;
  int attempt;
  std::vector<std::string> signals{};
  std::optional<TimePoint> due{};
  std::optional<InstanceId> child{};
  std::string message{};  // Of an incident.
};

inline std::string_view name_of(Pending::Kind kind) {
  constexpr std::array names{"running", "child", "wait", "watch", "backoff", "incident"};
  return names.at(static_cast<std::size_t>(kind));
}

struct Details {
  Overview overview;
  std::map<std::string, std::string> variables{};  // As MessagePack; empty for a transient value.
  std::vector<Pending> pending{};
  std::vector<HistoryEntry> history{};
  std::map<std::string, std::string> undoes{};  // For each step of a compensation, the step that it undoes.
  std::string log_damage{};
};

/// Throws StoreError.
[[nodiscard]] Page list_instances(const std::filesystem::path& store, const Filter& filter);
/// Throws StoreError, also if there is no such instance.
[[nodiscard]] Details inspect(const std::filesystem::path& store, InstanceId id);

}  // namespace loomwork::cli
