// Every way in which a caller waits: for the answer to a command, for an instance, or for the whole engine.
#pragma once

#include <atomic>
#include <future>
#include <loomwork/runtime/turn.hpp>
#include <loomwork/runtime/visit.hpp>
#include <optional>
#include <type_traits>

namespace loomwork::detail {

/// Each level of run() inside an activity takes stack, or a thread.
inline constexpr std::uint8_t deepest_nesting = 128;

/// Throws UsageError where blocking could deadlock: inside a turn, or on the thread that coroutines run on.
void refuse_blocking(Runtime& runtime, std::string_view call);

/// Runs `command(turn)` and returns its answer once what it did can be seen. From inside a turn it cannot wait: the
/// command is then left in the mailbox, and there is no answer.
template <class Command, class Answer = std::invoke_result_t<Command&, Turn>>
std::optional<Answer> ask(Runtime& runtime, Actor& actor, Command command) {
  std::future<Answer> answer;
  {
    const Visit visit{runtime};
    Worker& worker = visit.worker();
    std::optional<Answer> given;
    if (worker.turns == 0 && Turn::try_now(worker, actor, [&](Turn turn) { given = command(turn); })) return given;
    struct Reply {
      std::promise<Answer> promise;
      Answer answer{};
    };
    const auto deliver = [](Reply* reply) {
      const std::unique_ptr<Reply> owned{reply};
      owned->promise.set_value(std::move(owned->answer));
    };
    std::unique_ptr<Reply, decltype(deliver)> reply{new Reply};
    answer = reply->promise.get_future();
    Turn::send(worker, actor, [command = std::move(command), reply = std::move(reply)](Turn turn) mutable {
      reply->answer = command(turn);
    });
    if (Visit::is_in_a_turn()) return std::nullopt;
  }
  return answer.get();
}

[[nodiscard]] inline std::exception_ptr stopped_while_waiting() {
  return std::make_exception_ptr(EngineStopped{"the engine stopped before the instance could end"});
}

void watch(Runtime& runtime, Actor& actor, std::shared_ptr<Waiter> waiter);
/// For a timeout. False if the waiter has been served, or is being.
bool unwatch(Runtime& runtime, Actor& actor, Waiter& waiter);

/// Runs the jobs of this instance and its children that this thread holds, until there are none or it has a result.
void help(Worker& worker, const Actor& actor);

/// While one of the engine's threads waits for an instance or the store, another takes its place.
class Absence : Pinned {
 public:
  Absence(Runtime& runtime, Worker* worker) : runtime_(runtime), worker_(worker) {
    if (worker == nullptr) return;
    worker->awaits_instance = true;
    runtime.scheduler.share_all(*worker);
    if (worker->lane != nullptr) worker->lane->lend(1);
    if (!worker->is_pooled.load(std::memory_order_relaxed)) return;
    runtime.scheduler.count_waiting(1);
    runtime.scheduler.block(*worker, worker->ticks.load(std::memory_order_relaxed));
    if (runtime.scheduler.has_ready_work()) runtime.scheduler.announce();
  }
  ~Absence() {
    if (worker_ == nullptr) return;
    worker_->awaits_instance = false;
    if (worker_->lane != nullptr) worker_->lane->lend(-1);
    if (!worker_->is_pooled.load(std::memory_order_relaxed)) return;
    runtime_.scheduler.count_waiting(-1);
    runtime_.scheduler.unblock(*worker_);
  }

 private:
  Runtime& runtime_;
  Worker* worker_;
};

/// Empty at the deadline. Throws EngineStopped if a shutdown ended the instance.
[[nodiscard]] std::optional<Result> await_result(Runtime& runtime, Actor& actor, std::string_view call,
                                                 Deadline deadline);

enum class Deferreds : std::uint8_t { count, ignore };
/// Waits until nothing is running, ready or due. False at the deadline.
bool await_idle(Runtime& runtime, Deadline deadline, Deferreds deferreds);

/// For a manual clock: waits until the engine is idle, or all that is left is held up by the test itself.
/// `stalled_at` remembers the progress at which that was last so.
void await_rest(Runtime& runtime, std::atomic<std::uint64_t>& stalled_at);

inline Deadline deadline_in(Duration patience) {
  return saturating_add(Deadline{std::chrono::steady_clock::now()}, patience);
}

}  // namespace loomwork::detail
