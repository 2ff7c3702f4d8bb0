#include "base/tree.hpp"

#include <linux/openat2.h>

#include "base/fd.hpp"

namespace sbx {
namespace {

// A directory on the way down, and the subdirectories that it still holds.
struct Level {
  dev_t device;
  ino_t inode;
  std::vector<std::string> directories;
};

Result<Fd> open_unlocked(int dir, const std::string& name) {
  constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
  auto opened = open_at(dir, name, kFlags);
  if (opened || opened.error().number != EACCES) return opened;
  const DelayForks delay;  // so as not to follow a link, the C library opens the entry
  if (::fchmodat(dir, name.c_str(), S_IRWXU, AT_SYMLINK_NOFOLLOW) != 0) return opened;
  return open_at(dir, name, kFlags);
}

// Whether `name` is gone. False means that it is a directory with something in it.
Result<bool> remove_entry(int dir, const std::string& name) {
  if (::unlinkat(dir, name.c_str(), 0) == 0 || errno == ENOENT) return true;
  // A mount point fails with EBUSY before ENOTEMPTY, so it is never entered.
  if (errno == EISDIR && ::unlinkat(dir, name.c_str(), AT_REMOVEDIR) == 0) return true;
  if (errno == ENOTEMPTY || errno == EEXIST) return false;
  return system_error("remove", name);
}

Result<Level> remove_files(int dir) {
  const struct stat status = SBX_TRY(stat_of(dir));
  if ((status.st_mode & S_IRWXU) != S_IRWXU) ::fchmod(dir, (status.st_mode & 0777) | S_IRWXU);
  Level level{status.st_dev, status.st_ino, {}};
  auto entries = SBX_TRY(list_directory(dir));
  for (DirectoryEntry& entry : entries) {
    if (!SBX_TRY(remove_entry(dir, entry.name))) level.directories.push_back(std::move(entry.name));
  }
  return level;
}

}  // namespace

Status empty_directory(int dir) {
  Fd current = SBX_TRY(open_at(dir, ".", O_RDONLY | O_DIRECTORY));
  std::vector<Level> levels;
  levels.push_back(SBX_TRY(remove_files(current.get())));
  for (;;) {
    if (!levels.back().directories.empty()) {
      current = SBX_TRY(open_unlocked(current.get(), levels.back().directories.back()));
      levels.push_back(SBX_TRY(remove_files(current.get())));
      continue;
    }
    levels.pop_back();
    if (levels.empty()) return {};
    // ".." leads elsewhere if the directory was moved meanwhile, so check where it led.
    current = SBX_TRY(open_at(current.get(), "..", O_RDONLY | O_DIRECTORY));
    const struct stat status = SBX_TRY(stat_of(current.get()));
    Level& level = levels.back();
    if (status.st_dev != level.device || status.st_ino != level.inode) {
      return system_error("remove", "a directory that is being moved", EBUSY);
    }
    const std::string& name = level.directories.back();
    SBX_TRY(check(::unlinkat(current.get(), name.c_str(), AT_REMOVEDIR), "remove", name));
    level.directories.pop_back();
  }
}

bool leave_only_directories(const std::string& path, std::size_t most) {
  const auto top = open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  if (!top) return false;
  std::vector<std::string> directories{"."};
  for (std::size_t next = 0; next < directories.size(); ++next) {
    const auto dir = open_resolving(top->get(), directories[next], O_RDONLY | O_DIRECTORY,
                                    RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
    const auto entries = dir ? list_directory(dir->get()) : dir.error();
    if (!entries) return false;
    for (const DirectoryEntry& entry : *entries) {
      const char* name = entry.name.c_str();
      if (::unlinkat(dir->get(), name, 0) == 0) continue;
      if (errno != EISDIR || directories.size() >= most) return false;
      // Overlayfs locks its work directory.
      if (::faccessat(dir->get(), name, R_OK, AT_EACCESS) != 0)
        (void)open_unlocked(dir->get(), name);
      directories.push_back(directories[next] + "/" + entry.name);
    }
  }
  return true;
}

Status remove_tree(int dir, const std::string& path) {
  if (SBX_TRY(remove_entry(dir, path))) return {};
  const Fd opened = SBX_TRY(open_unlocked(dir, path));
  // One that can be read may still refuse to be searched.
  ::fchmod(opened.get(), S_IRWXU);
  SBX_TRY(empty_directory(opened.get()));
  return check(::unlinkat(dir, path.c_str(), AT_REMOVEDIR), "remove", path);
}

}  // namespace sbx
