// The parts of an engine's storage, and the little state that they share. The behaviour is in the files beside this
// one: stored_ledger (one instance), loader (into memory and out), waker (stored timers), courier (the committer's
// news), upkeep and service (the engine's calls).
#pragma once

#include <loomwork/durable/definitions.hpp>
#include <loomwork/durable/quarantine.hpp>
#include <loomwork/durable/residents.hpp>
#include <loomwork/journal/recovery.hpp>
#include <loomwork/runtime/os.hpp>

namespace loomwork::detail::durable {

struct Vault : Pinned {
  /// Takes the store, and recovers. It changes nothing but the lease until the committer starts.
  Vault(Runtime& runtime, Store& store, Listener& listener, Quarantine::Give give)
      : runtime(runtime),
        tenure(store, std::to_string(runtime.origin)),
        epoch(tenure.lease().epoch),
        archive(store),
        key_seed(archive.catalog.key_seed().value_or(random_word())),
        last_process_died(store.get(home_shard, key::in_use())),
        keys(archive.source, epoch),
        committer(tenure, archive, keys, listener, runtime.origin),
        definitions(archive, committer),
        quarantine(runtime, give, last_process_died),
        first_serial(random_word() >> (64 - count_bits + 1)) {
    Recovery recovery{archive};
    std::vector<Filing> recovered = recovery.fold(tenure.lease().last);
    for (const Filing& filing : recovered) {
      if (filing.key_hash) keys.add(*filing.key_hash, filing.id);
    }
    archive.accept(recovered);
    Changes changes = std::move(recovery.set_aside);
    changes.push_back({key::in_use(), ""});
    if (!archive.catalog.key_seed()) changes.push_back(Catalog::manifest(key_seed));
    first_position = committer.submit(std::move(changes));
    definitions.enrol_all(runtime.options.workflows);
  }
  ~Vault() = default;

  [[nodiscard]] TimePoint now() const { return runtime.options.clock->now(); }
  [[nodiscard]] InstanceId new_id(Moment started, const Actor& actor) const {
    return {origin_at(started, epoch), first_serial + actor.number};
  }
  /// Only instances with consecutive ids share a block, and those of one workflow are the ones that end together. So
  /// where no caller sees the order, each workflow has numbers of its own.
  void renumber_for_bulk(Actor& actor, Definition& definition, std::size_t worker) const {
    std::atomic<std::uint64_t>& last = definition.bulk_numbers[worker % definition.bulk_numbers.size()];
    std::uint64_t seen = last.load();
    do {
      actor.number = 1 + (seen % numbers_at_a_time == 0 ? runtime.numbers_given.fetch_add(numbers_at_a_time) : seen);
    } while (!last.compare_exchange_weak(seen, actor.number));
  }
  /// For a caller that holds a Worker, so that a shutdown which begins later waits for it.
  void require_open() const {
    if (runtime.phase.load() >= Phase::terminating)
      throw EngineStopped{"the engine has stopped, and has let go of its store"};
  }
  void report(const std::string& failure) noexcept {
    for (const auto& observer : runtime.options.observers)
      runtime.call_reporting("an observer", [&] { observer->on_store_error(failure); });
  }

  Runtime& runtime;
  Tenure tenure;
  const Store::Epoch epoch;  // The first that it had.
  Archive archive;
  const std::uint64_t key_seed;
  const bool last_process_died;
  KeyTable keys;
  Committer committer;
  Definitions definitions;
  Residents residents;
  Quarantine quarantine;
  Position first_position = 0;
  const std::uint64_t first_serial;
};

}  // namespace loomwork::detail::durable
