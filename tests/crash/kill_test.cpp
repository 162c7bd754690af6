// Kills a real process at random points, and holds its store against the outside record of what it did.
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <loomwork/sqlite.hpp>
#include <random>
#include <thread>

#include "audit.hpp"
#include "store/temp_dir.hpp"
#include "support/catch.hpp"

namespace test::orders {
namespace {

/// The victim must last until it is killed, and say nothing: a sanitizer's report cannot change how it exits.
void run_and_kill(std::vector<std::string> arguments, std::chrono::microseconds life) {
  std::array<int, 2> ends{};
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  std::vector<char*> words;
  for (std::string& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);
  pid_t victim = 0;
  const int error = posix_spawn(&victim, words.front(), &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  int status = 0;
  std::string output;
  if (error == 0) {
    const auto listen = [&] {
      char letter = 0;
      if (read(ends[0], &letter, 1) != 1) return false;
      output += letter;
      return true;
    };
    if (listen()) std::this_thread::sleep_for(life);
    kill(victim, SIGKILL);
    waitpid(victim, &status, 0);
    while (listen()) {
    }
  }
  close(ends[0]);
  REQUIRE(error == 0);
  REQUIRE(output == "!");
  INFO("its status is " << status);
  REQUIRE((WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
}

/// One store, and the record of all that has run on it.
struct Scene {
  TempDir folder;
  std::filesystem::path store = folder / "orders.db";
  Audit audit;

  void kill_after(std::chrono::microseconds life) {
    const std::filesystem::path record = folder / "record";
    std::vector<std::string> arguments{CRASH_VICTIM, store, record, std::to_string(audit.next_order())};
    for (const Errand errand : audit.errands())
      arguments.insert(arguments.end(), {std::to_string(errand.order), std::to_string(static_cast<int>(errand.due))});
    run_and_kill(std::move(arguments), life);
    // A kill can cut a write short where it crosses a page. That line's step has then had no effect.
    std::ifstream lines{record};
    for (std::string text; std::getline(lines, text) && !lines.eof();) audit.take(parse_line(text));
    std::filesystem::remove(record);
  }
};

/// Some die as they open or recover, often several in a row, and some live through a few ticks of 100 ms.
std::chrono::microseconds draw_life(std::mt19937& random) {
  constexpr std::array<unsigned, 8> longest{3'000, 10'000, 30'000, 60'000, 120'000, 240'000, 400'000, 700'000};
  const unsigned limit = longest.at(random() % longest.size());
  return std::chrono::microseconds{random() % limit};
}

}  // namespace

TEST_CASE("kill -9 at any point loses nothing that was acknowledged, and repeats nothing that was committed") {
  constexpr unsigned kills_per_store = 25;
  const char* const asked = std::getenv("LOOMWORK_KILLS");  // NOLINT(concurrency-mt-unsafe)
  const unsigned kills = asked != nullptr ? static_cast<unsigned>(std::stoul(asked)) : 50;
  int orders = 0;
  int repeats = 0;
  int retries = 0;
  for (unsigned seed = 0; seed < kills; seed += kills_per_store) {
    INFO("seed " << seed);
    std::mt19937 random{seed};
    Scene scene;
    for (unsigned kill = seed; kill < std::min(kills, seed + kills_per_store); ++kill)
      scene.kill_after(draw_life(random));
    scene.audit.finish(sqlite_store(scene.store), scene.audit.errands());
    REQUIRE(scene.audit.verdict(sqlite_store(scene.store)) == "");  // NOLINT(*-container-size-empty): to show it
    orders += scene.audit.next_order();
    repeats += scene.audit.repeats();
    retries += scene.audit.retries();
  }
  if (asked != nullptr) {
    WARN(kills << " kills, " << orders << " orders, " << repeats << " steps in flight run again, " << retries
               << " incidents retried");
  }
  if (kills >= kills_per_store) CHECK(repeats > 0);  // Or the kills have hit nothing.
}

TEST_CASE_METHOD(Scene, "the audit notices a store that has gone back to a backup") {
  {
    const Options options = options_for(sqlite_store(store), audit.record());
    Engine engine{options};
    Caller caller{engine, options.workflows.front(), audit.record()};
    caller.take({0, Due::start});
    caller.serve_next();
  }
  backup_sqlite(store, folder / "backup.db");
  const std::vector<Errand> errands = audit.errands();
  audit.finish(sqlite_store(store), {errands.at(0), {1, Due::start}});
  CHECK(audit.verdict(sqlite_store(store)).empty());

  audit.finish(sqlite_store(folder / "backup.db"), {errands.at(0), {1, Due::result}});
  const std::string verdict = audit.verdict(sqlite_store(folder / "backup.db"));
  CHECK_THAT(verdict, has("order 0: Count0 ran again after it had committed"));
  CHECK_THAT(verdict, has("order 0: Charge ran twice with no retry()"));
  CHECK_THAT(verdict, has("order 1: its acknowledged start is lost"));
  CHECK_THAT(verdict, has("order 1: it is not in the store"));
}

}  // namespace test::orders
