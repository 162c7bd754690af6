// Runs orders on one SQLite file until it is killed: victim STORE RECORD NEXT_ORDER [ORDER DUE]...
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <loomwork/sqlite.hpp>
#include <thread>

#include "workload.hpp"

namespace {

using namespace test;
using namespace test::orders;

[[noreturn]] void die(const std::string& why) {
  static_cast<void>(std::fputs(("victim: " + why + "\n").c_str(), stderr));
  std::_Exit(1);
}

void write_whole(int file, const std::string& text) {
  if (write(file, text.data(), text.size()) != std::ssize(text)) die("a write has failed");
}

/// Keeps `width` orders going. One that dawdles leaves them waiting for long enough to leave memory.
void keep_calling(Caller caller, std::atomic<int>& next_order, std::size_t width, bool dawdles) try {
  while (true) {
    while (caller.load() < width) caller.take({next_order++, Due::start});
    for (std::size_t left = caller.load(); left > 0; --left) caller.serve_next();
    if (dawdles) std::this_thread::sleep_for(250ms);
  }
} catch (const std::exception& error) {
  die(error.what());
}

}  // namespace

int main(int count, char** words) try {
  const std::vector<std::string> arguments{words + 1, words + count};
  const int file = open(arguments.at(1).c_str(), O_WRONLY | O_CREAT | O_APPEND, S_IRUSR | S_IWUSR);
  const Record record = [file](const Line& line) {
    write_whole(file, to_text(line));
    // Some steps linger after their effect, for kills, cancellations and snapshots to find them under way.
    if (line.kind != Line::Kind::ran || line.order % 11 != 0) return;
    std::this_thread::sleep_for(line.order % 3 == 0 && (line.step == "Reserve" || line.step == "Charge") ? 120ms : 3ms);
  };
  std::atomic<int> next_order = std::stoi(arguments.at(2));

  write_whole(STDOUT_FILENO, "!");  // The killer counts from here, however slowly a process starts.
  const Options options = options_for(sqlite_store(arguments.at(0)), record);
  Engine engine{options};

  // The narrower a caller, the sooner after a start its signals and cancellations come.
  const std::vector<std::size_t> widths{1, 2, 4, 12, 8};
  std::vector<Caller> callers(widths.size(), Caller{engine, options.workflows.front(), record});
  for (std::size_t i = 3; i + 1 < arguments.size(); i += 2)
    callers[(i / 2) % (callers.size() - 1)].take(
        {std::stoi(arguments[i]), static_cast<Due>(std::stoi(arguments[i + 1]))});
  for (std::size_t i = 0; i < callers.size(); ++i)
    std::thread{keep_calling, callers[i], std::ref(next_order), widths[i], i + 1 == callers.size()}.detach();

  static_cast<void>(std::getchar());  // So that it never outlives the test.
  die("nobody has killed it");
} catch (const std::exception& error) {
  die(error.what());
}
