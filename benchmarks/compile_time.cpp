// How long the smallest program takes to compile. CMake supplies the commands.
#include <cstdlib>

#include "harness.hpp"

namespace bench {
namespace {

void add_command(const char* name, const char* command) {
  // NOLINTNEXTLINE(cert-env33-c, concurrency-mt-unsafe): the build's own compiler, from one thread
  add(name, [command] { return seconds_of([&] { require(std::system(command) == 0, command); }); }, 3);
}

}  // namespace

void add_compile_time() {
  add_command("compile/loomwork", COMPILE_LOOMWORK);
#ifdef COMPILE_TASKFLOW
  add_command("compile/taskflow", COMPILE_TASKFLOW);
#endif
}

}  // namespace bench
