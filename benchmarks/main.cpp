// Runs the benchmarks in a shuffled order, so that a noisy minute hurts all alike, and prints the ratios of the
// medians.
#include <fmt/format.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness.hpp"

namespace bench {
namespace {

enum class Bound : std::uint8_t { at_least, at_most };

/// loomwork's figure over the peer's is compared with `target`; with no peer, the figure itself is.
struct Row {
  std::string workload;
  std::string measure;
  std::string peer;
  Bound bound;
  double target;
};

std::vector<Row> rows() {
  using enum Bound;
  std::vector<Row> all{
      {"approval", "approval, M instances/s", "taskflow", at_least, 2},
      {"parallel", "parallel, M instances/s", "taskflow", at_least, 2},
      {"approval", "approval, M instances/s (an aim)", "tbb", at_least, 1},
      {"parallel", "parallel, M instances/s (an aim)", "tbb", at_least, 1},
      {"fan_out", "fan-out, M instances/s", "taskflow", at_least, 2},
      {"wavefront", "wavefront, ns a node", "taskflow", at_most, 0.5},
      {"chain", "chain, ns a node", "taskflow", at_most, 1},
      {"build_wavefront", "build the wavefront, ns a node", "taskflow", at_most, 5},
      {"build_chain", "build the chain, ns a node", "taskflow", at_most, 5},
      {"build_long_chain", "build a chain ten times as long, ns a node", "taskflow", at_most, 5},
      {"latency", "run() of approval, median us", "taskflow", at_most, 0.1},
      {"blocking", "64 branches that block 200 ms, ms", "one_branch", at_most, 1.25},
      {"waiting_for_timer", "a million waiting for a timer, bytes each", "", at_most, 400},
      {"waiting_for_signal", "a million waiting for a signal, bytes each", "", at_most, 400},
      {"allocations_submit", "heap allocations in 1,000 submit()", "", at_most, 1},
      {"allocations_run", "heap allocations in 1,000 run()", "", at_most, 1},
      {"compile", "compile the smallest program, s", "taskflow", at_most, 0.5},
      {"stored_approval", "approval on SQLite, k instances/s", "bare", at_least, 0.5},
      {"stored_keys", "with a random key each, a million stored, k/s", "no_keys", at_least, 0.5},
      {"stored_alone", "one stored instance alone, ms", "bare", at_most, 1.5},
      {"stored_encoding", "encode a 1 MB vector of structs, ms", "nlohmann", at_most, 0.05},
      {"stored_open", "open a million sleeping instances, ms", "empty", at_most, 2},
      {"stored_open_killed", "the same after kill -9, ms", "empty", at_most, 10},
      {"stored_open_killed_busy", "the same after kill -9 at full load, ms", "empty", at_most, 10},
      {"stored_open_memory", "resident after opening, MB", "", at_most, 50},
      {"stored_list_ended", "list 100 ended of a million, us", "a_tenth", at_most, 1.5},
      {"stored_list_waiting", "list 100 waiting of a million, us", "a_tenth", at_most, 1.5},
      {"stored_find", "find by key among a million, us", "a_tenth", at_most, 1.5},
      {"stored_approval", "approval on SQLite, k instances/s (an aim)", "", at_least, 216},
      {"stored_parallel", "parallel on SQLite, k instances/s (an aim)", "", at_least, 124},
      {"stored_external", "external on SQLite, k instances/s (an aim)", "", at_least, 46},
      {"stored_p99_approval", "approval at 108 k/s, P99 ms (an aim)", "", at_most, 11},
      {"stored_p99_parallel", "parallel at 62 k/s, P99 ms (an aim)", "", at_most, 29},
      {"stored_p99_external", "external at 23 k/s, P99 ms (an aim)", "", at_most, 142},
  };
  for (unsigned threads = 2; threads <= cores(); threads *= 2) {
    all.push_back({fmt::format("scaling_to_{}", threads),
                   fmt::format("speed-up from {} to {} threads", threads / 2, threads), "bare", at_least, 0.97});
  }
  return all;
}

class RatioReporter final : public benchmark::ConsoleReporter {
 public:
  RatioReporter() : ConsoleReporter(OO_None) {}

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.aggregate_name != "median") continue;
      medians_[run.run_name.function_name] = run.counters.at("figure");
      fmt::print("{:40} {:10.4g}\n", run.run_name.function_name, run.counters.at("figure").value);
    }
  }

  void Finalize() override {
    fmt::print("\n| Measure | loomwork | Peer | Ratio | Target | |\n|---|---|---|---|---|---|\n");
    for (const Row& row : rows()) print(row);
  }

 private:
  /// The best of a contender's forms.
  [[nodiscard]] std::optional<double> best(const Row& row, const std::string& contender) const {
    std::optional<double> found;
    for (const auto& [name, figure] : medians_) {
      if (!name.starts_with(row.workload + "/" + contender)) continue;
      if (!found || (row.bound == Bound::at_least ? figure > *found : figure < *found)) found = figure;
    }
    return found;
  }

  void print(const Row& row) const {
    const std::optional<double> ours = best(row, "loomwork");
    if (!ours) return;
    const std::optional<double> theirs = row.peer.empty() ? 1 : best(row, row.peer);
    const std::string target = fmt::format("{} {}", row.bound == Bound::at_least ? "at least" : "at most", row.target);
    if (!theirs) {
      fmt::print("| {} | {:.3g} | {} was not run | | {} | skipped |\n", row.measure, *ours, row.peer, target);
      return;
    }
    const double ratio = *ours / *theirs;
    const bool holds = row.bound == Bound::at_least ? ratio >= row.target : ratio <= row.target;
    const std::string comparison = row.peer.empty() ? "|" : fmt::format("{} {:.3g} | {:.3g}", row.peer, *theirs, ratio);
    fmt::print("| {} | {:.3g} | {} | {} | {} |\n", row.measure, *ours, comparison, target, holds ? "holds" : "MISSED");
  }

  std::map<std::string, double> medians_;
};

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  if (argc == 2 && std::string_view{argv[1]} == "--child") {
    bench::run_stored_child();
    return 0;
  }
  std::string shuffle = "--benchmark_enable_random_interleaving=true";
  std::vector<char*> arguments{argv, argv + argc};
  arguments.insert(arguments.begin() + 1, shuffle.data());
  argc = static_cast<int>(arguments.size());
  benchmark::Initialize(&argc, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(argc, arguments.data())) return 2;

  bench::add_loomwork();
  bench::add_features();
  bench::add_footprint();
  bench::add_compile_time();
  bench::add_stored_rates();
  bench::add_stored_sizes();
  bench::add_bare_sqlite();
  bench::add_encoding();
#ifdef HAS_TASKFLOW
  bench::add_taskflow();
#else
  fmt::print("Taskflow is not installed, so its rows are skipped.\n");
#endif
#ifdef HAS_TBB
  bench::add_tbb();
#else
  fmt::print("oneTBB is not installed, so its rows are skipped.\n");
#endif
  bench::RatioReporter reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
