// The manifest of a store, and the shapes that it has seen.
#pragma once

#include <atomic>
#include <deque>
#include <loomwork/journal/seal.hpp>
#include <loomwork/journal/shape.hpp>
#include <mutex>
#include <optional>

namespace loomwork::detail::journal {

/// Lives as long as its Catalog. The first three members never change.
struct Definition : Pinned {
  Definition(ShapeId number, std::string name, int version, Shape shape)
      : number(number), name(std::move(name)), version(version), shape(std::move(shape)) {}

  const ShapeId number;
  const std::string name;
  const int version;
  std::atomic<const Graph*> live{nullptr};  // The one that runs its instances, once the engine has been given it.
  /// The last number that each of some workers gave to an instance in bulk.
  std::array<std::atomic<std::uint64_t>, 8> bulk_numbers{};

  // The catalog's mutex guards these.
  Shape shape;
  std::optional<Workflow> stored;
};

/// Threads: use from any.
class Catalog : Pinned {
 public:
  /// Throws StoreError if the store is not one that this version can read.
  explicit Catalog(Source& source) : source_(source) {
    const std::optional<std::string> manifest = source.store.get(home_shard, key::manifest());
    if (!manifest) {
      refuse_unless_empty();
      return;
    }
    if (!manifest->empty() && static_cast<std::uint8_t>(manifest->front()) > format_version) {
      throw StoreError{concat(
          {source.store.name(), " has journal format ", std::to_string(static_cast<std::uint8_t>(manifest->front())),
           ", and this loomwork reads up to ", std::to_string(format_version), ": use a newer one"})};
    }
    source.naming([] { return "the manifest or a definition"; }, [&] { read(*manifest); });
  }

  /// Empty in a store that was never written.
  [[nodiscard]] std::optional<std::uint64_t> key_seed() const noexcept { return key_seed_; }
  /// Not sealed yet, like the next.
  [[nodiscard]] static Store::Change manifest(std::uint64_t key_seed) {
    constexpr unsigned shards = 1;
    Writer out;
    Packer{out}(shards, key_seed);
    return {key::manifest(), std::string{out.view()}};
  }

  /// The definition with that name, version and structure, which is added if it is new. Unless the store has it just
  /// so, `changes` gets its row.
  Definition& put(const std::string& name, int version, const Shape& shape, Changes& changes) {
    const std::lock_guard lock{mutex_};
    const auto found = std::ranges::find_if(definitions_, [&](const Definition& each) {
      return each.name == name && each.version == version && each.shape.structure == shape.structure;
    });
    if (found != definitions_.end() && found->shape == shape) return *found;
    Definition& definition =
        found != definitions_.end()
            ? *found
            : definitions_.emplace_back(static_cast<ShapeId>(definitions_.size()), name, version, shape);
    definition.shape.tuning = shape.tuning;
    Writer out;
    Packer{out}(name, version);
    out.binary(shape.structure);
    out.binary(shape.tuning);
    changes.push_back({key::shape(definition.number), std::string{out.view()}});
    return definition;
  }

  [[nodiscard]] Definition& at(ShapeId number) {
    const std::lock_guard lock{mutex_};
    if (number >= definitions_.size()) throw StoreDamaged{"it belongs to a definition that the store does not have"};
    return definitions_[number];
  }
  /// With no name, all of them.
  [[nodiscard]] std::vector<Definition*> named(std::string_view name) {
    std::vector<Definition*> found;
    const std::lock_guard lock{mutex_};
    for (Definition& each : definitions_) {
      if (name.empty() || each.name == name) found.push_back(&each);
    }
    return found;
  }
  [[nodiscard]] Shape shape(const Definition& definition) {
    const std::lock_guard lock{mutex_};
    return definition.shape;
  }
  /// As it was when the log's tail was written, provided that this is first called before `put`.
  [[nodiscard]] const Graph& stored_graph(Definition& definition) {
    const std::lock_guard lock{mutex_};
    if (!definition.stored) definition.stored = graph_of(definition.shape, definition.name, definition.version);
    return *definition.stored->graph();
  }

 private:
  void refuse_unless_empty() const {
    Store& store = source_.store;
    if (store.read_log(home_shard, 1, 1).empty() && store.scan(home_shard, {{'\0'}, {'\xff'}}, 1).empty()) return;
    throw StoreDamaged{concat({store.name(), " holds data but no manifest: it is damaged, or not a loomwork store"})};
  }

  void read(const std::string& sealed_manifest) {
    const std::string manifest = source_.unseal(sealed_manifest);
    Reader fields{manifest};
    Unpacker::require(fields.natural() == 1);
    key_seed_ = fields.natural();
    for_each_row(source_.store, key::under(key::shape()), 64, [&](const Store::Row& row) {
      const auto number = static_cast<ShapeId>(definitions_.size());
      Unpacker::require(row.key == key::shape(number));
      const std::string bytes = source_.unseal(row.value);
      Reader in{bytes};
      std::string name{in.text()};
      const int version = Unpacker{in}.next<int>();
      definitions_.emplace_back(number, std::move(name), version,
                                Shape{std::string{in.binary()}, std::string{in.binary()}});
      return true;
    });
  }

  Source& source_;
  std::optional<std::uint64_t> key_seed_;
  std::mutex mutex_;  // Guards definitions_.
  std::deque<Definition> definitions_;
};

}  // namespace loomwork::detail::journal
