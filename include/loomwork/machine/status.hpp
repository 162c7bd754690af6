// What can be said of an instance from outside: its status, and the kinds of thing that happen to it.
#pragma once

#include <boost/describe/enum.hpp>
#include <boost/describe/enum_to_string.hpp>
#include <cstdint>
#include <iosfwd>
#include <string_view>

namespace loomwork {

// Stores hold the numbers of both of these, so a new enumerator goes last.

enum class Status : std::uint8_t {
  running,    ///< Some step is ready or under way.
  waiting,    ///< For timers, signals or children only.
  suspended,  ///< Held by an operator.
  incident,   ///< Some step needs `retry()`. Other branches go on.
  completed,
  failed,
  cancelled,
  terminated,
};
BOOST_DESCRIBE_ENUM(Status, running, waiting, suspended, incident, completed, failed, cancelled, terminated)

constexpr bool has_ended(Status status) { return status >= Status::completed; }

enum class FactKind : std::uint8_t {
  instance_started,
  step_started,
  step_completed,
  step_failed,
  step_timed_out,
  step_cancelled,  ///< It was asked to stop, and did not complete.
  retry_scheduled,
  compensation_started,  ///< `step` is the one being undone.
  wait_started,
  timer_fired,
  signal_received,  ///< `detail` is the signal's name.
  signal_taken,
  signal_unused,  ///< The instance ended with it still kept.
  incident_raised,
  retry_requested,
  cancel_requested,
  terminate_requested,
  instance_ended,     ///< `detail` is the status.
  step_interrupted,   ///< It may have been under way when its process ended.
  block_restarted,    ///< See `restart_as_unit`.
  instance_migrated,  ///< `detail` is the new version.
  wait_withdrawn,     ///< A wait or a backoff was stopped, along with its scope.
};
BOOST_DESCRIBE_ENUM(FactKind, instance_started, step_started, step_completed, step_failed, step_timed_out,
                    step_cancelled, retry_scheduled, compensation_started, wait_started, timer_fired, signal_received,
                    signal_taken, signal_unused, incident_raised, retry_requested, cancel_requested,
                    terminate_requested, instance_ended, step_interrupted, block_restarted, instance_migrated,
                    wait_withdrawn)

inline std::string_view to_string(Status status) { return boost::describe::enum_to_string(status, "unknown"); }
inline std::string_view to_string(FactKind kind) { return boost::describe::enum_to_string(kind, "unknown"); }

template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, Status status) {
  return out << to_string(status);
}

}  // namespace loomwork
