#include "helper/files.hpp"

#include <linux/magic.h>
#include <sys/statfs.h>

#include <climits>
#include <cstdio>

#include "base/text.hpp"

namespace sbx::helper {
namespace {

bool is_in_proc(int fd) {
  struct statfs status{};
  return ::fstatfs(fd, &status) != 0 || status.f_type == PROC_SUPER_MAGIC;
}

// A place in the tree: a directory, and a name in it that is not a link, unless it was asked for.
struct Place {
  Fd dir;
  std::string name;
};

void push_components(std::string_view path, std::vector<std::string>& pending) {
  const auto components = split(path, '/');
  pending.insert(pending.end(), components.rbegin(), components.rend());
}

// Walks the path one name at a time, and never through /proc: there the daemon's rights are more
// than a command's, and links lead to its own descriptors. openat2 would do most of this, but the
// set-id filter has to hide it.
Result<Place> resolve(const std::string& path, bool follow, bool make_parents) {
  if (path.size() >= PATH_MAX) return system_error("open", {}, ENAMETOOLONG);
  Fd dir = SBX_TRY(open_at(AT_FDCWD, "/", O_PATH));
  std::vector<std::string> pending;
  push_components(path, pending);
  for (int links = 0; !pending.empty();) {
    std::string name = std::move(pending.back());
    pending.pop_back();
    const bool last = pending.empty();
    if (last && !follow) return Place{std::move(dir), std::move(name)};

    auto next = open_at(dir.get(), name, O_PATH | O_NOFOLLOW);
    if (!next && next.error().number == ENOENT && !last && make_parents) {
      if (::mkdirat(dir.get(), name.c_str(), 0755) != 0 && errno != EEXIST)
        return system_error("mkdir");
      next = open_at(dir.get(), name, O_PATH | O_NOFOLLOW);
    }
    if (!next && !last) return next.error();
    if (next && S_ISLNK(SBX_TRY(stat_of(next->get())).st_mode)) {
      if (++links > 40) return system_error("open", {}, ELOOP);
      const std::string target = SBX_TRY(read_link(next->get(), ""));
      if (target.starts_with('/')) dir = SBX_TRY(open_at(AT_FDCWD, "/", O_PATH));
      push_components(target, pending);
      continue;
    }
    if (next && is_in_proc(next->get())) return system_error("open", {}, EACCES);
    if (last) return Place{std::move(dir), std::move(name)};
    dir = next.take();
  }
  return Place{std::move(dir), "."};
}

}  // namespace

Result<Fd> open_file(const wire::OpenFile& request) {
  using enum wire::OpenFile::Purpose;
  const bool writing = request.purpose == Write;
  if (writing && request.path.ends_with('/')) return system_error("open", {}, EISDIR);
  const Place place = SBX_TRY(resolve(request.path, request.follow, writing));
  // Non-blocking, or a FIFO or a lease would hold the daemon.
  const int flags = O_NOFOLLOW | O_NONBLOCK | O_NOCTTY |
                    (writing                   ? O_WRONLY | O_CREAT | O_TRUNC
                     : request.purpose == List ? O_DIRECTORY
                                               : 0);
  Fd file = SBX_TRY(open_at(place.dir.get(), place.name, flags, request.mode < 0 ? 0666 : 0600));
  const mode_t mode = SBX_TRY(stat_of(file.get())).st_mode;
  if (is_in_proc(file.get())) return system_error("open", {}, EACCES);
  if (request.purpose == List) return file;
  if (!S_ISREG(mode)) return system_error("open", {}, S_ISDIR(mode) ? EISDIR : ENXIO);
  if (writing && request.mode >= 0) {
    SBX_TRY(check(::fchmod(file.get(), static_cast<mode_t>(request.mode)), "chmod"));
  }
  return file;
}

Status change_file(const wire::ChangeFile& request) {
  using enum wire::ChangeFile::Action;
  const bool makes = request.action == MakeDirectory || request.action == Link;
  const Place place = SBX_TRY(resolve(request.path, request.action == MakeDirectory, makes));
  const int dir = place.dir.get();
  const char* name = place.name.c_str();
  switch (request.action) {
    case MakeDirectory:
      return make_directories(dir, place.name);
    case SetMode: {
      const Fd directory = SBX_TRY(open_at(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
      return check(::fchmod(directory.get(), request.mode), "chmod");
    }
    case Link:
      return check(::symlinkat(request.other.c_str(), dir, name), "link");
    case Remove:
      if (::unlinkat(dir, name, 0) == 0) return {};
      return check(errno == EISDIR ? ::unlinkat(dir, name, AT_REMOVEDIR) : -1, "remove");
    case Rename:
      break;
  }
  const Place other = SBX_TRY(resolve(request.other, false, false));
  return check(::renameat(dir, name, other.dir.get(), other.name.c_str()), "rename");
}

Result<wire::StatFile::Reply> stat_file(const wire::StatFile& request) {
  const Place place = SBX_TRY(resolve(request.path, request.follow, false));
  struct stat status{};
  SBX_TRY(
      check(::fstatat(place.dir.get(), place.name.c_str(), &status, AT_SYMLINK_NOFOLLOW), "stat"));
  return wire::StatFile::Reply{status.st_mode, status.st_size, status.st_mtim.tv_sec,
                               status.st_mtim.tv_nsec};
}

}  // namespace sbx::helper
