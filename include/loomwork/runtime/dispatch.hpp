// What each kind of job does, and the two sources of jobs that are not turns: submissions and timers.
#pragma once

#include <loomwork/runtime/attempt.hpp>
#include <loomwork/runtime/turn.hpp>
#include <loomwork/runtime/visit.hpp>

namespace loomwork::detail {

/// The result of an instance that has ended. Takes over one reference to it.
[[nodiscard]] Result take_result(Runtime& runtime, Worker& worker, Actor& actor);
void call_on_end(Runtime& runtime, Worker& worker, Actor& actor) noexcept;
void run_task(Runtime& runtime, Worker& worker, Task& task) noexcept;

LOOMWORK_HOT void execute(Runtime& runtime, Worker& worker, Job job) noexcept {
  if (job.kind() == Job::Kind::attempt) [[likely]] {
    run_attempt(runtime, worker, job.as<Token>());
  } else if (job.kind() == Job::Kind::on_end) {
    call_on_end(runtime, worker, job.as<Actor>());
  } else {
    run_task(runtime, worker, job.as<Task>());
  }
}

/// Launches one batch from the intake, and returns the first job, if that made any.
[[nodiscard]] Job take_submissions(Runtime& runtime, Worker& worker);
void fire_due_timers(Runtime& runtime);

/// Runs user code on the host's executor or a worker; or here and now, if the engine has stopped and has neither.
void post_callback(Runtime& runtime, const char* what, Callback<void()> callback);

}  // namespace loomwork::detail
