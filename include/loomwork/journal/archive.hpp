// The records of a store as every reader must see them: the map, under those that are not written to it yet.
#pragma once

#include <functional>
#include <loomwork/journal/block.hpp>
#include <loomwork/journal/unwritten.hpp>
#include <queue>

namespace loomwork::detail::journal {

struct Selection {
  std::vector<ShapeId> shapes{};
  std::vector<Status> statuses{};
  std::optional<InstanceId> after{};
  std::optional<TimePoint> started_from{};
  std::optional<TimePoint> started_before{};
};

struct Hit {
  InstanceId id;
  ShapeId shape;
  Status status;
  std::optional<Moment> started{};  // Where it is known without reading a block.
};

/// Threads: use from any.
class Archive : Pinned {
 public:
  /// Spares a reader who goes through ids in order from opening a block for each.
  struct Bookmark {
    bool store_is_still = false;  // Nobody writes, so that it may also remember what can change, and what is absent.
    std::optional<Block> block{};
    InstanceId from{};  // No other block holds an id from here up to `block->last`, or up to the end of this origin.
    bool is_set = false;
  };

  explicit Archive(Store& store) : source(store), catalog(source) {}

  /// Throws StoreDamaged with the bare cause.
  [[nodiscard]] std::optional<std::string> record(InstanceId id, Bookmark& mark) {
    if (std::optional<std::string> found = unwritten.record(id)) return found;
    const bool is_covered =
        mark.is_set && mark.from.origin == id.origin && mark.from <= id && (!mark.block || id <= mark.block->last);
    if (is_covered && mark.store_is_still) return record_in(mark.block, id);
    if (is_covered && mark.block && mark.block->members.size() > 1) {
      if (auto found = record_in(mark.block, id)) return found;
    }
    const std::string end = key::just_after(key::block({id.origin, highest_id.serial}));
    const std::vector<Store::Row> rows = source.store.scan(home_shard, {key::block(id), end}, 1);
    mark = {mark.store_is_still};
    if (!rows.empty() && key::id_in(rows.front().key).serial - id.serial >= block_span) return std::nullopt;
    try {
      if (!rows.empty()) mark.block = read_block(source, rows.front());
    } catch (const std::runtime_error&) {
      if (is_listed_in(key::id_in(rows.front().key), id)) throw;  // Otherwise the damage is a neighbour's.
      return std::nullopt;
    }
    mark.from = id;
    mark.is_set = true;
    return record_in(mark.block, id);
  }
  [[nodiscard]] std::optional<std::string> record(InstanceId id) {
    Bookmark mark;
    return record(id, mark);
  }

  /// Calls `take` with each match in order of id, while it returns true. `fresher` overrules what the archive knows,
  /// and must have been gathered before this call.
  void select(const Selection& selection, std::vector<Hit> fresher, const std::function<bool(const Hit&)>& take) {
    const InstanceId first = first_id(selection);
    const std::uint64_t last_origin =
        selection.started_before ? origin_at(*selection.started_before, ~Store::Epoch{0}) : highest_id.origin;
    unwritten.for_each(
        [&](const Filing& each) { fresher.push_back({each.id, each.listing.shape, each.listing.status}); });
    std::erase_if(fresher, [&](const Hit& hit) { return hit.id < first; });
    std::ranges::stable_sort(fresher, {}, &Hit::id);
    fresher.erase(std::ranges::unique(fresher, {}, &Hit::id).begin(), fresher.end());

    Merge listed{source.store, selection, first};
    Bookmark mark;
    for (auto fresh = fresher.begin(); fresh != fresher.end() || !listed.empty();) {
      const bool is_fresh = fresh != fresher.end() && (listed.empty() || fresh->id <= listed.top().id);
      const Hit hit = is_fresh ? *fresh++ : listed.top();
      if (hit.id.origin > last_origin) return;
      while (!listed.empty() && listed.top().id == hit.id) listed.pop();
      if (matches(selection, hit, mark) && !take(hit)) return;
    }
  }

  /// What the indexes say of an instance whose record cannot be read.
  [[nodiscard]] std::optional<Hit> listing_of(InstanceId id) {
    Selection all{.after = InstanceId{id.origin, id.serial - 1}};
    for (const Definition* definition : catalog.named({})) all.shapes.push_back(definition->number);
    all.statuses = every_status();
    const Merge listed{source.store, all, id};
    return !listed.empty() && listed.top().id == id ? std::optional{listed.top()} : std::nullopt;
  }
  [[nodiscard]] static std::vector<Status> every_status() {
    std::vector<Status> all;
    for (const auto& half : {unfinished_statuses, ended_statuses}) std::ranges::copy(half, std::back_inserter(all));
    return all;
  }

  /// For what recovery has found.
  void accept(std::vector<Filing>& filings) { unwritten.accept(filings); }

  Source source;
  Catalog catalog;
  Unwritten unwritten;

 private:
  /// The index rows of several shapes and statuses, as one run of ids.
  class Merge {
   public:
    Merge(Store& store, const Selection& selection, InstanceId first) : store_(store), first_(first) {
      for (const ShapeId shape : selection.shapes) {
        for (const Status status : selection.statuses) {
          const Store::Range range{key::index(shape, shelf_of(status), first),
                                   key::under(key::index(shape, shelf_of(status))).to};
          cursors_.push_back({shape, status, range});
          advance(cursors_.size() - 1);
        }
      }
    }
    [[nodiscard]] bool empty() const noexcept { return heads_.empty(); }
    [[nodiscard]] Hit top() const {
      const Cursor& cursor = cursors_[heads_.top().second];
      return {heads_.top().first, cursor.shape, cursor.status};
    }
    void pop() {
      const std::size_t cursor = heads_.top().second;
      heads_.pop();
      advance(cursor);
    }

   private:
    struct Cursor {
      ShapeId shape;
      Status status;
      Store::Range rest;
      std::size_t page = 1;  // 0 once there is no more.
      std::deque<InstanceId> ids{};
    };
    using Head = std::pair<InstanceId, std::size_t>;

    void advance(std::size_t number) {
      constexpr std::size_t largest_page = 128;
      Cursor& cursor = cursors_[number];
      while (cursor.ids.empty() && cursor.page > 0) {
        const std::vector<Store::Row> rows = store_.scan(home_shard, cursor.rest, cursor.page);
        cursor.page = rows.size() < cursor.page ? 0 : std::min(4 * cursor.page, largest_page);
        for (const Store::Row& row : rows) {
          cursor.rest.from = key::just_after(row.key);
          for (const char distance : distances_in(row)) {
            const InstanceId id = IndexRow::id_at(key::id_in(row.key), distance);
            if (id >= first_) cursor.ids.push_back(id);
          }
        }
      }
      if (cursor.ids.empty()) return;
      heads_.emplace(cursor.ids.front(), number);
      cursor.ids.pop_front();
    }
    /// The key of a damaged row still names one member.
    static std::string distances_in(const Store::Row& row) {
      std::string distances(1, '\0');
      static_cast<void>(outcome_of([&] { distances = IndexRow::in(row.value).distances; }));
      return distances;
    }

    Store& store_;
    InstanceId first_;
    std::vector<Cursor> cursors_;
    std::priority_queue<Head, std::vector<Head>, std::greater<>> heads_;
  };

  static std::optional<std::string> record_in(const std::optional<Block>& block, InstanceId id) {
    if (!block) return std::nullopt;
    const auto found = std::ranges::lower_bound(block->members, id, {}, &Member::id);
    return found != block->members.end() && found->id == id ? std::optional<std::string>{found->record} : std::nullopt;
  }

  bool is_listed_in(InstanceId last, InstanceId id) { return last == id || listing_of(id).has_value(); }

  static InstanceId first_id(const Selection& selection) {
    InstanceId first{selection.started_from ? origin_at(moment_of(*selection.started_from)) : 0, 0};
    if (selection.after) first = std::max(first, {selection.after->origin, selection.after->serial + 1});
    return first;
  }

  bool matches(const Selection& selection, const Hit& hit, Bookmark& mark) {
    if (std::ranges::count(selection.shapes, hit.shape) == 0 || std::ranges::count(selection.statuses, hit.status) == 0)
      return false;
    const auto is_near = [&](const std::optional<TimePoint>& bound) {
      return bound && (is_in_same_tick(hit.id, *bound) || is_in_same_tick(hit.id, moment_of(*bound)));
    };
    if (!is_near(selection.started_from) && !is_near(selection.started_before)) return true;
    std::optional<Moment> started = hit.started;
    try {
      const std::optional<std::string> found = started ? std::nullopt : record(hit.id, mark);
      if (found) started = summary_in(*found).started;
    } catch (const StoreDamaged&) {
      return true;  // Better shown once too often than hidden.
    }
    return started && (!selection.started_from || *started >= moment_of(*selection.started_from)) &&
           (!selection.started_before || *started < moment_of(*selection.started_before));
  }
};

/// An instance read back, with no engine around it.
struct Restored : Pinned {
  Restored(Archive& archive, InstanceId id, ShapeId shape, Transients transients)
      : definition(archive.catalog.at(shape)),
        state(archive.catalog.stored_graph(definition), FrameRef::with_room(0)),
        setting{archive.source, id, account.annex, *state.graph, transients} {
    account.id = id;
  }
  ~Restored() = default;

  Definition& definition;
  Account account;
  State state;
  ValueUnpacker::Setting setting;
};

}  // namespace loomwork::detail::journal
