#include "instance/writers.hpp"

#include <linux/openat2.h>

#include <algorithm>
#include <array>

#include "base/processes.hpp"
#include "base/text.hpp"

namespace sbx::instance {
namespace {

constexpr std::string_view kDeleted = " (deleted)";

// A file that an overlay has copied up keeps its lower inode's number in /proc, and may have
// another where the store reads it. So these are also looked up by their paths.
class OverlaidFiles {
 public:
  explicit OverlaidFiles(const volumes::Volumes& volumes) {
    if (volumes.image() != nullptr) tops_.emplace_back("/", volumes.overlay() + "/upper");
    for (const volumes::Directory& tree : volumes.directories().saved()) {
      if (!tree.layer.empty()) tops_.emplace_back(tree.inside + "/", tree.path);
    }
  }

  [[nodiscard]] bool empty() const { return tops_.empty(); }

  // False if `path`, as /proc spells it, may be that of a file which cannot be found by it.
  [[nodiscard]] bool add(const std::string& path, std::unordered_set<ino_t>& inodes) const {
    constexpr std::array kElsewhere{"/dev/", "/proc/", "/SYSV", "/memfd:"};
    if (std::ranges::any_of(kElsewhere, [&](const char* start) { return path.starts_with(start); }))
      return true;
    for (const auto& [inside, directory] : tops_) {
      if (!path.starts_with(inside)) continue;
      if (path.ends_with(kDeleted) || path.find("\\012") != std::string::npos) return false;
      const auto top = open_at(AT_FDCWD, directory, O_PATH | O_DIRECTORY);
      const auto file = top ? open_resolving(top->get(), path.substr(inside.size()), O_PATH,
                                             RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH)
                            : top.error();
      const auto status = file ? stat_of(file->get()) : file.error();
      if (status) inodes.insert(status->st_ino);
      if (!status && status.error().number != ENOENT) return false;
    }
    return true;
  }

 private:
  std::vector<std::pair<std::string, std::string>> tops_;  // inside, and on the host
};

// A descriptor that waits in a socket's queue is open, but no process lists it, and /proc gives
// only the number of them.
Status check_none_queued(int proc, const std::string& socket_info) {
  if (number_after(SBX_TRY(read_file(proc, socket_info)), "scm_fds:") == 0) return {};
  return system_error("find", "the files in a socket's queue", ENOENT);
}

// Not every way of writing to an open file raises an event: cloning a range does not, nor splice
// before Linux 6.5.
Status find_open_files(link::Daemon& daemon, const OverlaidFiles& overlaid,
                       std::unordered_set<ino_t>& inodes) {
  const auto inspected = SBX_TRY(daemon.call_blocking(wire::Inspect{}));
  const int proc = inspected.fds.front().get();
  const ProcessTable processes = SBX_TRY(read_processes(proc));
  for (const auto& [pid, process] : processes) {
    if (process.is_ours() || process.dead()) continue;
    // Only its threads have descriptors then.
    if (process.state == 'Z') return system_error("list", "descriptors", EACCES);
    const Fd dir = SBX_TRY(open_at(proc, std::to_string(pid) + "/fd", O_RDONLY | O_DIRECTORY));
    const auto descriptors = SBX_TRY(list_directory(dir.get()));
    for (const DirectoryEntry& entry : descriptors) {
      struct stat status{};
      SBX_TRY(check(::fstatat(dir.get(), entry.name.c_str(), &status, 0), "stat", entry.name));
      if (S_ISSOCK(status.st_mode))
        SBX_TRY(check_none_queued(proc, std::to_string(pid) + "/fdinfo/" + entry.name));
      if (!S_ISREG(status.st_mode)) continue;
      inodes.insert(status.st_ino);
      if (overlaid.empty() || status.st_nlink == 0) continue;
      if (!overlaid.add(SBX_TRY(read_link(dir.get(), entry.name)), inodes))
        return system_error("find", "an open file", ENOENT);
    }
  }
  return {};
}

Status find_mapped_files(limits::Limiter& limiter, const OverlaidFiles& overlaid,
                         std::unordered_set<ino_t>& inodes) {
  const auto mapped = SBX_TRY(limiter.shared_mappings());
  for (const auto& [file, path] : mapped) {
    inodes.insert(file.second);
    if (!overlaid.add(path, inodes)) return system_error("find", "a mapped file", ENOENT);
  }
  return {};
}

}  // namespace

store::Writers find_writers(Sandbox& sandbox) {
  const OverlaidFiles overlaid(sandbox.volumes());
  store::Writers writers;
  writers.any_mapped = !sandbox.as_owner(
      [&] { return find_mapped_files(sandbox.limiter(), overlaid, writers.mapped); });
  writers.any_open =
      !sandbox.as_owner([&] { return find_open_files(*sandbox.daemon(), overlaid, writers.open); });
  return writers;
}

}  // namespace sbx::instance
