// The loomwork command: its arguments, its streams and its exit status.
#include <CLI/CLI.hpp>
#include <iostream>
#include <loomwork/sqlite.hpp>
#include <span>

#include "arguments.hpp"
#include "printable.hpp"
#include "render.hpp"

namespace loomwork::cli {
namespace {

constexpr int exit_error = 2;

struct Call {
  std::filesystem::path store;
  std::filesystem::path destination;
  Format format = Format::table;
  Filter filter;
  InstanceId id;
};

/// What could be read has been printed by now, and the exit status must still say that it is not all.
void require_whole(const std::string& log_damage) {
  if (!log_damage.empty()) throw StoreDamaged{log_damage + "; the output lacks the newest facts"};
}

void list(const Call& call) {
  const Page page = list_instances(call.store, call.filter);
  std::cout << render_list(page, call.format);
  if (page.has_more) {
    if (call.format == Format::table) std::cout << '\n';
    (call.format == Format::table ? std::cout : std::cerr)
        << "There are more. For the next page, use --after " << page.instances.back().id << '\n';
  }
  require_whole(page.log_damage);
}

void show(const Call& call) {
  const Details details = inspect(call.store, call.id);
  std::cout << render_instance(details, std::chrono::system_clock::now(), call.format);
  require_whole(details.log_damage);
}

void history(const Call& call) {
  const Details details = inspect(call.store, call.id);
  if (!details.overview.damage.empty()) throw StoreDamaged{details.overview.damage};
  std::cout << render_history(details, call.format);
  require_whole(details.log_damage);
}

void backup(const Call& call) {
  backup_sqlite(call.store, call.destination);
  std::cout << render_backup(call.store, call.destination, std::filesystem::file_size(call.destination), call.format);
}

/// An argument whose text `convert` turns into `value`.
template <class Value, class Convert>
CLI::Option* add(CLI::App& command, const std::string& name, const char* type, Value& value, Convert convert,
                 const std::string& help) {
  const auto take = [&value, name, convert](const std::string& text) { value = convert(name, text); };
  return command.add_option_function<std::string>(name, take, help)->type_name(type);
}

CLI::App& add_command(CLI::App& app, Call& call, const char* name, void (*run)(const Call&), const char* help) {
  CLI::App& command = *app.add_subcommand(name, help)->footer("");
  add(command, "--store", "FILE", call.store, file_from, "The SQLite store, which is only read")->required();
  command.add_flag_callback("--json", [&call] { call.format = Format::json; }, "Print JSON, with nothing cut");
  command.callback([&call, run] { run(call); });
  return command;
}

void describe(CLI::App& app, Call& call) {
  app.set_version_flag("--version", "loomwork " LOOMWORK_CLI_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);

  CLI::App& lists = add_command(app, call, "list", list, "List instances, the oldest first");
  Filter& filter = call.filter;
  lists.add_option("--workflow", filter.workflow, "Only those of this workflow")->type_name("NAME");
  add(lists, "--status", "STATUS", filter.status, status_from, "Only those with this status");
  add(lists, "--since", "TIME", filter.started_from, time_from, "Only those started at or after this time");
  add(lists, "--until", "TIME", filter.started_before, time_from, "Only those started before this time");
  add(lists, "--after", "ID", filter.after, id_from, "Begin after this instance, the last of the page before");
  add(lists, "--limit", "N", filter.limit, count_from, "At most this many; 100 unless given");
  lists.footer("A STATUS is one of " + status_names() +
               ".\nA TIME is such as 2027-01-02 or 2027-01-02T15:04:05Z, and is in UTC unless it has an offset.");

  CLI::App& shows = add_command(app, call, "show", show, "Show an instance: its timeline, waits and variables");
  CLI::App& tells = add_command(app, call, "history", history, "Print all that has happened to an instance");
  for (CLI::App* command : {&shows, &tells})
    add(*command, "ID", "", call.id, id_from, "The instance, as list prints it")->required();

  CLI::App& copies = add_command(app, call, "backup", backup, "Copy a store as it is at one moment");
  add(copies, "DESTINATION", "", call.destination, file_from, "The new file, which must not exist")->required();

  app.footer(
      "Examples:\n"
      "  loomwork list --store orders.db --status incident\n"
      "  loomwork show ID --store orders.db\n"
      "  loomwork backup --store orders.db monday.db\n\n"
      "Each works beside a running engine. The exit status is 0, or 2 after an error.");
}

/// A message may quote any argument, and a URL in the wrong place still has its password.
std::string without_urls(std::string message, std::span<char*> arguments) {
  for (const std::string_view argument : arguments) {
    const std::size_t scheme = argument.find("://");
    if (scheme == std::string_view::npos || argument.ends_with("://")) continue;
    const std::string_view rest = argument.substr(scheme);
    constexpr std::string_view hidden = "://…";
    for (std::size_t at = message.find(rest); at != std::string::npos; at = message.find(rest, at + hidden.size()))
      message.replace(at, rest.size(), hidden);
  }
  return message;
}

int run(std::span<char*> arguments) {
  const auto fail = [&](const std::string& message) {
    std::cerr << "loomwork: " << printable(without_urls(message, arguments)) << '\n';
    return exit_error;
  };
  CLI::App app{"Looks into the store of a loomwork engine.", "loomwork"};
  Call call;
  describe(app, call);
  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
    if (app.get_subcommands().empty()) return fail("give one of list, show, history and backup; see loomwork --help");
  } catch (const CLI::Success& request) {
    app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto commands = app.get_subcommands();
    return fail(detail::concat(
        {error.what(), "; see loomwork ", commands.empty() ? "" : commands.front()->get_name() + " ", "--help"}));
  } catch (const std::exception& error) {
    return fail(error.what());
  }
  return std::cout.flush() ? 0 : fail("cannot write to the standard output");
}

}  // namespace
}  // namespace loomwork::cli

int main(int argc, char** argv) { return loomwork::cli::run({argv, static_cast<std::size_t>(argc)}); }
