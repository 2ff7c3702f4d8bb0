#include "volumes/startup_files.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

namespace sbx::volumes {
namespace {

struct StartupFile {
  const char* name;
  std::string_view text;
};

// Unlike Debian's, this .bashrc does not return early in a script, so lines that are added to it
// take effect at `source ~/.bashrc`.
constexpr std::array kStartupFiles{
    StartupFile{".bashrc", "# Read by interactive and login shells, and by `source ~/.bashrc`.\n"},
    StartupFile{".profile",
                "# Read by login shells.\n"
                "if [ -n \"${BASH_VERSION-}\" ] && [ -f ~/.bashrc ]; then . ~/.bashrc; fi\n"},
};

// One time for all, so that a restore gives back exactly what was there.
constexpr timespec kWritten{1'700'000'000, 0};

// Removing one on the host would detach the mount.
bool is_mount_point(const char* name, const std::vector<isolation::Mount>& mounts) {
  return std::ranges::count(mounts, std::string(isolation::kHome) + "/" + name,
                            &isolation::Mount::target) != 0;
}

bool is_unchanged(const std::string& path, std::string_view text) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0 || status.st_mode != (S_IFREG | 0644) ||
      status.st_nlink != 1 || status.st_mtim.tv_sec != kWritten.tv_sec ||
      status.st_mtim.tv_nsec != 0 || static_cast<std::size_t>(status.st_size) != text.size()) {
    return false;
  }
  const auto file = open_at(AT_FDCWD, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  const auto content = file ? read_all(file->get(), text.size()) : file.error();
  return content && *content == text;
}

}  // namespace

void add_startup_files(const std::string& home, const link::Identity& user) {
  for (const auto& [name, text] : kStartupFiles) {
    const auto file = open_at(AT_FDCWD, home + "/" + name, O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (!file) continue;
    const bool whole = ::fchmod(file->get(), 0644) == 0 &&  // whatever the umask
                       (!user.privileged || ::fchown(file->get(), user.uid, user.gid) == 0) &&
                       write_all(file->get(), text) &&
                       ::futimens(file->get(), std::array{kWritten, kWritten}.data()) == 0;
    if (!whole) ::unlink((home + "/" + name).c_str());
  }
}

void remove_startup_files(const std::string& home, const std::vector<isolation::Mount>& mounts) {
  for (const StartupFile& file : kStartupFiles) {
    if (!is_mount_point(file.name, mounts)) ::unlink((home + "/" + file.name).c_str());
  }
}

std::vector<std::string> unchanged_startup_files(const std::string& home) {
  std::vector<std::string> names;
  for (const auto& [name, text] : kStartupFiles) {
    if (is_unchanged(home + "/" + name, text)) names.emplace_back(name);
  }
  return names;
}

StartupFilesAside::StartupFilesAside(const std::string& home, std::string elsewhere,
                                     const std::vector<isolation::Mount>& mounts) {
  elsewhere += "/";
  for (const auto& [name, text] : kStartupFiles) {
    const std::string from = home + "/" + name;
    const std::string to = elsewhere + name;
    if (!is_mount_point(name, mounts) && is_unchanged(from, text) &&
        ::rename(from.c_str(), to.c_str()) == 0) {
      moved_.emplace_back(from, to);
    }
  }
}

StartupFilesAside::~StartupFilesAside() {
  for (const auto& [from, to] : moved_) {
    // Unlike a rename, a link never replaces what a process that woke itself has written since.
    (void)!::link(to.c_str(), from.c_str());
    ::unlink(to.c_str());
  }
}

}  // namespace sbx::volumes
