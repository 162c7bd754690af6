#include <iostream>
#include <loomwork/store.hpp>
#include <string>

#ifdef HAS_SQLITE
#include <loomwork/sqlite.hpp>
#endif

loomwork::Workflow greeting();

int main() {
#ifdef HAS_SQLITE
  loomwork::Engine engine{{.store = loomwork::sqlite_store("greetings.db")}};
#else
  loomwork::Engine engine{{.store = loomwork::memory_store()}};
#endif
  std::cout << engine.run(greeting()).get(loomwork::Var<std::string>{"text"})
            << (engine.list().size() == 1 ? ", stored\n" : "\n");
}
