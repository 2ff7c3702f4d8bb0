#include "helper/files.hpp"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <array>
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

// What to do about a missing directory on the way.
enum class Parents : std::uint8_t {
  Needed,
  Made,
  Sought,  // the first one that is missing is the Place
};

void push_components(std::string_view path, std::vector<std::string>& pending) {
  const auto components = split(path, '/');
  pending.insert(pending.end(), components.rbegin(), components.rend());
}

// Walks the path one name at a time, and never through /proc: there the daemon's rights are more
// than a command's, and links lead to its own descriptors. openat2 would do most of this, but the
// set-id filter has to hide it.
Result<Place> resolve(const std::string& path, bool follow, Parents parents = Parents::Needed) {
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
    if (!next && next.error().number == ENOENT && !last && parents != Parents::Needed) {
      if (parents == Parents::Sought) return Place{std::move(dir), std::move(name)};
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

// By descriptor, since a call by name would follow a link that has taken the name meanwhile.
Result<Fd> open_entry(int dir, const std::string& name) {
  return open_at(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
}

bool can_have_attributes(const struct stat& status) {
  return S_ISREG(status.st_mode) || S_ISDIR(status.st_mode);
}

// None, if the user may not read the entry.
std::vector<wire::Attribute> attributes_of(const Place& place) {
  std::vector<wire::Attribute> found;
  const auto entry = open_entry(place.dir.get(), place.name);
  if (!entry || is_in_proc(entry->get())) return found;
  const auto fetch = [](std::size_t most, const auto& call) -> std::optional<std::string> {
    const ssize_t needed = call(nullptr, 0);
    if (needed < 0 || static_cast<std::size_t>(needed) > most) return {};
    std::string text(static_cast<std::size_t>(needed), '\0');
    const ssize_t size = needed == 0 ? 0 : call(text.data(), text.size());
    if (size < 0) return {};
    return text.substr(0, static_cast<std::size_t>(size));
  };
  const std::string names = fetch(XATTR_LIST_MAX, [&](char* to, std::size_t size) {
                              return ::flistxattr(entry->get(), to, size);
                            }).value_or("");
  std::size_t room = wire::Attribute::kMostBytes;
  for (const std::string_view each : split(names, '\0')) {
    const std::string name(each);
    const std::size_t cost = name.size() + wire::Attribute::kOverhead;
    if (!name.starts_with("user.") || cost > room) continue;
    const auto value = fetch(room - cost, [&](char* to, std::size_t size) {
      return ::fgetxattr(entry->get(), name.c_str(), to, size);
    });
    if (!value) continue;
    room -= cost + value->size();
    found.push_back({name, *value});
  }
  return found;
}

Status set_attributes(int entry, const std::vector<wire::Attribute>& attributes) {
  for (const auto& [name, value, is_removed] : attributes) {
    if (!is_removed) {
      SBX_TRY(check(::fsetxattr(entry, name.c_str(), value.data(), value.size(), 0), "setxattr"));
    } else if (::fremovexattr(entry, name.c_str()) != 0 && errno != ENODATA) {
      return system_error("removexattr");
    }
  }
  return {};
}

// The mode comes after the owner, whose change clears set-id bits.
Status set_metadata(int dir, const char* name, const wire::ChangeFile& wanted) {
  constexpr auto kKeep = wire::ChangeFile::kKeep;
  struct stat status{};
  SBX_TRY(check(::fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW), "stat"));
  if (!wanted.attributes.empty()) {
    if (!can_have_attributes(status)) return system_error("setxattr", {}, EPERM);
    SBX_TRY(set_attributes(SBX_TRY(open_entry(dir, name)).get(), wanted.attributes));
  }
  if (wanted.uid != kKeep || wanted.gid != kKeep)
    SBX_TRY(check(::fchownat(dir, name, wanted.uid, wanted.gid, AT_SYMLINK_NOFOLLOW), "chown"));
  if (wanted.mode != kKeep && !S_ISLNK(status.st_mode))
    SBX_TRY(check(::fchmod(SBX_TRY(open_entry(dir, name)).get(), wanted.mode), "chmod"));
  if (wanted.mtime < 0) return {};
  const timespec time{wanted.mtime / 1'000'000'000, wanted.mtime % 1'000'000'000};
  const std::array times{time, time};
  return check(::utimensat(dir, name, times.data(), AT_SYMLINK_NOFOLLOW), "touch");
}

// A read-only mount comes first, as it does for open. Without faccessat2 the rights go unchecked.
Status check_rights(int dir, const std::string& name, int rights) {
  const Fd entry = SBX_TRY(open_at(dir, name, O_PATH | O_NOFOLLOW));
  struct statfs system{};
  SBX_TRY(check(::fstatfs(entry.get(), &system), "stat"));
  if ((system.f_flags & ST_RDONLY) != 0) return system_error("open", {}, EROFS);
  const long allowed =
      ::syscall(SYS_faccessat2, entry.get(), "", rights, AT_EACCESS | AT_EMPTY_PATH);
  return allowed == 0 || errno == ENOSYS ? Status() : system_error("open");
}

// It asks, and does not open: an overlay would copy the file up, and a watch would see a change.
Status check_write(const wire::ChangeFile& request) {
  if (request.path.ends_with('/')) return system_error("open", {}, EISDIR);
  const Place place = SBX_TRY(resolve(request.path, true, Parents::Sought));
  struct stat status{};
  if (::fstatat(place.dir.get(), place.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0)
    return errno == ENOENT ? check_rights(place.dir.get(), ".", W_OK | X_OK) : system_error("open");
  if (!S_ISREG(status.st_mode))
    return system_error("open", {}, S_ISDIR(status.st_mode) ? EISDIR : ENXIO);
  SBX_TRY(check_rights(place.dir.get(), place.name, W_OK));
  const bool may_chmod = ::geteuid() == 0 || ::geteuid() == status.st_uid;
  if (request.mode == wire::ChangeFile::kKeep || may_chmod) return {};
  return system_error("chmod", {}, EPERM);
}

}  // namespace

Result<Fd> open_file(const wire::OpenFile& request) {
  using enum wire::OpenFile::Purpose;
  const bool writing = request.purpose == Write;
  if (writing && request.path.ends_with('/')) return system_error("open", {}, EISDIR);
  const Place place =
      SBX_TRY(resolve(request.path, request.follow, writing ? Parents::Made : Parents::Needed));
  // Non-blocking, or a FIFO or a lease would hold the daemon.
  const int flags = O_NOFOLLOW | O_NONBLOCK | O_NOCTTY |
                    (writing ? O_WRONLY | O_CREAT | (request.append ? O_APPEND : O_TRUNC)
                     : request.purpose == List ? O_DIRECTORY
                                               : 0);
  Fd file = SBX_TRY(open_at(place.dir.get(), place.name, flags, request.mode < 0 ? 0666 : 0600));
  const mode_t mode = SBX_TRY(stat_of(file.get())).st_mode;
  if (is_in_proc(file.get())) return system_error("open", {}, EACCES);
  if (request.purpose == List) return file;
  if (!S_ISREG(mode)) return system_error("open", {}, S_ISDIR(mode) ? EISDIR : ENXIO);
  // The host does the writing, and if it is root the kernel would leave these bits.
  if (request.append && (mode & (S_ISUID | S_ISGID)) != 0) return system_error("open", {}, EPERM);
  if (writing && request.mode >= 0) {
    SBX_TRY(check(::fchmod(file.get(), static_cast<mode_t>(request.mode)), "chmod"));
  }
  return file;
}

Status change_file(const wire::ChangeFile& request) {
  using enum wire::ChangeFile::Action;
  if (request.action == CheckWrite) return check_write(request);
  const bool makes =
      request.action == MakeDirectory || request.action == Link || request.action == HardLink;
  const Place place = SBX_TRY(resolve(request.path, request.action == MakeDirectory,
                                      makes ? Parents::Made : Parents::Needed));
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
    case SetMetadata:
      return set_metadata(dir, name, request);
    case CheckWrite:
    case Rename:
    case HardLink:
      break;
  }
  const Place other = SBX_TRY(resolve(request.other, false));
  if (request.action == HardLink)
    return check(::linkat(other.dir.get(), other.name.c_str(), dir, name, 0), "link");
  return check(::renameat(dir, name, other.dir.get(), other.name.c_str()), "rename");
}

Result<wire::StatFile::Reply> stat_file(const wire::StatFile& request) {
  const Place place = SBX_TRY(resolve(request.path, request.follow));
  struct stat status{};
  SBX_TRY(
      check(::fstatat(place.dir.get(), place.name.c_str(), &status, AT_SYMLINK_NOFOLLOW), "stat"));
  wire::StatFile::Reply reply{status.st_mode,         status.st_size, status.st_mtim.tv_sec,
                              status.st_mtim.tv_nsec, status.st_uid,  status.st_gid};
  if (S_ISLNK(status.st_mode)) {
    if (auto target = read_link(place.dir.get(), place.name)) reply.target = target.take();
  }
  if (!S_ISDIR(status.st_mode) && status.st_nlink > 1)
    reply.link_id = std::to_string(status.st_dev) + ":" + std::to_string(status.st_ino);
  if (request.with_attributes && can_have_attributes(status))
    reply.attributes = attributes_of(place);
  return reply;
}

}  // namespace sbx::helper
