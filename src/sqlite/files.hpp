// What the store asks of the file system, apart from SQLite. Nothing here opens a database that may be in use: closing
// any descriptor of it would drop the locks that SQLite holds in this process.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <loomwork/support/config.hpp>
#include <optional>
#include <string>

namespace loomwork::detail::sqlite {

using Status = struct stat;

/// What messages call the store at this path.
[[nodiscard]] std::string store_name(const std::filesystem::path& path);

/// Absolute and free of symbolic links, so that all the names of one file agree. Only the folder has to exist.
[[nodiscard]] std::string real_path(const std::filesystem::path& path);
[[nodiscard]] std::string folder_of(const std::string& path);

/// Empty if nothing is there. Throws unless it is a regular file.
[[nodiscard]] std::optional<Status> file_status(const std::string& path);
[[nodiscard]] bool has_content(const std::string& path);
[[nodiscard]] bool may_write(const std::string& path);
void remove_file(const std::string& path);
void sync_folder(const std::string& path);

/// The sole right to write a database, as a flock on "<database>-lock". The kernel drops it if the process dies.
class FileLock : Pinned {
 public:
  explicit FileLock(const std::string& database);
  ~FileLock();

 private:
  std::string path_;
  int descriptor_ = -1;
};

/// An empty file to be filled and then given its real name. It is removed if that never happens.
/// Close every connection to it before that, and before destroying it.
class DraftFile : Pinned {
 public:
  /// With a `model`, it is open to nobody that the model is closed to.
  DraftFile(std::string path, const std::optional<Status>& model);
  ~DraftFile();

  [[nodiscard]] const std::string& path() const { return path_; }

  /// Both sync the file, but not its folder.
  void replace(const std::string& target);
  /// False if the name is taken.
  [[nodiscard]] bool publish(const std::string& target);

 private:
  void sync_and_close();

  std::string path_;
  int descriptor_;
};

}  // namespace loomwork::detail::sqlite
