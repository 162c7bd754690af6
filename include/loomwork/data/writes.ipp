#pragma once

#include <algorithm>
#include <loomwork/data/writes.hpp>

namespace loomwork::detail {

// NOLINTNEXTLINE(*-member-init)
LOOMWORK_INLINE Writes::Writes(Writes&& other) noexcept
    : size_(std::exchange(other.size_, 0)), extras_(std::exchange(other.extras_, nullptr)) {
  std::uninitialized_move_n(other.near_.data(), size_, near_.data());  // What is left behind owns nothing.
}

LOOMWORK_INLINE Writes::Extras& Writes::extras() {
  if (extras_ == nullptr) extras_ = new Extras;
  return *extras_;
}

LOOMWORK_INLINE void Writes::drop_extras() noexcept { delete extras_; }

LOOMWORK_INLINE Entry* Writes::find(const Name& name) noexcept {
  if (extras_ != nullptr && extras_->far)
    return extras_->far->find(name) != nullptr ? &extras_->far.edit(name) : nullptr;
  for (Entry& entry : std::span{near_.data(), size_}) {
    if (name == entry.name) return &entry;
  }
  return nullptr;
}

LOOMWORK_INLINE Entry& Writes::add(const Name& name) {
  if (size_ < near_.size()) return *::new (&near_[size_++]) Entry{name, {}};
  FrameRef& far = extras().far;
  if (!far) {
    far = FrameRef::with_room(2 * near_.size());
    for (Entry& entry : near_) {
      Entry& moved = far.edit(entry.name);
      moved = std::move(entry);
    }
  }
  return far.edit(name);
}

LOOMWORK_INLINE void Writes::set_another(const Name& name, Value value) {
  Entry* const found = find(name);
  Entry& entry = found != nullptr ? *found : add(name);
  entry.value = std::move(value);
  updates_of(entry) = 0;
  pin_of(entry) = 0;
}

LOOMWORK_INLINE std::span<Update> Writes::pending(Entry& entry) noexcept {
  return is_update(entry) ? std::span{extras_->updates[updates_of(entry) - 1]} : std::span<Update>{};
}

LOOMWORK_INLINE void Writes::update(const Name& name, Update update) {
  Entry* const found = find(name);
  Entry& entry = found != nullptr ? *found : add(name);
  pin_of(entry) = 0;
  if (found == nullptr) {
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
  for (Entry& entry : later.entries()) {
    if (!is_update(entry)) set(entry.name, std::move(entry.value));
    for (Update& each : later.pending(entry)) update(entry.name, std::move(each));
  }
}

LOOMWORK_INLINE const Value* Writes::read(const Name& name, const Frame& snapshot) {
  Entry* const found = find(name);
  if (found == nullptr) return snapshot.value_of(name);
  Entry& entry = *found;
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

LOOMWORK_INLINE const Entry* Writes::find_conflict(const Frame& snapshot, const Frame& newest) {
  for (const Entry& entry : entries()) {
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
  const bool take = may_take != nullptr && std::ranges::all_of(entries(), is_safe);
  extras_->pins.clear();
  for (Entry& entry : entries()) {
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
  extras_->updates.clear();
}

LOOMWORK_INLINE FrameRef Writes::into_values() && {
  FrameRef values;
  for (Entry& entry : entries()) {
    if (!is_update(entry)) values.edit(entry.name).value = std::move(entry.value);
  }
  return values;
}

}  // namespace loomwork::detail
