#include "instance/snapshots.hpp"

#include <linux/magic.h>
#include <sys/statfs.h>

#include <algorithm>
#include <future>

#include "base/processes.hpp"
#include "base/text.hpp"
#include "base/tree.hpp"
#include "instance/checkpoints.hpp"

namespace sbx::instance {
namespace {

using Paths = std::vector<std::string>;

// What follows `top` in each of the paths that lie below it.
Paths paths_below(const std::string& top, const Paths& paths) {
  Paths below;
  for (const std::string& path : paths) {
    if (path.starts_with(top + "/")) below.push_back(path.substr(top.size() + 1));
  }
  return below;
}

// The host sees a mount point as an empty directory, and removing that would detach the mount.
Paths mount_points_below(const Sandbox& sandbox, const std::string& inside) {
  Paths targets;
  targets.reserve(sandbox.volumes().mounts().size());
  for (const isolation::Mount& mount : sandbox.volumes().mounts()) targets.push_back(mount.target);
  return paths_below(inside, targets);
}

Result<store::Access> access_to(Sandbox& sandbox, const volumes::Directory& tree, int top) {
  store::Access access = private_access(sandbox.services(), tree.name);
  const struct stat status = SBX_TRY(stat_of(top));
  if (tree.borrowed) {
    access.host = true;
    access.avoided = SBX_TRY(state_directory_id(sandbox.services()));
    if (access.owner) access.owner = store::Owner{status.st_uid, status.st_gid};
  }
  for (const isolation::Mount& mount : sandbox.volumes().mounts()) {
    if (mount.source != tree.path) continue;
    if (mount.inode != 0 && (mount.inode != status.st_ino || mount.device != status.st_dev)) {
      return Error{Code::NotFound, "directory " + quote(tree.path) + " has been replaced"};
    }
    for (auto& path : mount_points_below(sandbox, mount.target)) {
      access.untouched.push_back(std::move(path));
    }
  }
  return access;
}

// Not every way of writing to an open file raises an event: cloning a range does not, nor splice
// before Linux 6.5.
Status find_open_files(link::Daemon& daemon, std::unordered_set<ino_t>& inodes) {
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
      if (S_ISREG(status.st_mode)) inodes.insert(status.st_ino);
    }
  }
  return {};
}

store::Writers find_writers(Sandbox& sandbox) {
  store::Writers writers;
  const auto mapped = sandbox.limiter().shared_mappings();
  writers.any_mapped = !mapped;
  if (mapped) {
    for (const auto& [device, inode] : *mapped) writers.mapped.insert(inode);
  }
  writers.any_open = !find_open_files(*sandbox.daemon(), writers.open);
  return writers;
}

// Empties the directory `name`, but for `kept` and the way to them. Anything else of that name
// goes.
Status empty_except(Services& services, int parent, const std::string& name, const Paths& kept) {
  constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
  auto opened = open_at(parent, name, kFlags);
  if (!opened && opened.error().number == EACCES) {
    opened = services.launcher->open_locked(parent, name, kFlags);
  }
  if (!opened && opened.error().number == ENOENT) return {};
  if (!opened && opened.error().number == ENOTDIR) return remove_tree(parent, name);
  const Fd dir = SBX_TRY(std::move(opened));
  const mode_t mode = SBX_TRY(stat_of(dir.get())).st_mode & 07777;
  if ((mode & S_IRWXU) != S_IRWXU)
    SBX_TRY(check(::fchmod(dir.get(), mode | S_IRWXU), "chmod", name));
  const auto entries = SBX_TRY(list_directory(dir.get()));
  for (const DirectoryEntry& entry : entries) {
    if (std::ranges::count(kept, entry.name) > 0) continue;
    const Paths below = paths_below(entry.name, kept);
    SBX_TRY(below.empty() ? remove_tree(dir.get(), entry.name)
                          : empty_except(services, dir.get(), entry.name, below));
  }
  return {};
}

}  // namespace

store::Access private_access(Services& services, std::string_view name) {
  store::Access access;
  const link::Identity& identity = services.identity;
  if (identity.privileged) access.owner = store::Owner{identity.uid, identity.gid};
  access.open_denied = [&services](int dir, const std::string& entry, int flags) {
    return services.launcher->open_locked(dir, entry, flags);
  };
  if (name == "home") access.untouched = {kHomeCache};
  return access;
}

Result<std::pair<dev_t, ino_t>> state_directory_id(const Services& services) {
  const std::string& path = services.state.path();
  struct stat status{};
  SBX_TRY(check(::stat(path.c_str(), &status), "stat", path));
  return std::pair(status.st_dev, status.st_ino);
}

std::vector<std::string> tree_names(const Sandbox& sandbox) {
  std::vector<std::string> names;
  std::ranges::transform(sandbox.volumes().directories().saved(), std::back_inserter(names),
                         &volumes::Directory::name);
  return names;
}

Result<store::Files> files_of(Sandbox& sandbox) {
  store::Files files;
  for (const volumes::Directory& tree : sandbox.volumes().directories().saved()) {
    Fd top = SBX_TRY(open_at(AT_FDCWD, tree.path, O_PATH | O_DIRECTORY | O_NOFOLLOW));
    store::Access access = SBX_TRY(access_to(sandbox, tree, top.get()));
    std::shared_ptr<store::Tree>& known = sandbox.stored_files().trees[tree.name];
    if (known) {
      known->set_access(std::move(access));
    } else {
      known = std::make_shared<store::Tree>(std::move(top), std::move(access));
    }
    files.places.push_back({tree.name, tree.inside, known});
  }
  return files;
}

Status while_frozen(Sandbox& sandbox, const std::function<Status(const store::Files&)>& read) {
  struct Thaw {
    limits::Limiter* limiter;
    ~Thaw() {
      if (limiter != nullptr) (void)limiter->set_frozen(false);
    }
  };
  store::Files files = SBX_TRY(files_of(sandbox));
  {
    bool busy = true;
    sandbox.services().loop->call([&] { busy = sandbox.runner().busy(); });
    const Thaw thaw{busy ? &sandbox.limiter() : nullptr};
    if (busy) {
      SBX_TRY(sandbox.limiter().set_frozen(true));
      files.writers = find_writers(sandbox);
    }
    const auto aside = sandbox.volumes().set_startup_files_aside();
    SBX_TRY(read(files));
  }
  sandbox.services().checkpoints->follow(files);
  return {};
}

Status end_processes(Sandbox& sandbox) {
  auto ended = std::make_shared<std::promise<Status>>();
  std::future<Status> outcome = ended->get_future();
  const bool posted = sandbox.services().loop->post([&sandbox, ended = std::move(ended)] {
    if (!sandbox.runner().busy()) return ended->set_value({});
    sandbox.runner().kill_all([ended](Status status) { ended->set_value(std::move(status)); });
  });
  return posted ? outcome.get() : runtime_closed();
}

Status empty_temporary_directories(Sandbox& sandbox) {
  const auto empty = [&](int parent, const std::string& name, const std::string& inside) {
    return empty_except(sandbox.services(), parent, name, mount_points_below(sandbox, inside));
  };
  const volumes::Directories& directories = sandbox.volumes().directories();
  for (const volumes::Directory& temporary : directories.temporary) {
    const std::size_t slash = temporary.path.rfind('/');
    const Fd above =
        SBX_TRY(open_at(AT_FDCWD, temporary.path.substr(0, slash), O_PATH | O_DIRECTORY));
    SBX_TRY(empty(above.get(), temporary.path.substr(slash + 1), temporary.inside));
  }
  const auto inspected = SBX_TRY(sandbox.daemon()->call_blocking(wire::Inspect{}));
  const int shm = inspected.fds[1].get();
  if (struct statfs system{}; ::fstatfs(shm, &system) < 0 || system.f_type != TMPFS_MAGIC) {
    return Error{Code::Internal, "the sandbox's /dev/shm is not a tmpfs"};
  }
  if (std::ranges::count(sandbox.volumes().mounts(), "/dev/shm", &isolation::Mount::target) == 0) {
    SBX_TRY(empty(shm, ".", "/dev/shm"));
  }

  const volumes::Directory& home = directories.home;
  const Fd top = SBX_TRY(open_at(AT_FDCWD, home.path, O_PATH | O_DIRECTORY));
  if (std::ranges::count(mount_points_below(sandbox, home.inside), kHomeCache) > 0) return {};
  return empty(top.get(), kHomeCache, home.inside + "/" + kHomeCache);
}

}  // namespace sbx::instance
