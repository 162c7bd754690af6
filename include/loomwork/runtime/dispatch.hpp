// What each kind of job does, and the two sources of jobs that are not turns: submissions and timers.
#pragma once

#include <loomwork/runtime/attempt.hpp>
#include <loomwork/runtime/turn.hpp>
#include <loomwork/runtime/visit.hpp>

namespace loomwork::detail {

/// The result of an instance that has ended. Takes over one reference to it.
[[nodiscard]] Result take_result(Worker& worker, Actor& actor);
void call_on_end(Worker& worker, Actor& actor) noexcept;
void run_task(Worker& worker, Task& task) noexcept;

LOOMWORK_HOT void execute(Worker& worker, Job job) noexcept {
  if (job.kind() == Job::Kind::attempt) [[likely]] {
    run_attempt(worker, job.as<Token>());
  } else if (job.kind() == Job::Kind::on_end) {
    call_on_end(worker, job.as<Actor>());
  } else {
    run_task(worker, job.as<Task>());
  }
}

/// Launches one batch from the intake, and returns the first job, if that made any.
[[nodiscard]] Job take_submissions(Worker& worker);
void fire_due_timers(Runtime& runtime);

/// Runs user code on the host's executor or a worker; or here and now, if the engine has stopped and has neither.
void post_callback(Runtime& runtime, const char* what, Callback<void()> callback);

}  // namespace loomwork::detail
