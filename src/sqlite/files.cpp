// The POSIX calls behind files.hpp.
#include "files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <tuple>
#include <utility>

#include "cause.hpp"

namespace loomwork::detail::sqlite {
namespace {

namespace fs = std::filesystem;

constexpr mode_t usual_mode = 0644;  // As SQLite creates files.
constexpr int most_links = 40;       // As many as Linux follows.

bool names(const std::string& path, int descriptor) {
  Status named{};
  Status opened{};
  return ::stat(path.c_str(), &named) == 0 && ::fstat(descriptor, &opened) == 0 && named.st_dev == opened.st_dev &&
         named.st_ino == opened.st_ino;
}

void copy_access(int descriptor, const Status& model) {
  mode_t mode = model.st_mode & 0666U;
  if (::fchown(descriptor, model.st_uid, model.st_gid) != 0 &&
      ::fchown(descriptor, static_cast<uid_t>(-1), model.st_gid) != 0) {
    mode &= 0600U;  // Under another group, the same bits would admit other people.
  }
  std::ignore = ::fchmod(descriptor, mode | 0600U);  // If it fails, the file stays private.
}

}  // namespace

std::string store_name(const fs::path& path) { return concat({"SQLite store ", in_quotes(path.c_str())}); }

std::string real_path(const fs::path& path) {
  if (path.empty()) throw Cause{"the path is empty"};
  if (path == ":memory:") throw Cause{"it is not a file, so nothing would last; use memory_store()"};
  if (path.native().find('\0') != std::string::npos) throw Cause{"the path holds a zero byte"};
  std::error_code error;
  fs::path file = fs::absolute(path, error);
  if (error) throw system_failure("the current folder is unknown", error.value());
  if (fs::is_directory(file, error)) throw Cause{"it is a directory, not a file"};
  // One link at a time, since the last may point to a file that is yet to be created.
  for (int links = 0; links < most_links; ++links) {
    const fs::path folder = fs::canonical(file.parent_path(), error);
    const std::string about = concat({"the folder ", in_quotes(file.parent_path().native())});
    if (error == std::errc::no_such_file_or_directory) throw Cause{about + " does not exist"};
    if (error) throw system_failure(about + " is out of reach", error.value());
    file = folder / file.filename();
    const fs::path target = fs::read_symlink(file, error);
    if (error) return file;
    file = folder / target;
  }
  throw Cause{"its symbolic links form a loop"};
}

std::string folder_of(const std::string& path) { return fs::path{path}.parent_path(); }

std::optional<Status> file_status(const std::string& path) {
  Status status{};
  if (::stat(path.c_str(), &status) != 0) {
    const int error = errno;
    if (error == ENOENT) return std::nullopt;
    throw system_failure(in_quotes(path) + " is out of reach", error);
  }
  if (!S_ISREG(status.st_mode)) throw Cause{in_quotes(path) + " is not a regular file"};
  return status;
}

bool has_content(const std::string& path) {
  const std::optional<Status> status = file_status(path);
  return status && status->st_size > 0;
}

bool may_write(const std::string& path) { return ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0; }

void remove_file(const std::string& path) {
  const int error = ::unlink(path.c_str()) == 0 ? 0 : errno;
  if (error != 0 && error != ENOENT) throw system_failure(in_quotes(path) + " is in the way", error);
}

void sync_folder(const std::string& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const int error = descriptor >= 0 && ::fsync(descriptor) == 0 ? 0 : errno;
  if (descriptor >= 0) ::close(descriptor);
  // EINVAL is a file system that has no such thing.
  if (error != 0 && error != EINVAL) throw system_failure("the folder failed to sync", error);
}

FileLock::FileLock(const std::string& database) : path_(database + "-lock") {
  // A holder removes the file as it leaves, so a lock counts only if the file still has the name.
  while (true) {
    descriptor_ = ::open(path_.c_str(), O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, usual_mode);
    const int error = descriptor_ >= 0 && ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
    if (error == 0 && names(path_, descriptor_)) return;
    if (descriptor_ >= 0) ::close(descriptor_);
    if (error == EWOULDBLOCK) {
      throw Cause{"it is in use by another engine, in this process or another", Cause::Kind::busy};
    }
    if (error != 0) throw system_failure(in_quotes(path_) + " cannot be locked", error);
  }
}

FileLock::~FileLock() {
  if (names(path_, descriptor_)) ::unlink(path_.c_str());
  ::flock(descriptor_, LOCK_UN);  // Closing is not enough while a forked child shares the descriptor.
  ::close(descriptor_);
}

DraftFile::DraftFile(std::string path, const std::optional<Status>& model)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, model ? 0600 : usual_mode)) {
  if (descriptor_ < 0) {
    const int error = errno;
    throw system_failure(in_quotes(path_) + " cannot be created", error);
  }
  if (model) copy_access(descriptor_, *model);
}

DraftFile::~DraftFile() {
  ::unlink(path_.c_str());
  if (descriptor_ >= 0) ::close(descriptor_);
}

void DraftFile::sync_and_close() {
  if (::fsync(descriptor_) != 0) throw system_failure("the disk failed to sync", errno);
  ::close(std::exchange(descriptor_, -1));  // Under its real name, a connection may have locks on it.
}

void DraftFile::replace(const std::string& target) {
  sync_and_close();
  if (::rename(path_.c_str(), target.c_str()) != 0) throw system_failure("the new file cannot be named", errno);
}

bool DraftFile::publish(const std::string& target) {
  sync_and_close();
#ifdef RENAME_NOREPLACE
  // Some file systems have only this, and some only links.
  if (::renameat2(AT_FDCWD, path_.c_str(), AT_FDCWD, target.c_str(), RENAME_NOREPLACE) == 0) return true;
#endif
  if (::link(path_.c_str(), target.c_str()) == 0) return true;
  if (errno == EEXIST) return false;
  throw system_failure("the new file cannot be named", errno);
}

}  // namespace loomwork::detail::sqlite
