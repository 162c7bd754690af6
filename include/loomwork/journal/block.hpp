// Records lie in blocks: an unfinished instance by itself, and ended ones with consecutive ids together, since a row
// each would cost more than running them. No two blocks overlap, so one seek finds any id.
#pragma once

#include <loomwork/journal/record.hpp>
#include <span>

namespace loomwork::detail::journal {

/// A member's serial lies less than this below its block's.
inline constexpr std::uint64_t block_span = 256;

struct Member {
  InstanceId id;
  Listing listing;
  std::string_view record;
};

/// A block after its seal is broken. Its members are in order of id, and their listings are not filled in.
struct Block {
  InstanceId last;
  std::unique_ptr<const std::string> bytes;
  std::vector<Member> members;
};

inline Block read_block(Source& source, const Store::Row& row) {
  Block block{key::id_in(row.key), std::make_unique<const std::string>(source.unseal(row.value)), {}};
  Reader in{*block.bytes};
  Unpacker::require(Unpacker{in}.next<InstanceId>() == block.last);
  while (!in.at_end())
    block.members.push_back({{block.last.origin, block.last.serial - in.natural()}, {}, in.binary()});
  return block;
}

/// The members of one block that have one shape and shelf.
struct IndexRow {
  Moment least_updated = Moment::max();
  std::string distances;  // Of each serial below the block's, a byte each.

  static IndexRow in(std::string_view value) {
    IndexRow row;
    Reader in{value};
    Unpacker{in}(row.least_updated);
    row.distances = in.binary();
    return row;
  }
  [[nodiscard]] static InstanceId id_at(InstanceId last, char distance) {
    return {last.origin, last.serial - static_cast<std::uint8_t>(distance)};
  }
};

/// Takes a block's index and wake rows out of the map, given what it held.
inline void unlist(InstanceId last, const Listing& listing, Changes& changes) {
  std::string index = key::index(listing.shape, listing.shelf(), last);
  if (listing.wake) changes.push_back({key::wake(listing.shape, *listing.wake, last), std::nullopt});
  if (changes.empty() || changes.back().key != index) changes.push_back({std::move(index), std::nullopt});
}

/// Puts a block, sealed, and its index and wake rows.
inline void write_block(InstanceId last, std::span<const Member> members, Sealer& seal, Changes& changes) {
  if (members.empty()) {
    changes.push_back({key::block(last), std::nullopt});
    return;
  }
  Writer out;
  Packer{out}(last);
  std::map<std::pair<ShapeId, Shelf>, IndexRow> rows;
  for (const Member& member : members) {
    const Listing& listing = member.listing;
    out.natural(last.serial - member.id.serial);
    out.binary(member.record);
    IndexRow& row = rows[{listing.shape, listing.shelf()}];
    row.least_updated = std::min(row.least_updated, listing.updated);
    row.distances += static_cast<char>(last.serial - member.id.serial);
    if (listing.wake) changes.push_back({key::wake(listing.shape, *listing.wake, last), ""});
  }
  changes.push_back({key::block(last), seal(out.view())});
  for (const auto& [where, row] : rows) {
    out.clear();
    Packer{out}(row.least_updated);
    out.binary(row.distances);
    changes.push_back({key::index(where.first, where.second, last), std::string{out.view()}});
  }
}

/// `filings` are in order of id.
inline void write_filings(std::span<const Filing* const> filings, Sealer& seal, Changes& changes) {
  constexpr std::size_t most_bytes = std::size_t{64} << 10U;
  const auto may_share = [](const Filing& filing) { return !filing.before && has_ended(filing.listing.status); };
  std::vector<Member> run;
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < filings.size(); ++i) {
    const Filing& filing = *filings[i];
    if (filing.before) unlist(filing.id, *filing.before, changes);
    for (const std::uint64_t number : filing.unused_values)
      changes.push_back({key::large_value(filing.id, number), std::nullopt});
    run.push_back({filing.id, filing.listing, filing.bytes()});
    bytes += filing.bytes().size();
    const Filing* const next = i + 1 < filings.size() ? filings[i + 1] : nullptr;
    if (next != nullptr && may_share(filing) && may_share(*next) && run.size() < block_span &&
        next->id == InstanceId{filing.id.origin, filing.id.serial + 1} && bytes + next->bytes().size() <= most_bytes)
      continue;
    write_block(filing.id, run, seal, changes);
    run.clear();
    bytes = 0;
  }
}

}  // namespace loomwork::detail::journal
