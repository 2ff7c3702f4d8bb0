#include "limits/disk.hpp"

#include <sys/statvfs.h>

#include <algorithm>
#include <set>

namespace sbx::limits {
namespace {

class TreeMeter {
 public:
  TreeMeter(double since, const LockedOpener& open_locked)
      : since_(since), open_locked_(open_locked) {}

  std::uint64_t measure(const std::string& path, const std::function<bool()>& give_up) {
    enter(AT_FDCWD, path);
    while (!levels_.empty() && !give_up()) {
      Level& level = levels_.back();
      if (level.directories.empty()) {
        leave();
      } else if (!level.fd && !reopen(levels_.size() - 1)) {
        level.directories.clear();
      } else {
        const std::string name = std::move(level.directories.back());
        level.directories.pop_back();
        enter(level.fd.get(), name);
      }
    }
    return total_;
  }

 private:
  // Only the top and the deepest few keep a descriptor; the others are found again by name.
  static constexpr std::size_t kOpenLevels = 32;
  struct Level {
    std::string name;
    Fd fd;
    std::vector<std::string> directories;
    ino_t inode = 0;
  };

  Result<Fd> open(int dir, const std::string& name, int flags) {
    auto opened = open_at(dir, name, flags | O_NOFOLLOW);
    if (opened || opened.error().number != EACCES) return opened;
    if (dir != AT_FDCWD) return open_locked_(dir, name, flags);
    const std::size_t slash = name.rfind('/');
    return open_locked_(SBX_TRY(open_at(dir, name.substr(0, slash + 1), O_PATH)).get(),
                        name.substr(slash + 1), flags);
  }

  // ".." leads elsewhere if the directory has moved meanwhile, and `reopen` is then the way back.
  void leave() {
    const Fd left = std::move(levels_.back().fd);
    levels_.pop_back();
    if (levels_.empty() || levels_.back().fd) return;
    auto above = open_at(left.get(), "..", O_PATH);
    const auto status = above ? stat_of(above->get()) : above.error();
    if (status && status->st_ino == levels_.back().inode) levels_.back().fd = above.take();
  }

  bool reopen(std::size_t depth) {
    for (std::size_t at = 1; at <= depth; ++at) {
      auto next = open(levels_[at - 1].fd.get(), levels_[at].name, O_PATH | O_DIRECTORY);
      if (at > 1 && at + kOpenLevels <= depth) levels_[at - 1].fd.reset();
      if (!next) return false;
      levels_[at].fd = next.take();
    }
    return true;
  }

  Result<struct stat> status_of(int dir, const std::string& name) {
    struct stat status{};
    if (::fstatat(dir, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) return status;
    if (errno != EACCES) return system_error("stat");
    return stat_of(SBX_TRY(open_locked_(dir, name, O_PATH)).get());
  }

  void enter(int parent, const std::string& name) {
    auto dir = open(parent, name, O_RDONLY | O_DIRECTORY);
    const auto entries = dir ? list_directory(dir->get()) : dir.error();
    if (!entries) return;
    Level level{name, dir.take(), {}};
    if (const auto own = stat_of(level.fd.get())) level.inode = own->st_ino;
    for (const DirectoryEntry& entry : *entries) {
      const auto status = status_of(level.fd.get(), entry.name);
      if (!status) continue;
      if (S_ISDIR(status->st_mode)) {
        level.directories.push_back(entry.name);
      } else if (status->st_nlink > 1 && !linked_.insert(status->st_ino).second) {
        continue;
      }
      // File times come from a clock that lags by up to a tick.
      const double changed = static_cast<double>(status->st_ctim.tv_sec) +
                             static_cast<double>(status->st_ctim.tv_nsec) / 1e9;
      if (changed + 0.01 < since_) continue;
      total_ += std::max(static_cast<std::uint64_t>(status->st_blocks) * 512, kLeastFileCost);
    }
    levels_.push_back(std::move(level));
    if (levels_.size() > kOpenLevels + 1) levels_[levels_.size() - kOpenLevels - 1].fd.reset();
  }

  double since_;
  const LockedOpener& open_locked_;
  std::uint64_t total_ = 0;
  std::vector<Level> levels_;
  std::set<ino_t> linked_;
};

}  // namespace

std::uint64_t measure_tree(const std::string& path, double since, const LockedOpener& open_locked,
                           const std::function<bool()>& give_up) {
  return TreeMeter(since, open_locked).measure(path, give_up);
}

FreeSpace free_space(const std::string& path) {
  struct statvfs system{};
  if (::statvfs(path.c_str(), &system) != 0) return {};
  // Btrfs has no fixed number of inodes, and reports none.
  return {system.f_bavail * system.f_frsize, system.f_files == 0 ? UINT64_MAX : system.f_favail};
}

}  // namespace sbx::limits
