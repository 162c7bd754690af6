// Carries the committer's news to the runtime: what has become durable, what has been written, and each tick.
#pragma once

#include <loomwork/durable/loader.hpp>
#include <loomwork/durable/upkeep.hpp>

namespace loomwork::detail::durable {

class Courier final : public Listener {
 public:
  /// The other three need not be made yet: nothing is called before the committer starts.
  Courier(Runtime& runtime, Vault* vault, Loader* loader, Upkeep* upkeep) noexcept
      : runtime_(runtime), vault_(vault), loader_(loader), upkeep_(upkeep) {}

 private:
  void on_urgent() noexcept override { runtime_.away.add(); }

  static void give_turn(Worker& worker, Author& author, void (*command)(Turn)) noexcept {
    Actor& actor = StoredLedger::actor_of(author);
    Turn::send(worker, actor, command);
    worker.release(actor);
  }

  /// A turn is all that an author needs: it sees for itself what has become durable.
  static void tell(Worker& worker, Author& author) noexcept {
    give_turn(worker, author, [](Turn) {});
  }

  /// Part of a batch's authors, as a job. It tells one, and leaves itself below its steps for the rest: so each
  /// step runs while its instance is in the cache, and the next are fetched meanwhile.
  struct Share {
    void operator()(Worker& worker, Task& task) {
      constexpr std::size_t ahead = 2;
      Author& author = *rest.front().author;
      if (rest.size() > ahead) StoredLedger::prefetch(rest[ahead]);
      rest = rest.subspan(1);
      if (rest.empty()) {
        committer->count_backlog(-size);
      } else {
        worker.add(
            Job{new Task{{}, nullptr, std::move(task.run), true}});  // Another thread may have this object from here.
      }
      tell(worker, author);
    }

    std::shared_ptr<const std::vector<Enlisted>> all;
    std::span<const Enlisted> rest;
    std::int64_t size;
    Committer* committer;
  };

  void on_settled(std::vector<Enlisted> authors) noexcept override {
    // A few are served here, which spares them a change of thread; and so are any that no worker could be found for.
    constexpr std::size_t few = 8;
    constexpr std::size_t share_size = 128;
    const Visit visit{runtime_};
    upkeep_->maintain_keys();
    if (authors.size() <= few || runtime_.scheduler.is_saturated() || runtime_.phase.load() >= Phase::terminating) {
      for (const Enlisted& each : authors) tell(visit.worker(), *each.author);
      return;
    }
    const auto all = std::make_shared<const std::vector<Enlisted>>(std::move(authors));
    vault_->committer.count_backlog(std::ssize(*all));
    for (std::span<const Enlisted> rest = *all; !rest.empty();) {
      const std::span<const Enlisted> share = rest.first(std::min(share_size, rest.size()));
      rest = rest.subspan(share.size());
      runtime_.scheduler.share(
          Job{new Task{{}, nullptr, Share{all, share, std::ssize(share), &vault_->committer}, true}});
    }
    runtime_.scheduler.announce_shared();
  }
  void on_urgent_settled() noexcept override {
    const Visit visit{runtime_};
    runtime_.away.drop();
  }

  void on_written(const Pile& records) noexcept override {
    std::vector<InstanceId> roots;
    for (const Filing& filing : records.filings) {
      const Status status = filing.listing.status;
      if (status == Status::waiting || status == Status::incident || filing.root != filing.id)
        roots.push_back(filing.root);
    }
    if (roots.empty()) return;
    const Visit visit{runtime_};
    if (runtime_.phase.load() != Phase::open) return;
    runtime_.scheduler.share(Job{new Task{{}, nullptr, [this, roots = std::move(roots)](Worker& worker, Task&) mutable {
                                            if (loader_->evict(worker, std::move(roots)))
                                              vault_->committer.request_tick();
                                          }}});
    runtime_.scheduler.announce_shared();
  }

  bool on_tick(std::vector<Author*> overdue) noexcept override {
    const Visit visit{runtime_};
    for (Author* author : overdue)
      give_turn(visit.worker(), *author, [](Turn turn) { StoredLedger::of(turn.actor()).catch_up(); });
    const bool some_were_busy = loader_->evict(visit.worker(), {});
    return vault_->quarantine.tick(visit.worker()) || some_were_busy;
  }

  void on_failure(const std::string& message) noexcept override { vault_->report(message); }

  Runtime& runtime_;
  Vault* vault_;
  Loader* loader_;
  Upkeep* upkeep_;
};

}  // namespace loomwork::detail::durable
