#pragma once

#include <algorithm>
#include <loomwork/data/writes.hpp>

namespace loomwork::detail {

LOOMWORK_INLINE Writes::Extras& Writes::extras() {
  if (!extras_) extras_ = std::make_unique<Extras>();
  return *extras_;
}

LOOMWORK_INLINE std::span<Update> Writes::pending(Entry& entry) noexcept {
  return is_update(entry) ? std::span{extras_->updates[updates_of(entry) - 1]} : std::span<Update>{};
}

LOOMWORK_INLINE void Writes::update(const Name& name, Update update) {
  const bool first = !entries_ || entries_->find(name) == nullptr;
  Entry& entry = entries_.edit(name);
  pin_of(entry) = 0;
  if (first) {
    extras().updates.emplace_back();
    updates_of(entry) = static_cast<std::uint32_t>(extras_->updates.size());
  }
  if (is_update(entry)) {
    extras_->updates[updates_of(entry) - 1].push_back(std::move(update));
  } else {
    update.apply(name, entry.value);  // The attempt's own value is the newest that the commit could find.
  }
}

LOOMWORK_INLINE void Writes::append(Writes later) {
  for (Entry& entry : later.entries_.edit_all()) {
    if (!is_update(entry)) set(entry.name, std::move(entry.value));
    for (Update& each : later.pending(entry)) update(entry.name, std::move(each));
  }
}

LOOMWORK_INLINE const Value* Writes::read(const Name& name, const Frame& snapshot) {
  if (entries_->find(name) == nullptr) return snapshot.value_of(name);
  Entry& entry = entries_.edit(name);
  if (pin_of(entry) == 0) {
    const Value* before = is_update(entry) ? snapshot.value_of(name) : nullptr;
    Value value = before != nullptr ? *before : entry.value;
    if (value.empty()) return nullptr;
    for (Update& each : pending(entry)) each.apply(name, value);
    extras().pins.push_back(std::make_unique<Pin>(Pin{{}, std::move(value)}));
    pin_of(entry) = static_cast<std::uint32_t>(extras_->pins.size());
  }
  return &extras_->pins[pin_of(entry) - 1]->value;
}

LOOMWORK_INLINE const Entry* Writes::find_conflict(const Frame& snapshot, const Frame& newest) const {
  if (empty()) return nullptr;
  for (const Entry& entry : entries_->entries()) {
    const Entry* now = is_update(entry) ? nullptr : newest.find(entry.name);
    if (now == nullptr) continue;
    const Entry* then = snapshot.find(entry.name);
    if (now->version != (then != nullptr ? then->version : 0)) return now;
  }
  return nullptr;
}

LOOMWORK_INLINE void Writes::resolve(const Frame& newest, FrameRef* may_take) {
  const auto is_safe = [&](Entry& entry) {
    return std::ranges::all_of(pending(entry), [&](const Update& update) {
      const Value* value = newest.value_of(entry.name);
      return !update.can_throw && value != nullptr && update.accepts(*value);
    });
  };
  const bool take = may_take != nullptr && std::ranges::all_of(entries_.edit_all(), is_safe);
  extras_->pins.clear();
  for (Entry& entry : entries_.edit_all()) {
    if (!is_update(entry)) continue;
    Value value;
    if (take) {
      value = std::move(may_take->edit(entry.name).value);
    } else if (const Value* found = newest.value_of(entry.name)) {
      value = *found;
    }
    for (Update& each : pending(entry)) each.apply(entry.name, value);
    entry.value = std::move(value);
    updates_of(entry) = 0;
  }
  extras_.reset();
}

LOOMWORK_INLINE FrameRef Writes::into_values() && {
  FrameRef values;
  for (Entry& entry : entries_.edit_all()) {
    if (!is_update(entry)) values.edit(entry.name).value = std::move(entry.value);
  }
  return values;
}

}  // namespace loomwork::detail
