// Runs the loomwork command and the order_close example as a user does, on stores that real engines write.
#include <sqlite3.h>

#include <fstream>
#include <future>
#include <loomwork/loomwork.hpp>
#include <loomwork/sqlite.hpp>
#include <loomwork/testing.hpp>
#include <nlohmann/json.hpp>
#include <sstream>

#include "process.hpp"
#include "store/temp_dir.hpp"
#include "support/catch.hpp"

using namespace loomwork;
using namespace std::chrono_literals;
using nlohmann::json;
using test::has;
using test::Process;
using test::Ran;

namespace {

using Texts = std::vector<std::string>;

const Var<int> total{"total"};
const Var<std::string> note{"note"};
const Signal<> approved{"approved"};

void nothing(Context& /*ctx*/) {}

Workflow quick() {
  return WorkflowBuilder{"quick"}
      .version(3)
      .then("Price", [](Context& ctx) { ctx.set(total, 42); })
      .then("Ship", nothing)
      .build();
}

Workflow approval() {
  return WorkflowBuilder{"approval"}
      .then("Ask", nothing)
      .first_of()
      .on(approved)
      .after(24h, "Remind", nothing)
      .join()
      .build();
}

/// Fails for good on its second attempt.
Workflow trip() {
  const auto book = [](Context& ctx) {
    if (ctx.attempt() == 1) throw std::runtime_error{"no answer"};
    throw Failure{"full", "no rooms"};
  };
  return WorkflowBuilder{"trip"}
      .then("Debit", nothing)
      .with_compensation("Credit", nothing)
      .then("Book", book)
      .with_retry(3)
      .build();
}

Ran command(Texts arguments) { return Process::of(LOOMWORK_COMMAND, std::move(arguments)).finish(); }

void check_refused(const Ran& ran, const std::string& cause) {
  CHECK(ran.status == 2);
  CHECK(ran.out.empty());
  CHECK_THAT(ran.err, has(cause));
}

std::string line_with(const std::string& text, const std::string& part) {
  std::istringstream lines{text};
  for (std::string line; std::getline(lines, line);) {
    if (line.find(part) != std::string::npos) return line;
  }
  return {};
}

std::string bytes_of(const std::string& file) { return (std::ostringstream{} << std::ifstream{file}.rdbuf()).str(); }

Texts column(const json& rows, const char* field) {
  Texts values;
  for (const json& row : rows) values.push_back(row.at(field).get<std::string>());
  return values;
}

struct Desk {
  [[nodiscard]] Options options() const { return {.store = sqlite_store(file), .clock = clock}; }

  [[nodiscard]] Ran run(Texts arguments) const {
    arguments.insert(arguments.end(), {"--store", file});
    return command(std::move(arguments));
  }
  [[nodiscard]] std::string text(Texts arguments) const {
    const Ran ran = run(std::move(arguments));
    INFO(ran.err);
    REQUIRE(ran.status == 0);
    return ran.out;
  }
  [[nodiscard]] json parsed(Texts arguments) const {
    arguments.emplace_back("--json");
    return json::parse(text(std::move(arguments)));
  }

  /// Starts an instance in an engine of its own, lets a minute pass, and closes the store.
  // NOLINTNEXTLINE(*-nodiscard)
  std::string add(const Workflow& workflow, Inputs inputs = {}, const std::optional<Key>& key = {}) const {
    Engine engine{options()};
    const Instance instance =
        key ? engine.start(workflow, std::move(inputs), *key) : engine.start(workflow, std::move(inputs));
    clock->advance(1min);
    return to_string(instance.id());
  }

  void execute(const char* sql) const {
    sqlite3* database = nullptr;
    sqlite3_open(file.c_str(), &database);
    CHECK(sqlite3_exec(database, sql, nullptr, nullptr, nullptr) == SQLITE_OK);
    CHECK(sqlite3_changes(database) > 0);
    sqlite3_close(database);
  }

  test::TempDir dir;
  std::string file = dir / "orders.db";
  std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();
};

}  // namespace

TEST_CASE_METHOD(Desk, "list filters, pages, and leaves the store as it was") {
  const Texts ids{add(quick(), {}, Key{"order-17"}), add(approval()), add(trip())};
  const std::string before = bytes_of(file);
  const auto listed = [&](Texts filter) {
    filter.insert(filter.begin(), "list");
    return column(parsed(filter), "id");
  };

  const json all = parsed({"list"});
  CHECK(column(all, "id") == ids);
  CHECK(column(all, "status") == Texts{"completed", "waiting", "failed"});
  CHECK(all[0]["version"] == 3);
  CHECK(all[0]["key"] == "order-17");
  CHECK(all[1]["started"] == "2000-01-01T00:01:00.000000Z");
  CHECK(all[1]["ended"].is_null());
  CHECK(listed({"--workflow", "approval"}) == Texts{ids[1]});
  CHECK(listed({"--workflow", "other"}).empty());
  CHECK(listed({"--status", "failed"}) == Texts{ids[2]});
  CHECK(listed({"--status", "incident"}).empty());
  CHECK(listed({"--since", "2000-01-01T00:01", "--until", "2000-01-01T01:02:00+01:00"}) == Texts{ids[1]});
  CHECK(listed({"--since", "2000-01-02"}).empty());
  CHECK(listed({"--after", ids[1]}) == Texts{ids[2]});

  CHECK_THAT(text({"list", "--limit", "2"}), has("--after " + ids[1]));
  CHECK_THAT(run({"list", "--limit", "2", "--json"}).err, has("--after " + ids[1]));
  CHECK_THAT(text({"list", "--limit", "3"}), !has("--after"));
  CHECK_THAT(line_with(text({"list"}), ids[2]), has("failed") && has("Book: no rooms (full)"));
  CHECK((bytes_of(file) == before));
}

TEST_CASE_METHOD(Desk, "show and history tell of retries and compensation") {
  const std::string id = add(trip(), {total = 300});

  const json shown = parsed({"show", id});
  CHECK(shown["steps"] == json{"Debit", "Credit"});
  CHECK(shown["variables"] == json{{"total", 300}});
  CHECK(shown["error"] == json{{"step", "Book"}, {"message", "no rooms"}, {"code", "full"}});
  CHECK(shown["ended"] == "2000-01-01T00:00:00.100000Z");
  const std::string drawn = text({"show", id});
  CHECK_THAT(line_with(drawn, "failed: no answer"), has("Book") && has("×·"));
  CHECK_THAT(line_with(drawn, "backoff"), has("░░░") && has("100 ms"));
  CHECK_THAT(line_with(drawn, "Book, attempt 2"), has("·×") && has("failed: no rooms"));
  CHECK_THAT(line_with(drawn, "Credit"), has("▒") && has("undoes Debit"));

  const json history = parsed({"history", id});
  CHECK(history.front()["kind"] == "instance_started");
  CHECK(history.back()["detail"] == "failed");
  CHECK_THAT(line_with(text({"history", id}), "no answer"), has("step_failed") && has("Book"));
}

TEST_CASE_METHOD(Desk, "show says what an instance waits for") {
  const std::string parent = add(WorkflowBuilder{"parent"}.child(approval()).build());
  const std::string child = parsed({"show", parent})["waiting"].at(0)["child"];

  const json shown = parsed({"show", child});
  CHECK(shown["parent"] == parent);
  CHECK(shown["waiting"].at(0)["signals"] == json{"approved"});
  CHECK(shown["waiting"].at(0)["due"] == "2000-01-02T00:00:00.000000Z");
  CHECK_THAT(text({"show", child}), has("░►") && has("waits for signal approved or 2000-01-02T00:00:00Z (overdue)"));
}

TEST_CASE_METHOD(Desk, "an incident is listed with its reason") {
  const auto charge = [](Context&) { throw std::runtime_error{"gateway down"}; };
  const std::string id = add(WorkflowBuilder{"pay"}.then("Charge", charge).incident_on_failure().build());
  CHECK(parsed({"list", "--status", "incident"}).at(0)["error"]["message"] == "gateway down");
  CHECK(column(parsed({"show", id})["incidents"], "step") == Texts{"Charge"});
  CHECK_THAT(text({"show", id}), has("!►") && has("incident: gateway down"));
}

TEST_CASE_METHOD(Desk, "a transient variable is named, and a purged instance is gone") {
  const Var<int> table{"table", transient};
  const std::string id = add(quick(), {table = 1}, Key{"kept"});
  CHECK(parsed({"show", id})["omitted_variables"] == json{{"table", "transient, so not stored"}});

  REQUIRE(Engine{options()}.purge(Purge{}) == 1);
  CHECK(text({"list"}) == "No instances.\n");
  check_refused(run({"show", id}), "has no instance " + id);
}

TEST_CASE_METHOD(Desk, "the timeline of a long history stays short") {
  const auto count = [](Context& ctx) { ctx.set(total, ctx.get(total) + 1); };
  WorkflowBuilder builder{"long"};
  builder.while_([](const Variables& vars) { return vars.get(total) < 19'900; }).do_("Count", count);
  for (int step = 0; step < 100; ++step) builder.then("Step" + std::to_string(step), nothing);
  const std::string id = to_string(Engine{options()}.run(builder.build(), {total = 0}).id());

  const std::string drawn = text({"show", id});
  CHECK(std::ranges::count(drawn, '\n') < 60);
  CHECK_THAT(drawn, has("19900 completed") && has("(62 more steps)") && has("Step99"));
  CHECK(parsed({"show", id})["steps"].size() == 20'000);
}

TEST_CASE_METHOD(Desk, "every subcommand works beside a running engine") {
  std::promise<void> began;
  Engine engine{{.store = sqlite_store(file)}};
  std::promise<void> may_end;  // After the engine, so that a failed check lets the step go.
  const auto hold = [&began, end = may_end.get_future().share()](Context&) {
    began.set_value();
    end.wait();
  };
  // Only the start of such a step is certain to be stored by the time it runs.
  const Instance instance =
      engine.start(WorkflowBuilder{"slow"}.then("Open", nothing).then("Hold", hold).at_most_once().build());
  const std::string id = to_string(instance.id());
  began.get_future().wait();

  CHECK(column(parsed({"list"}), "status") == Texts{"running"});
  CHECK(column(parsed({"show", id})["running"], "step") == Texts{"Hold"});
  CHECK_THAT(line_with(text({"show", id}), "Hold"), has("►") && has("running"));
  CHECK(parsed({"history", id}).back()["kind"] == "step_started");
  const std::string copy = dir / "copy.db";
  CHECK(parsed({"backup", copy})["backup"] == copy);
  CHECK_THAT(text({"backup", dir / "second.db"}), has("Copied"));
  check_refused(run({"backup", copy}), "already exists");

  may_end.set_value();
  instance.wait();
  CHECK(parsed({"show", id})["steps"] == json{"Open", "Hold"});
  CHECK(json::parse(command({"show", id, "--store", copy, "--json"}).out)["steps"] == json{"Open"});
}

TEST_CASE_METHOD(Desk, "what was acknowledged before a SIGKILL is there") {
  Process host{[&] {
    Engine engine{{.store = sqlite_store(file)}};
    engine.run(quick());
    engine.start(approval(), {total = 7});
    engine.wait_idle();
    if (write(STDOUT_FILENO, "stored", 6) == 6) pause();
  }};
  REQUIRE(host.await("stored"));
  REQUIRE(host.kill().status == 128 + SIGKILL);
  const std::string before = bytes_of(file) + bytes_of(file + "-wal");

  const json all = parsed({"list"});
  REQUIRE(column(all, "status") == Texts{"completed", "waiting"});
  CHECK(parsed({"show", all[1]["id"]})["variables"]["total"] == 7);
  CHECK(parsed({"history", all[1]["id"]}).back()["kind"] == "wait_started");
  CHECK((bytes_of(file) + bytes_of(file + "-wal") == before));
}

TEST_CASE_METHOD(Desk, "a damaged record is an incident, and the others are listed") {
  const Texts ids{add(approval()), add(quick())};
  execute("UPDATE map SET value = x'01ff' WHERE key = (SELECT min(key) FROM map WHERE key > x'000069')");

  CHECK(column(parsed({"list"}), "status") == Texts{"incident", "completed"});
  CHECK(column(parsed({"list", "--status", "incident"}), "id") == Texts{ids[0]});
  CHECK_THAT(line_with(text({"list"}), ids[0]), has("is damaged"));
  CHECK_THAT(text({"show", ids[0]}), has("incident") && has("is damaged"));
  check_refused(run({"history", ids[0]}), "is damaged");
}

TEST_CASE_METHOD(Desk, "a damaged log is an error, after what the records say") {
  const std::string id = add(quick());
  execute("INSERT INTO log SELECT coalesce(max(id), 0) + 1, x'01ff' FROM log");

  const Ran ran = run({"list"});
  CHECK(ran.status == 2);
  CHECK_THAT(ran.out, has(id));
  CHECK_THAT(ran.err, has("of the log") && has("lacks the newest facts"));
}

TEST_CASE_METHOD(Desk, "text from users stays text") {
  // A colour, a bell, a new line, an 8-bit CSI, a right-to-left override, a delete, and a byte that is not UTF-8.
  const std::string hostile = "é\x1b[31m\a\n\xc2\x9b\xe2\x80\xae\x7f\xff{}";  // NOLINT(misc-misleading-bidirectional)
  const std::string huge(1'000'000, 'x');
  const Var<std::string> odd{hostile};
  const auto fail = [&](Context&) { throw Failure{hostile, hostile + huge}; };
  const std::string id =
      add(WorkflowBuilder{hostile}.then(hostile, fail).build(), {note = huge, odd = hostile}, Key{hostile});

  const auto check_is_safe = [](const std::string& out) {
    for (const char* raw : {"\x1b", "\a", "\xc2\x9b", "\x80\xae", "\x7f", "\xff"})
      CHECK(out.find(raw) == std::string::npos);
  };
  for (Texts call : {Texts{"list"}, Texts{"show", id}, Texts{"history", id}}) {
    const std::string table = text(call);
    check_is_safe(table);
    CHECK_THAT(table, has(R"(é\x1b[31m\x07\n\x9b\u202e)") && has("…"));
    CHECK(table.size() < 3000);
    call.emplace_back("--json");
    check_is_safe(text(call));
  }
  check_is_safe(run({"show", hostile}).err);
  const json shown = parsed({"show", id});
  CHECK((shown["variables"]["note"] == huge));
  CHECK(shown["key"] == hostile.substr(0, hostile.size() - 3) + "\uFFFD{}");
}

TEST_CASE_METHOD(Desk, "a bad call or file is refused with its cause") {
  const std::string unknown(32, '0');
  check_refused(run({"list"}), "does not exist");
  check_refused(run({"backup", dir / "copy.db"}), "does not exist");
  CHECK(std::filesystem::is_empty(dir.path()));
  std::ofstream{file} << std::string(200, 'x');
  check_refused(run({"list"}), "not a");
  std::filesystem::remove(file);

  add(quick());
  check_refused(command({}), "--help");
  check_refused(command({"lsit"}), "lsit");
  check_refused(command({"list"}), "--store is required");
  check_refused(run({"show"}), "ID is required");
  check_refused(run({"show", "17"}), "not an instance id");
  check_refused(run({"show", unknown}), "has no instance");
  check_refused(run({"history", std::string(32, 'f')}), "has no instance");
  check_refused(run({"list", "--status", "done"}), "one of running, waiting");
  for (const char* time : {"yesterday", "2027-02-30", "2027-01-02T25:00", "9999-01-01"})
    check_refused(run({"list", "--since", time}), "not a time");
  for (const char* limit : {"0", "-1", "2x", "99999999999999999999"})
    check_refused(run({"list", "--limit", limit}), "--limit");
}

TEST_CASE_METHOD(Desk, "a URL is refused, and its password is not repeated") {
  for (const char* url : {"redis://:secret@/0", "postgresql://ada:secret@/orders"}) {
    check_refused(command({"list", "--store", url}), "not supported by this build");
    for (const Ran& ran : {command({"list", "--store", url}), run({"show", url}), run({"list", url})})
      CHECK_THAT(ran.err, has("://") && !has("secret"));
  }
}

TEST_CASE("the command describes itself") {
  CHECK_THAT(command({"--version"}).out, has("loomwork 0."));
  const Ran help = command({"--help"});
  CHECK(help.status == 0);
  CHECK_THAT(help.out, has("list") && has("show") && has("history") && has("backup"));
  CHECK_THAT(command({"list", "--help"}).out, has("--since TIME"));
}

TEST_CASE_METHOD(Desk, "order_close goes on after it is killed", "[order_close]") {
  const auto launch = [&] { return Process::of(LOOMWORK_ORDER_CLOSE, {"--store", file}); };
  Process first = launch();
  REQUIRE(first.await("end   OpenOrder"));
  REQUIRE(first.kill().status == 128 + SIGKILL);
  const std::string id = parsed({"list", "--status", "running"}).at(0)["id"];

  const Ran second = launch().finish();
  CHECK(second.status == 0);
  CHECK_THAT(second.out, has(id + " was left unfinished") && !has("OpenOrder") && has("status succeeded"));
  const json shown = parsed({"show", id});
  CHECK(shown["steps"].size() == 4);
  CHECK(shown["variables"]["order"]["status"] == "succeeded");
  CHECK_THAT(text({"show", id}), has("interrupted"));
  CHECK_THAT(launch().finish().out, has("closed already") && has("loomwork show " + id + " --store " + file));
}
