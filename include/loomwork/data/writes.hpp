// The writes of one attempt, held back until it commits.
#pragma once

#include <array>
#include <cstdint>
#include <loomwork/data/frame.hpp>
#include <loomwork/data/update.hpp>
#include <loomwork/support/pool.hpp>
#include <memory>
#include <span>
#include <utility>

namespace loomwork::detail {

/// One entry per variable: its new value (empty to erase), or the updates to make to whatever is there.
/// The first few lie in place, so most steps write without allocating.
class Writes {
 public:
  Writes() noexcept {}  // NOLINT(*-member-init, *-equals-default): `near_` is unset past `size_`
  Writes(Writes&& other) noexcept;
  Writes(const Writes&) = delete;
  Writes& operator=(Writes&&) = delete;
  Writes& operator=(const Writes&) = delete;
  LOOMWORK_HOT ~Writes() {
    if (size_ == 0) return;
    if (extras_ != nullptr) [[unlikely]]
      drop_extras();
    for (std::size_t i = 0; i < size_; ++i) near_[i].~Entry();
  }

  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] bool has_updates() const noexcept { return extras_ != nullptr && !extras_->updates.empty(); }

  LOOMWORK_HOT void set(const Name& name, Value value) {
    if (size_ == 0) [[likely]] {
      ::new (near_.data()) Entry{name, std::move(value)};
      size_ = 1;
    } else {
      set_another(name, std::move(value));
    }
  }
  void update(const Name& name, Update update);
  /// Adds writes that were made after these.
  void append(Writes later);

  /// The variable as the attempt sees it, or null. What it points to stays unchanged while this object lives.
  [[nodiscard]] const Value* read(const Name& name, const Frame& snapshot);

  /// The first variable that was set here and has changed between the two frames, as it is in `newest`; or null.
  [[nodiscard]] const Entry* find_conflict(const Frame& snapshot, const Frame& newest);

  /// Turns each update into the value that it makes of the one in `newest`. Throws what an update throws.
  /// If none can throw and `may_take` is given, its values are moved out and changed in place, so the caller must
  /// commit.
  void resolve(const Frame& newest, FrameRef* may_take);

  /// The new values, without updates that are not resolved.
  [[nodiscard]] FrameRef into_values() &&;
  /// Each is a plain value unless has_updates().
  [[nodiscard]] LOOMWORK_HOT std::span<Entry> entries() noexcept {
    if (size_ == 0) return {};
    return extras_ != nullptr && extras_->far ? extras_->far.edit_all() : std::span{near_.data(), size_};
  }

 private:
  struct Pin : Pooled {
    Value value;
  };
  struct Extras : Pooled {
    FrameRef far;  // Holds all the entries once they outgrow `near_`.
    PoolVector<PoolVector<Update>> updates;
    PoolVector<std::unique_ptr<Pin>> pins;  // Values that `read` has handed out.
  };

  // An entry that is not committed has no version or writer; the fields hold positions in Extras, from 1.
  static std::uint32_t& updates_of(Entry& entry) noexcept { return entry.version; }
  static std::uint32_t& pin_of(Entry& entry) noexcept { return entry.writer; }
  static bool is_update(const Entry& entry) noexcept { return entry.version != 0; }

  void set_another(const Name& name, Value value);
  [[nodiscard]] Entry* find(const Name& name) noexcept;
  Entry& add(const Name& name);
  Extras& extras();
  void drop_extras() noexcept;
  std::span<Update> pending(Entry& entry) noexcept;

  std::size_t size_ = 0;
  Extras* extras_ = nullptr;  // Owned. Null while `size_` is 0.
  union {
    std::array<Entry, 4> near_;
  };
};

}  // namespace loomwork::detail
