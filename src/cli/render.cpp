// Lays out the output for people, and chooses between it and JSON.
#include "render.hpp"

#include "json_output.hpp"
#include "table.hpp"
#include "timeline.hpp"

namespace loomwork::cli {
namespace {

constexpr std::size_t longest_value = 100;
constexpr std::size_t longest_message = 300;
constexpr std::size_t most_in_section = 40;
constexpr const char* indent = "  ";

std::string text_of(const Error& error) {
  const bool has_code = !error.code.empty() && error.code != error.message;
  return fmt::format("{}{}{}", error.step.empty() ? "" : error.step + ": ", error.message,
                     has_code ? " (" + error.code + ")" : "");
}

std::string time_taken(const Overview& instance) {
  return instance.started && instance.ended ? length_of_time(seconds_between(*instance.started, *instance.ended)) : "";
}

std::string section(std::string_view heading, const std::string& body) {
  return body.empty() ? body : fmt::format("\n{}\n{}", heading, body);
}

std::string and_more(std::size_t count) {
  if (count <= most_in_section) return {};
  return fmt::format("{}({} more: --json has them all)\n", indent, count - most_in_section);
}

std::string heading_of(const Overview& instance) {
  Table table{{{}, {"", longest_message}}};
  table.add({"Instance", to_string(instance.id)});
  table.add({"Workflow", fmt::format("{}, version {}", printable(instance.workflow, longest_value), instance.version)});
  table.add({"Status", std::string{to_string(instance.status)}});
  if (!instance.key.empty()) table.add({"Key", instance.key});
  if (instance.parent) table.add({"Parent", to_string(*instance.parent)});
  if (instance.started) table.add({"Started", iso_time(*instance.started, 3)});
  if (instance.ended)
    table.add({"Ended", fmt::format("{}, after {}", iso_time(*instance.ended, 3), time_taken(instance))});
  if (instance.error) table.add({"Error", text_of(*instance.error)});
  if (!instance.damage.empty() && instance.started) table.add({"Damage", instance.damage});
  return table.text();
}

std::string state_of(const Pending& place, TimePoint now) {
  std::string awaited;
  for (const std::string& signal : place.signals)
    awaited += fmt::format("{}signal {}", awaited.empty() ? "" : " or ", signal);
  if (place.due) {
    awaited += fmt::format("{}{} ({})", awaited.empty() ? "" : " or ", iso_time(*place.due, 0),
                           *place.due > now ? "in " + length_of_time(seconds_between(now, *place.due)) : "overdue");
  }
  switch (place.kind) {
    case Pending::Kind::running: return fmt::format("attempt {} is ready or under way", place.attempt);
    case Pending::Kind::child: return "waits for its child " + (place.child ? to_string(*place.child) : "");
    case Pending::Kind::wait: return "waits for " + awaited;
    case Pending::Kind::watch: return "watches for " + awaited;
    case Pending::Kind::backoff: return fmt::format("attempt {} is due at {}", place.attempt + 1, awaited);
    case Pending::Kind::incident: break;
  }
  return "incident: " + place.message;
}

std::string pending_of(const Details& details, TimePoint now) {
  Table table{{{"", 36}, {"", longest_message}}};
  for (std::size_t at = 0; at < std::min(details.pending.size(), most_in_section); ++at)
    table.add({details.pending[at].step, state_of(details.pending[at], now)});
  return table.text(indent) + and_more(details.pending.size());
}

std::string variables_of(const Details& details) {
  Table table{{{"", 36}, {"", longest_value}}};
  std::size_t count = 0;
  for (const auto& [name, bytes] : details.variables) {
    if (++count > most_in_section) break;
    const VariableValue value = value_in(bytes);
    table.add({name, value.json ? value.json->dump(-1, ' ', false, Json::error_handler_t::replace)
                                : "(" + value.why_not + ")"});
  }
  return table.text(indent) + and_more(details.variables.size());
}

}  // namespace

std::string render_list(const Page& page, Format format) {
  if (format == Format::json) return json_text(json_of(page.instances));
  if (page.instances.empty()) return "No instances.\n";
  Table table{{{"ID"},
               {"WORKFLOW", 32},
               {"VERSION", 11, true},
               {"STATUS"},
               {"STARTED"},
               {"TOOK", 12, true},
               {"KEY", 36},
               {"ERROR", longest_message}}};
  for (const Overview& each : page.instances) {
    // The cause of damage comes last in its message, so that is not cut as short.
    const std::string error =
        each.error ? printable(text_of(*each.error), each.damage.empty() ? 60 : longest_message) : "";
    table.add({to_string(each.id), each.workflow, std::to_string(each.version), std::string{to_string(each.status)},
               each.started ? iso_time(*each.started, 0) : "", time_taken(each), each.key, error});
  }
  return table.text();
}

std::string render_instance(const Details& details, TimePoint now, Format format) {
  if (format == Format::json) return json_text(json_of(details));
  return heading_of(details.overview) +
         section("Timeline", details.history.empty() ? "" : Timeline{details, now}.text(indent)) +
         section("Now", pending_of(details, now)) + section("Variables", variables_of(details));
}

std::string render_history(const Details& details, Format format) {
  if (format == Format::json) return json_text(json_of(details.history));
  Table table{{{"TIME"}, {"FACT"}, {"STEP"}, {"ATTEMPT", 11, true}, {"DETAIL", longest_value}}};
  for (const HistoryEntry& fact : details.history) {
    table.add({iso_time(fact.time), std::string{to_string(fact.kind)}, fact.step,
               fact.attempt > 0 ? std::to_string(fact.attempt) : "", fact.detail});
  }
  return table.text();
}

std::string render_backup(const std::string& from, const std::string& to, std::uintmax_t bytes, Format format) {
  if (format == Format::json) return json_text({{"store", from}, {"backup", to}, {"bytes", bytes}});
  return fmt::format("Copied {} to {} ({} bytes).\n", printable(from), printable(to), bytes);
}

}  // namespace loomwork::cli
