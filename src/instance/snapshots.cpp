#include "instance/snapshots.hpp"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/utsname.h>

#include <algorithm>
#include <future>

#include "base/text.hpp"
#include "base/tree.hpp"
#include "instance/checkpoints.hpp"
#include "instance/roots.hpp"
#include "instance/writers.hpp"
#include "isolation/filter.hpp"
#include "limits/disk.hpp"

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

store::Access state_access(const Services& services) {
  return {.overlay_shows_mapped_writes = services.checkpoints->shows_mapped_writes(),
          .floor = &services.checkpoints->floor()};
}

Result<store::Access> access_to(Sandbox& sandbox, const volumes::Directory& tree, int top) {
  store::Access access = private_access(sandbox.services(), tree.name);
  const struct stat status = SBX_TRY(stat_of(top));
  if (tree.borrowed) {
    access.host = true;
    access.avoided = SBX_TRY(state_directory_id(sandbox.services()));
    if (status.st_dev != access.avoided->first) {
      access.overlay_shows_mapped_writes = false;
      access.floor = &sandbox.services().checkpoints->no_floor();
    }
    if (access.owner) access.owner = store::Owner{status.st_uid, status.st_gid};
  } else if (sandbox.volumes().image() != nullptr) {
    access.ids = sandbox.services().launcher->images().ids;
  }
  // An overlay's inodes come and go with the kernel's cache, and their watches with them.
  access.walked = access.layered = !tree.layer.empty();
  for (const isolation::Mount& mount : sandbox.volumes().mounts()) {
    if (mount.source != (tree.layer.empty() ? tree.path : tree.overlay)) continue;
    if (mount.inode != 0 && (mount.inode != status.st_ino || mount.device != status.st_dev)) {
      return Error{Code::NotFound, "directory " + quote(tree.path) + " has been replaced"};
    }
    for (auto& path : mount_points_below(sandbox, mount.target)) {
      access.untouched.push_back(std::move(path));
    }
  }
  return access;
}

// Before Linux 6.5, a write through an overlay raises no event on the file beneath.
bool upper_directories_raise_events() {
  utsname system{};
  ::uname(&system);
  const auto numbers = split(system.release, '.');
  const auto number = [&](std::size_t n) {
    return n < numbers.size() ? parse_integer<int>(numbers[n]).value_or(0) : 0;
  };
  return std::pair(number(0), number(1)) >= std::pair(6, 5);
}

Result<store::Place> place_of(Sandbox& sandbox, const std::string& name, const std::string& inside,
                              Fd top, store::Access access) {
  std::shared_ptr<store::Tree>& known = sandbox.stored_files().trees[name];
  if (known) {
    known->set_access(std::move(access));
  } else {
    known = std::make_shared<store::Tree>(std::move(top), std::move(access));
  }
  return store::Place{name, inside, known};
}

Result<store::Place> root_of(Sandbox& sandbox) {
  const volumes::Volumes& volumes = sandbox.volumes();
  store::Access access = layer_access(sandbox.services());
  access.walked = !upper_directories_raise_events();
  access.untouched = mount_points_below(sandbox, "");
  access.untouched.insert(access.untouched.end(), {"proc", "dev", "sys"});
  Fd top = SBX_TRY(open_at(AT_FDCWD, volumes.overlay() + "/upper", O_PATH | O_DIRECTORY));
  store::Place root =
      SBX_TRY(place_of(sandbox, store::kRoot, "/", std::move(top), std::move(access)));
  for (const volumes::SharedLayer& layer : volumes.stack().shared) {
    for (const volumes::Layer* part : layer->parts()) root.below.push_back(part->tree);
  }
  return root;
}

// Gives the root its views of the overlay, which last as long as the result.
Result<std::vector<Fd>> open_views(Sandbox& sandbox, store::Place& root) {
  link::Launcher& launcher = *sandbox.services().launcher;
  const volumes::Volumes& volumes = sandbox.volumes();
  std::vector<Fd> views;
  root.image = views.emplace_back(SBX_TRY(launcher.mount_layers(volumes.stack().base()))).get();
  if (!launcher.images().trusted_marks) return views;
  root.merged =
      views.emplace_back(SBX_TRY(launcher.open_mount(sandbox.daemon()->pidfd(), "/"))).get();
  root.may_copy_up = [&sandbox](std::uint64_t bytes) -> Status {
    SBX_TRY(admit_write(sandbox, bytes));
    return {};
  };
  // Overlayfs makes none on a file system that has no file handles.
  auto index = open_at(AT_FDCWD, volumes.overlay() + "/work/index", O_RDONLY | O_DIRECTORY);
  if (!index) return index.error().number == ENOENT ? Result(std::move(views)) : index.error();
  root.index = views.emplace_back(index.take()).get();
  auto& layers = sandbox.stored_files().image_layers;
  // Even if the index is empty now: copying up a renamed directory can add to it.
  if (layers.empty()) {
    std::vector<std::shared_ptr<store::Tree>> opened;
    for (const std::string& layer : volumes.stack().image->layers)
      opened.push_back(SBX_TRY(sandbox.services().roots->tree_of(layer)));
    layers = std::move(opened);
  }
  root.image_layers = layers;
  return views;
}

// They cannot be moved out of an overlay, so until the next `files_of` they are passed over.
Status hide_shared_startup_files(Sandbox& sandbox) {
  const volumes::Directory& home = sandbox.volumes().directories().home;
  if (home.layer.empty()) return {};
  store::Access access =
      SBX_TRY(access_to(sandbox, home, SBX_TRY(open_at(AT_FDCWD, home.path, O_PATH)).get()));
  std::ranges::move(volumes::unchanged_startup_files(home.path),
                    std::back_inserter(access.untouched));
  sandbox.stored_files().trees.at(home.name)->set_access(std::move(access));
  return {};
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
  store::Access access = state_access(services);
  const link::Identity& identity = services.identity;
  if (identity.privileged) access.owner = store::Owner{identity.uid, identity.gid};
  access.open_denied = [&services](int dir, const std::string& entry, int flags) {
    return services.launcher->open_locked(dir, entry, flags);
  };
  if (name == store::kHome) access.optional = {store::kHomeCache};
  return access;
}

store::Access layer_access(const Services& services) {
  const link::ImageAbilities& abilities = services.launcher->images();
  store::Access access = state_access(services);
  access.ids = abilities.ids;
  access.marks =
      abilities.trusted_marks ? store::Access::Marks::Trusted : store::Access::Marks::User;
  return access;
}

Status as_owner_if(const Services& services, bool has_image, const std::function<Status()>& work) {
  return has_image ? services.launcher->as_owner(work) : work();
}

Result<std::pair<dev_t, ino_t>> state_directory_id(const Services& services) {
  const std::string& path = services.state.path();
  struct stat status{};
  SBX_TRY(check(::stat(path.c_str(), &status), "stat", path));
  return std::pair(status.st_dev, status.st_ino);
}

Result<limits::Admission> admit_write(const Sandbox& sandbox, std::uint64_t bytes,
                                      bool on_state_disk) {
  DiskFloor& floor = sandbox.services().checkpoints->floor();
  if (on_state_disk &&
      limits::free_space(sandbox.services().state.scratch()).bytes < floor.bytes() + bytes)
    floor.drop_caches();
  return sandbox.limiter().admit_write(bytes, on_state_disk);
}

std::uint64_t own_root_bytes(const Sandbox& sandbox) {
  std::uint64_t bytes = 0;
  (void)sandbox.as_owner([&] {
    bytes =
        limits::measure_tree(sandbox.volumes().overlay() + "/upper", 0,
                             private_access(sandbox.services()).open_denied, [] { return false; });
    return Status();
  });
  return bytes;
}

std::vector<std::string> tree_names(const Sandbox& sandbox) {
  std::vector<std::string> names;
  if (sandbox.volumes().image() != nullptr) names.emplace_back(store::kRoot);
  std::ranges::transform(sandbox.volumes().directories().saved(), std::back_inserter(names),
                         &volumes::Directory::name);
  return names;
}

Result<store::Files> files_of(Sandbox& sandbox, const std::vector<std::string>& names) {
  const auto wanted = [&](const std::string& name) {
    return names.empty() || std::ranges::count(names, name) != 0;
  };
  store::Files files;
  if (const image::Image* image = sandbox.volumes().image()) {
    files.image = {image->id, image->name};
    if (wanted(store::kRoot)) files.places.push_back(SBX_TRY(root_of(sandbox)));
  }
  for (const volumes::Directory& tree : sandbox.volumes().directories().saved()) {
    if (!wanted(tree.name)) continue;
    Fd top = SBX_TRY(open_at(AT_FDCWD, tree.path, O_PATH | O_DIRECTORY | O_NOFOLLOW));
    store::Access access = SBX_TRY(access_to(sandbox, tree, top.get()));
    files.places.push_back(
        SBX_TRY(place_of(sandbox, tree.name, tree.inside, std::move(top), std::move(access))));
  }
  return files;
}

Status while_frozen(Sandbox& sandbox, const std::function<Status(const store::Files&)>& read,
                    const std::vector<std::string>& include) {
  struct Thaw {
    limits::Limiter* limiter;
    ~Thaw() {
      if (limiter != nullptr) (void)limiter->set_frozen(false);
    }
  };
  store::Files files = SBX_TRY(files_of(sandbox));
  for (store::Place& place : files.places) {
    if (place.name == store::kHome) place.include = include;
  }
  {
    bool busy = true;
    sandbox.services().loop->call([&] { busy = sandbox.runner().busy(); });
    const Thaw thaw{busy && !sandbox.paused() ? &sandbox.limiter() : nullptr};
    if (busy) {
      SBX_TRY(sandbox.limiter().set_frozen(true));
      files.writers = find_writers(sandbox);
    }
    const auto aside = sandbox.volumes().set_startup_files_aside();
    SBX_TRY(hide_shared_startup_files(sandbox));
    const bool has_image = sandbox.volumes().image() != nullptr;
    const auto views =
        has_image ? SBX_TRY(open_views(sandbox, files.places.front())) : std::vector<Fd>();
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

Status replace_root(Sandbox& sandbox, volumes::SharedLayer layer) {
  Services& services = sandbox.services();
  auto remove_old =
      SBX_TRY(sandbox.volumes().replace_root(sandbox.daemon()->pidfd(), {std::move(layer)}));
  sandbox.limiter().set_shared(sandbox.volumes().shared_bytes());
  auto old_tree = sandbox.stored_files().trees.extract(store::kRoot);
  (void)services.cleaners.post(
      [remove_old, tree = old_tree ? std::move(old_tree.mapped()) : nullptr] { remove_old(); },
      sandbox.owner()->tenant().name());
  // The keepers' Landlock rules name the old root.
  services.loop->call([&] { sandbox.runner().drop_keepers(); });
  const auto disk = sandbox.options()->settings.limits.disk;
  SBX_TRY(sandbox.daemon()->call_blocking(wire::Bind{
      true, isolation::writable_paths({}, true), {}, isolation::compile_allocation_filter(disk)}));
  services.loop->call([&] { sandbox.runner().prepare(); });
  return {};
}

Status empty_temporary_directories(Sandbox& sandbox, bool keep_cache) {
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
    SBX_TRY(sandbox.as_owner([&] { return empty(shm, ".", "/dev/shm"); }));
  }
  if (!directories.has_home || keep_cache) return {};

  const volumes::Directory& home = directories.home;
  const Fd top = SBX_TRY(open_at(AT_FDCWD, home.path, O_PATH | O_DIRECTORY));
  if (std::ranges::count(mount_points_below(sandbox, home.inside), store::kHomeCache) > 0)
    return {};
  return empty(top.get(), store::kHomeCache, home.inside + "/" + store::kHomeCache);
}

}  // namespace sbx::instance
