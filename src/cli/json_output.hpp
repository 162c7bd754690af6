// The output for programs. Every field is always there, null if it has no value, and nothing is cut.
#pragma once

#include <loomwork/json.hpp>
#include <optional>
#include <string>

#include "inspect.hpp"
#include "time_text.hpp"

namespace loomwork::cli {

using Json = nlohmann::json;

/// In ASCII, since JSON allows raw the controls from U+007F up. Bytes that are not UTF-8 become U+FFFD.
inline std::string json_text(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

struct VariableValue {
  std::optional<Json> json;
  std::string why_not{};
};

inline VariableValue value_in(std::string_view bytes) {
  if (bytes.empty()) return {std::nullopt, "transient, so not stored"};
  try {
    return {std::optional<Json>{std::in_place, detail::json_of_bytes(bytes)}};
  } catch (const CodecError& error) {
    return {std::nullopt, std::string{"has no form in JSON: "} + error.what()};
  }
}

inline Json or_null(const std::string& text) { return text.empty() ? Json{} : Json(text); }
inline Json or_null(const std::optional<TimePoint>& time) { return time ? Json(iso_time(*time)) : Json{}; }
inline Json or_null(const std::optional<InstanceId>& id) { return id ? Json(to_string(*id)) : Json{}; }
inline Json or_null(const std::optional<Error>& error) {
  if (!error) return {};
  return {{"step", or_null(error->step)}, {"message", error->message}, {"code", or_null(error->code)}};
}

inline Json json_of(const Overview& instance) {
  return {{"id", to_string(instance.id)},         {"workflow", instance.workflow},
          {"version", instance.version},          {"status", to_string(instance.status)},
          {"key", or_null(instance.key)},         {"parent", or_null(instance.parent)},
          {"started", or_null(instance.started)}, {"ended", or_null(instance.ended)},
          {"error", or_null(instance.error)},     {"damage", or_null(instance.damage)}};
}

inline Json json_of(const HistoryEntry& fact) {
  return {{"time", iso_time(fact.time)},
          {"kind", to_string(fact.kind)},
          {"step", or_null(fact.step)},
          {"attempt", fact.attempt > 0 ? Json(fact.attempt) : Json{}},
          {"detail", or_null(fact.detail)}};
}

inline void add_pending(Json& instance, const Pending& place) {
  Json json{{"step", or_null(place.step)}, {"attempt", place.attempt}};
  if (place.kind == Pending::Kind::running) {
    instance["running"].push_back(std::move(json));
    return;
  }
  json["child"] = or_null(place.child);
  if (place.kind == Pending::Kind::incident) {
    json["message"] = place.message;
    instance["incidents"].push_back(std::move(json));
    return;
  }
  json["kind"] = name_of(place.kind);
  json["signals"] = place.signals;
  json["due"] = or_null(place.due);
  instance["waiting"].push_back(std::move(json));
}

inline Json json_of(const Details& details) {
  Json json = json_of(details.overview);
  for (const char* name : {"steps", "running", "waiting", "incidents"}) json[name] = Json::array();
  for (const char* name : {"variables", "omitted_variables"}) json[name] = Json::object();
  for (const auto& [name, bytes] : details.variables) {
    VariableValue value = value_in(bytes);
    if (value.json) {
      json["variables"][name] = std::move(*value.json);
    } else {
      json["omitted_variables"][name] = value.why_not;
    }
  }
  for (const HistoryEntry& fact : details.history) {
    if (fact.kind == FactKind::step_completed) json["steps"].push_back(fact.step);
  }
  for (const Pending& place : details.pending) add_pending(json, place);
  return json;
}

template <class Item>
Json json_of(const std::vector<Item>& items) {
  Json json = Json::array();
  for (const Item& item : items) json.push_back(json_of(item));
  return json;
}

}  // namespace loomwork::cli
