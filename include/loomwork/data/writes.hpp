// The writes of one attempt, held back until it commits.
#pragma once

#include <cstdint>
#include <loomwork/data/frame.hpp>
#include <loomwork/data/update.hpp>
#include <loomwork/support/pool.hpp>
#include <memory>
#include <span>
#include <utility>

namespace loomwork::detail {

/// One entry per variable: its new value (empty to erase), or the updates to make to whatever is there.
class Writes {
 public:
  [[nodiscard]] bool empty() const noexcept { return !entries_; }
  [[nodiscard]] bool has_updates() const noexcept { return extras_ && !extras_->updates.empty(); }

  LOOMWORK_HOT void set(const Name& name, Value value) {
    Entry& entry = entries_.edit(name);
    entry.value = std::move(value);
    updates_of(entry) = 0;
    pin_of(entry) = 0;
  }
  void update(const Name& name, Update update);
  /// Adds writes that were made after these.
  void append(Writes later);

  /// The variable as the attempt sees it, or null. What it points to stays unchanged while this object lives.
  [[nodiscard]] const Value* read(const Name& name, const Frame& snapshot);

  /// The first variable that was set here and has changed between the two frames, as it is in `newest`; or null.
  [[nodiscard]] const Entry* find_conflict(const Frame& snapshot, const Frame& newest) const;

  /// Turns each update into the value that it makes of the one in `newest`. Throws what an update throws.
  /// If none can throw and `may_take` is given, its values are moved out and changed in place, so the caller must commit.
  void resolve(const Frame& newest, FrameRef* may_take);

  /// The new values, without updates that are not resolved.
  [[nodiscard]] FrameRef into_values() &&;
  /// Requires !has_updates().
  [[nodiscard]] FrameRef& values() noexcept { return entries_; }

 private:
  struct Pin : Pooled {
    Value value;
  };
  struct Extras : Pooled {
    PoolVector<PoolVector<Update>> updates;
    PoolVector<std::unique_ptr<Pin>> pins;  // Values that `read` has handed out.
  };

  // An entry that is not committed has no version or writer; the fields hold positions in Extras, from 1.
  static std::uint32_t& updates_of(Entry& entry) noexcept { return entry.version; }
  static std::uint32_t& pin_of(Entry& entry) noexcept { return entry.writer; }
  static bool is_update(const Entry& entry) noexcept { return entry.version != 0; }

  Extras& extras();
  std::span<Update> pending(Entry& entry) noexcept;

  FrameRef entries_;
  std::unique_ptr<Extras> extras_;
};

}  // namespace loomwork::detail
