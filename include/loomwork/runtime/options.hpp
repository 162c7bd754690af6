// The settings of an engine. Every default is safe for production.
#pragma once

#include <chrono>
#include <cstddef>
#include <loomwork/graph/workflow.hpp>
#include <loomwork/runtime/clock.hpp>
#include <loomwork/runtime/executor.hpp>
#include <loomwork/runtime/observer.hpp>
#include <loomwork/runtime/store_ref.hpp>
#include <memory>
#include <optional>
#include <vector>

namespace loomwork {

/// A lane starts threads when work comes, and lets those above `least` go after ten idle seconds.
struct LaneSize {
  std::size_t least = 0;
  std::size_t most = 0;  ///< 0: as many as cores; for the blocking lane, `max_threads`.
};

struct Lanes {
  LaneSize io{};  ///< Also runs coroutines, unless there is an `executor`.
  LaneSize blocking{};
  LaneSize compute{};
};

struct Options {
  /// Makes every instance durable: `sqlite_store("orders.db")`, or any other Store.
  detail::StoreRef store{};
  /// Those that `child("name")` can find, and whose stored instances go on at once. Others run without being listed,
  /// and their stored instances go on when the workflow is first started.
  std::vector<Workflow> workflows{};
  /// Workers that run at once; 0 for one per core. More are added while some are blocked.
  std::size_t threads = 0;
  std::shared_ptr<Clock> clock{};
  /// Where coroutines, `on_end` and completions run. The host keeps it running while the engine has work.
  Executor executor{};
  Lanes lanes{};
  std::vector<std::shared_ptr<Observer>> observers{};
  /// Keeps each instance's facts for `Instance::history`. A store always does.
  bool history = false;
  /// The most workers, blocked ones included. Past it, steps queue.
  std::size_t max_threads = 512;
  /// `submit` holds outside callers back while this many instances are queued or running.
  std::size_t max_active = 16'384;
  /// Without a store, how many ended instances stay findable by key. An older key starts a new instance.
  std::size_t kept_keys = 100'000;
  /// How long an attempt that timed out has to return, and how long `~Engine` lets work finish.
  Duration grace = std::chrono::seconds{10};
  /// How long a command waits for the store before it throws OutcomeUnknown.
  Duration store_timeout = std::chrono::seconds{10};
  /// A stored instance is deleted once it has been ended this long. With none, nothing is deleted unasked.
  std::optional<Duration> retention{};
  /// How long the start key and the signal ids of a deleted instance are still known.
  Duration key_window = std::chrono::days{7};
};

}  // namespace loomwork
