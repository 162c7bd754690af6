// Copies a store to a new file.
#include <loomwork/sqlite.hpp>
#include <random>

#include "snapshot.hpp"

namespace loomwork {

void backup_sqlite(const std::filesystem::path& from, const std::filesystem::path& to) {
  using namespace detail::sqlite;
  const std::string name = store_name(from);
  trying_to("back up to " + detail::in_quotes(to.c_str()), name, [&] {
    const auto taken = [](const std::string& path) { return Cause{detail::in_quotes(path) + " already exists"}; };
    const std::string source = real_path(from);
    const std::string target = real_path(to);
    if (file_status(target)) throw taken(target);
    for (const char* suffix : {"-wal", "-journal"}) {  // SQLite would replay it into the copy.
      if (has_content(target + suffix)) throw taken(target + suffix);
    }
    DraftFile draft{target + "-partial-" + std::to_string(std::random_device{}()), file_status(source)};
    Snapshot{name, source}.copy_into(draft.path());
    if (!draft.publish(target)) throw taken(target);
    sync_folder(folder_of(target));
  });
}

}  // namespace loomwork
