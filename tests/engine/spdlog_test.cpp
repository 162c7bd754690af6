#include <spdlog/sinks/ostream_sink.h>

#include <loomwork/spdlog.hpp>
#include <sstream>

#include "support/story.hpp"

namespace test {

TEST_CASE("the spdlog observer writes one line a fact, and a message cannot forge another") {
  std::ostringstream out;
  const auto logger = std::make_shared<spdlog::logger>("test", std::make_shared<spdlog::sinks::ostream_sink_mt>(out));
  logger->set_pattern("%l %v");
  Story story;
  Engine engine{{.observers = {std::make_shared<SpdlogObserver>(logger)}}};
  const std::string id =
      to_string(engine.start(workflow_of(story.step("A").then(story.throwing("B", "{} one\ninfo two")))).wait().id());
  CHECK(out.str() == "info instance_started workflow=\"test\" instance=" + id + "\n" +
                         "warning step_failed workflow=\"test\" instance=" + id +
                         " step=\"B\" detail=\"{} one\\ninfo two\"\n" +
                         "error instance_ended workflow=\"test\" instance=" + id + " detail=\"failed\"\n");
}

}  // namespace test
