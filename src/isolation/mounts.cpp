#include "isolation/mounts.hpp"

#include <linux/openat2.h>
#include <sched.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/text.hpp"
#include "isolation/mount_calls.hpp"
#include "isolation/switched.hpp"

namespace sbx::isolation {
namespace {

Result<Fd> make_mount_point(int root, const std::string& target, bool directory) {
  const std::string path = target.substr(1);
  auto point = open_resolving(root, path, O_PATH, RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH);
  if (point || point.error().number != ENOENT) return point;

  const std::size_t slash = target.rfind('/');
  const Fd parent =
      slash == 0 ? Fd() : SBX_TRY(make_mount_point(root, target.substr(0, slash), true));
  const int dir = parent ? parent.get() : root;
  const std::string name = target.substr(slash + 1);
  SBX_TRY(check(directory ? ::mkdirat(dir, name.c_str(), 0755)
                          : ::mknodat(dir, name.c_str(), S_IFREG | 0644, 0),
                "create", target));
  return open_resolving(dir, name, O_PATH, RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH);
}

// Makes the mount point, and follows no link: a workspace's contents are hostile, and must not
// steer where a mount lands.
Status place_mount(int tree, int root, const std::string& target) {
  const bool directory = S_ISDIR(SBX_TRY(stat_of(tree)).st_mode);
  const auto point = make_mount_point(root, target, directory);
  if (point) return move_onto(tree, point->get(), "", target);
  Error error = system_error("mount at", target, point.error().number);
  if (error.number == ELOOP) error.message += "; a link is in its path, so give the real one";
  if (error.number == EROFS) error.message += "; beneath a read-only mount it must exist already";
  return error;
}

Status write_entry(int root, const Entry& entry) {
  const std::string path = entry.path.substr(1);
  switch (entry.kind) {
    case Entry::Kind::Directory:
      return make_directories(root, path);
    case Entry::Kind::File:
      return write_file(root, path, entry.content);
    case Entry::Kind::Program:
      return write_file(root, path, entry.content, 0755);
    case Entry::Kind::Stored:
      return system_error("write", entry.path, EPROTO);
    case Entry::Kind::Link:
      break;
  }
  if (::symlinkat(entry.content.c_str(), root, path.c_str()) == 0) return {};
  // A claim's link may find its pool's own, or the point of a mount that has gone.
  if (errno == EEXIST && ::unlinkat(root, path.c_str(), AT_REMOVEDIR) != 0) return {};
  return check(::symlinkat(entry.content.c_str(), root, path.c_str()), "link", entry.path);
}

// Takes its mounts' trees from the front of `trees`.
Status populate(int root, const std::vector<Entry>& entries, const std::vector<Mount>& mounts,
                std::span<const Fd>& trees) {
  for (const Entry& entry : entries) {
    // No mount follows a link, so one such as /etc/localtime makes way.
    if (entry.kind != Entry::Kind::Link ||
        std::ranges::count(mounts, entry.path, &Mount::target) == 0)
      SBX_TRY(write_entry(root, entry));
  }
  for (const Mount& mount : mounts) {
    SBX_TRY(place_mount(trees.front().get(), root, mount.target));
    trees = trees.subspan(1);
  }
  return {};
}

// Each file costs kernel memory beyond its size, so their number has a bound as well.
std::string inodes_for(std::uint64_t size) { return std::to_string(size / 8192 + 64); }

constexpr unsigned kPlain = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;

// In a user namespace it must treat access times as the one that is there does.
Result<Fd> new_proc() {
  struct statvfs present{};
  SBX_TRY(check(::statvfs("/proc", &present), "mount", "proc"));
  const auto has = [&](unsigned long flag) { return (present.f_flag & flag) != 0; };
  unsigned attributes = kPlain | MOUNT_ATTR_NOEXEC;
  if (!has(ST_RELATIME))
    attributes |= has(ST_NOATIME) ? MOUNT_ATTR_NOATIME : MOUNT_ATTR_STRICTATIME;
  if (has(ST_NODIRATIME)) attributes |= MOUNT_ATTR_NODIRATIME;
  return new_file_system("proc", attributes, {});
}

Status mount_kernel_file_systems(int root, const Recipe& recipe) {
  const Fd proc = SBX_TRY(new_proc());
  SBX_TRY(move_onto(proc.get(), root, "proc", "/proc"));
  // Terminals come out of one pool for the whole machine.
  const Fd terminals =
      SBX_TRY(new_file_system("devpts", MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC,
                              {{"ptmxmode", "0666"}, {"mode", "0620"}, {"max", "64"}}));
  SBX_TRY(move_onto(terminals.get(), root, "dev/pts", "/dev/pts"));
  // Landlock lets a message queue be opened only if a rule names its file system.
  const auto queues = new_file_system("mqueue", kPlain | MOUNT_ATTR_NOEXEC, {});
  if (!queues && queues.error().number != ENODEV) return queues.error();
  if (queues) SBX_TRY(move_onto(queues->get(), root, "dev/mqueue", "/dev/mqueue"));
  const Fd shared = SBX_TRY(new_file_system(
      "tmpfs", kPlain,
      {{"size", std::to_string(recipe.shm_size)}, {"nr_inodes", inodes_for(recipe.shm_size)}}));
  return move_onto(shared.get(), root, "dev/shm", "/dev/shm");
}

// Any user may read these, and they tell of the host: its boot secrets and the caller's keys.
Status mask_proc_files(int root) {
  for (const char* path : {"proc/cmdline", "proc/keys"}) {
    const Fd null = SBX_TRY(copy_tree(root, "dev/null", "/dev/null"));
    const Status masked = move_onto(null.get(), root, path, path);
    if (!masked && masked.error().number != ENOENT) return masked;
  }
  return {};
}

Status set_root_read_only(bool read_only) {
  mount_attr attributes{};
  (read_only ? attributes.attr_set : attributes.attr_clr) = MOUNT_ATTR_RDONLY;
  return check(set_attributes(AT_FDCWD, "/", 0, attributes), "remount", "/");
}

Result<Fd> begin_root() {
  Fd root = SBX_TRY(new_file_system("tmpfs", MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
                                    {{"mode", "0755"}, {"size", "64m"}}));
  SBX_TRY(move_onto(root.get(), AT_FDCWD, "/", "the new root"));
  return root;
}

// With both arguments ".", the old root lands on top of the new one, and needs no directory.
Status pivot_into(int root) {
  SBX_TRY(check(::fchdir(root), "enter", "the new root"));
  SBX_TRY(check(::syscall(SYS_pivot_root, ".", "."), "pivot_root"));
  SBX_TRY(check(detach("."), "detach", "the old root"));
  return check(::chdir("/"), "enter", "/");
}

Status resize_shared_memory(std::uint64_t size) {
  const Fd context =
      SBX_TRY(own(::syscall(SYS_fspick, AT_FDCWD, "/dev/shm", FSPICK_CLOEXEC), "resize /dev/shm"));
  const auto configure = [&](unsigned command, const char* key, const char* value) {
    return check(::syscall(SYS_fsconfig, context.get(), command, key, value, 0), "resize /dev/shm");
  };
  SBX_TRY(configure(FSCONFIG_SET_STRING, "size", std::to_string(size).c_str()));
  SBX_TRY(configure(FSCONFIG_SET_STRING, "nr_inodes", inodes_for(size).c_str()));
  return configure(FSCONFIG_CMD_RECONFIGURE, nullptr, nullptr);
}

// Processes whose root was the old one get the new.
Status replace_root(const Changes& changes, std::span<const Fd> trees) {
  std::vector<std::pair<const char*, Fd>> kept;
  for (const char* path : {"/proc", "/dev", "/sys"})
    kept.emplace_back(path, SBX_TRY(copy_tree(AT_FDCWD, path, path)));
  const int root = trees.front().get();
  trees = trees.subspan(1);
  SBX_TRY(move_onto(root, AT_FDCWD, "/", "the new root"));
  Status built = [&]() -> Status {
    for (const auto& [path, tree] : kept) SBX_TRY(place_mount(tree.get(), root, path));
    return populate(root, {}, {changes.mounts.begin() + 1, changes.mounts.end()}, trees);
  }();
  if (built) return pivot_into(root);
  if (::fchdir(root) == 0) detach(".");
  return built;
}

Status map_owner(int tree, const Mount& mount, const struct stat& status, const IdMapper& mapper) {
  const int users = SBX_TRY(mapper(status.st_uid, status.st_gid));
  if (users < 0) return {};
  mount_attr attributes{};
  attributes.attr_set = MOUNT_ATTR_IDMAP;
  attributes.userns_fd = static_cast<unsigned>(users);
  if (set_attributes(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, attributes) == 0) return {};
  // One submount that cannot be mapped must not stop the directory itself. Where even that fails,
  // a read-only mount shows what the sandbox's own id may read.
  if (set_attributes(tree, "", AT_EMPTY_PATH, attributes) == 0 || !mount.writable) return {};
  Error error = system_error("id-map", mount.source);
  error.message +=
      error.number == EPERM
          ? "; root may not map its owner, uid " + std::to_string(status.st_uid) +
                ", in a user namespace or on a mount that is mapped already, so run as that user"
          : "; as root, a writable mount needs a file system with id-mapped mounts (ext4, XFS, "
            "Btrfs), so move it to one (in a container, a volume), or run as an ordinary user";
  return error;
}

}  // namespace

Result<Fd> clone_mount(const Mount& mount, const IdMapper& mapper, std::uint8_t switches) {
  // The host resolved the path, so a link in it now was planted since, perhaps by a sandbox.
  const Fd source =
      mount.kind != Mount::Kind::Host
          ? Fd()
          : SBX_TRY(open_resolving(AT_FDCWD, mount.source, O_PATH, RESOLVE_NO_SYMLINKS));
  Fd tree = SBX_TRY(source ? copy_tree(source.get(), "", mount.source)
                           : copy_tree(AT_FDCWD, mount.source.c_str(), mount.source));
  if (mount.kind == Mount::Kind::Host) {
    const struct stat status = SBX_TRY(stat_of(tree.get()));
    if (mount.inode != 0 && (status.st_dev != mount.device || status.st_ino != mount.inode)) {
      Error error = system_error("mount", mount.source, ESTALE);
      error.message += "; it was replaced just now, or mounted after the runtime opened";
      return error;
    }
    if (mapper) SBX_TRY(map_owner(tree.get(), mount, status, mapper));
  }
  mount_attr attributes{};
  attributes.propagation = MS_PRIVATE;
  attributes.attr_set = MOUNT_ATTR_NOSUID;
  if (mount.kind != Mount::Kind::Device) attributes.attr_set |= MOUNT_ATTR_NODEV;
  if (!mount.writable && !switched(switches, kNoReadOnly)) attributes.attr_set |= MOUNT_ATTR_RDONLY;
  SBX_TRY(check(set_attributes(tree.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, attributes), "mount",
                mount.source));
  return tree;
}

Status enter_sections(const std::vector<Section>& sections, const std::vector<Fd>& trees) {
  SBX_TRY(check(::unshare(CLONE_NEWNS), "create mount namespace"));
  const Fd root = SBX_TRY(begin_root());
  std::span rest(trees);
  for (const Section& section : sections)
    SBX_TRY(populate(root.get(), section.entries, section.mounts, rest));
  SBX_TRY(pivot_into(root.get()));
  // The file system itself too, so that no mount of it can ever be written to.
  const Fd context =
      SBX_TRY(own(::syscall(SYS_fspick, AT_FDCWD, "/", FSPICK_CLOEXEC), "remount", "/"));
  SBX_TRY(check(::syscall(SYS_fsconfig, context.get(), FSCONFIG_SET_FLAG, "ro", nullptr, 0),
                "remount", "/"));
  SBX_TRY(
      check(::syscall(SYS_fsconfig, context.get(), FSCONFIG_CMD_RECONFIGURE, nullptr, nullptr, 0),
            "remount", "/"));
  return set_root_read_only(true);
}

Result<std::vector<Fd>> clone_sections(const std::vector<Section>& sections) {
  std::vector<Fd> trees;
  trees.reserve(sections.size());
  for (const Section& section : sections)
    trees.push_back(SBX_TRY(copy_tree(AT_FDCWD, section.path.c_str(), section.path)));
  return trees;
}

Status enter_root(const Recipe& recipe, const std::vector<Fd>& trees) {
  std::span rest(trees);
  const Fd root = SBX_TRY(recipe.image ? duplicate(rest.front().get()) : begin_root());
  if (recipe.image) {
    SBX_TRY(move_onto(root.get(), AT_FDCWD, "/", "the new root"));
    rest = rest.subspan(1);
  }
  for (const Section& section : recipe.sections) {
    SBX_TRY(place_mount(rest.front().get(), root.get(), section.path));
    rest = rest.subspan(1);
  }
  SBX_TRY(populate(root.get(), recipe.entries, recipe.mounts, rest));
  SBX_TRY(mount_kernel_file_systems(root.get(), recipe));
  SBX_TRY(mask_proc_files(root.get()));
  SBX_TRY(pivot_into(root.get()));
  return set_root_read_only(!recipe.image && !switched(recipe.switches, kNoReadOnly));
}

Status protect_kernel_settings() {
  const Fd settings = SBX_TRY(copy_tree(AT_FDCWD, "/proc/sys", "/proc/sys"));
  mount_attr attributes{};
  attributes.attr_set = MOUNT_ATTR_RDONLY;
  SBX_TRY(
      check(set_attributes(settings.get(), "", AT_EMPTY_PATH, attributes), "mount", "/proc/sys"));
  return move_onto(settings.get(), AT_FDCWD, "/proc/sys", "/proc/sys");
}

Status apply_changes(const Changes& changes, const std::vector<Fd>& trees) {
  if (changes.replaces_root()) return replace_root(changes, trees);
  const Fd root = SBX_TRY(open_at(AT_FDCWD, "/", O_PATH));
  std::span rest(trees);
  if (changes.live) return populate(root.get(), {}, changes.mounts, rest);
  if (changes.shm_size != 0) SBX_TRY(resize_shared_memory(changes.shm_size));
  // Nothing untrusted runs yet, and a failure from here on destroys the sandbox.
  SBX_TRY(set_root_read_only(false));
  for (const std::string& target : changes.unmount) {
    SBX_TRY(check(detach(target.c_str()), "unmount", target));
    // The workspace may be moving, and must leave no empty directory that looks like it.
    if (target == kWorkspace && !changes.has_image) ::rmdir(kWorkspace);
  }
  SBX_TRY(populate(root.get(), changes.entries, changes.mounts, rest));
  return set_root_read_only(!changes.has_image && !switched(changes.switches, kNoReadOnly));
}

Status enter_bare_namespace() {
  SBX_TRY(check(::unshare(CLONE_NEWNS), "create mount namespace"));
  // First of all, so that no mount below can reach the host.
  mount_attr attributes{};
  attributes.propagation = MS_PRIVATE;
  SBX_TRY(check(set_attributes(AT_FDCWD, "/", AT_RECURSIVE, attributes), "mount", "/"));
  // The kernel lets a user namespace mount a new /proc only where it can already see a whole one.
  // The machine's root can make one even where parts of the host's are covered.
  auto fresh = new_proc();
  const Fd proc = fresh ? fresh.take() : SBX_TRY(copy_tree(AT_FDCWD, "/proc", "/proc"));
  const Fd root = SBX_TRY(begin_root());
  SBX_TRY(place_mount(proc.get(), root.get(), "/proc"));
  return pivot_into(root.get());
}

}  // namespace sbx::isolation
