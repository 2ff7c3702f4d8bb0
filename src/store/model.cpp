#include "store/model.hpp"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <climits>
#include <ctime>

#include "base/text.hpp"
#include "store/chunker.hpp"
#include "store/mapped_writes.hpp"

namespace sbx::store {
namespace {

constexpr std::uint32_t kZfsMagic = 0x2fc12fc1;
constexpr std::array<std::uint32_t, 7> kLocalFileSystems = {
    EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,       BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
    TMPFS_MAGIC,      OVERLAYFS_SUPER_MAGIC, kZfsMagic};

}  // namespace

Model::Model(Fd top, Access given) : access(std::move(given)), fd_(std::move(top)) {
  struct statfs system{};
  struct stat status{};
  local_ = ::fstatfs(fd_.get(), &system) == 0 && ::fstat(fd_.get(), &status) == 0 &&
           std::ranges::count(kLocalFileSystems, static_cast<std::uint32_t>(system.f_type)) > 0;
  file_system_ = static_cast<std::uint32_t>(system.f_type);
  device_ = status.st_dev;
  top_ = std::make_unique<Node>(nullptr, "", Type::Directory);
}

void Model::forget() {
  tracker_.reset();
  top_->children.clear();
  top_->watch = -1;
  top_->stored = 0;
  top_->hashed = top_->trusted = top_->quiet = false;
  top_->totals = {};
  top_->entry.attributes.clear();
  surveyed_ = false;
}

void Model::unwatch(Node& node) {
  if (tracker_) tracker_->remove(node);
}

void Model::discard(std::unique_ptr<Node> node) {
  if (!tracker_) return;
  for (Node* below : gather_all(*node)) tracker_->remove(*below);
}

Result<Fd> Model::open_entry(int dir, const std::string& name, int flags) const {
  auto opened = open_at(dir, name, flags | O_NOFOLLOW);
  if (opened || opened.error().number != EACCES || !access.open_denied) return opened;
  return access.open_denied(dir, name, flags | O_NOFOLLOW);
}

Result<Fd> Model::open_file(int dir, const std::string& name) const {
  // It may have become a FIFO, whose open would wait.
  constexpr int kFlags = O_RDONLY | O_NONBLOCK | O_NOCTTY;
  if (auto file = open_at(dir, name, kFlags | O_NOATIME | O_NOFOLLOW)) return file;
  return open_entry(dir, name, kFlags);
}

Result<struct stat> Model::stat_entry(int dir, const std::string& name) const {
  struct stat status{};
  if (::fstatat(dir, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) return status;
  if (errno != EACCES) return system_error("stat", name);
  return stat_of(SBX_TRY(open_entry(dir, name, O_PATH)).get());
}

Result<Fd> Model::open_directory(const Node& directory) const {
  return open_directory(directory.names());
}

// By path from the top, so that a tree of any depth takes a few descriptors.
Result<Fd> Model::open_directory(std::span<const std::string_view> names) const {
  constexpr int kFlags = O_RDONLY | O_DIRECTORY;
  if (names.empty()) return open_entry(fd_.get(), ".", kFlags);
  Fd current;
  for (std::size_t next = 0; next < names.size();) {
    const std::size_t first = next;
    std::string path(names[next++]);
    while (next < names.size() && path.size() + NAME_MAX + 2 < PATH_MAX) {
      path.append("/").append(names[next++]);
    }
    const auto from = [&] { return current ? current.get() : fd_.get(); };
    auto opened = open_resolving(from(), path, kFlags, RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH);
    if (opened) {
      current = opened.take();
      continue;
    }
    if (opened.error().number != EACCES && opened.error().number != ENOSYS) return opened;
    for (std::size_t step = first; step < next; ++step) {
      current = SBX_TRY(open_entry(from(), std::string(names[step]), kFlags));
    }
  }
  return current;
}

bool Model::is_past(Time time) const {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
  // Some file systems count in steps of two seconds, and a server has a clock of its own.
  if (!local_ || time.nanoseconds == 0) now.tv_sec -= 3;
  return time < Time{now.tv_sec, static_cast<std::uint32_t>(now.tv_nsec)};
}

bool Model::times_show_every_write() const {
  if (access.immutable) return true;
  return file_system_ == OVERLAYFS_SUPER_MAGIC ? access.overlay_shows_mapped_writes
                                               : !hides_mapped_writes(file_system_);
}

bool Model::is_unchanged(const Node& node, const struct stat& status) const {
  if (!node.trusted || !node.matches(status) || writers_.maps(status.st_ino)) return false;
  // A mapping that has come and gone may have left no trace but the event of the file's closing.
  if (node.entry.type != Type::File || node.watch >= 0) return true;
  // What is mounted in a host directory may be of any kind.
  const bool mounted =
      access.host && status.st_dev != device_ && file_system_ != OVERLAYFS_SUPER_MAGIC;
  return times_show_every_write() && !mounted;
}

void Model::note_attributes(int fd) {
  if (access.host) return;
  std::array<char, 256> names;
  const ssize_t size = ::flistxattr(fd, names.data(), names.size());
  if (size < 0 && errno == ERANGE) saw_attributes_ = true;
  if (size <= 0) return;
  for (const auto name : split({names.data(), static_cast<std::size_t>(size)}, '\0')) {
    // The host's security modules label every file, and a sandbox cannot.
    if (!name.starts_with("security.")) saw_attributes_ = true;
  }
}

std::string mark_name(Access::Marks marks, std::string_view mark) {
  return (marks == Access::Marks::Trusted ? "trusted.overlay." : "user.overlay.") +
         std::string(mark);
}

bool has_vanished(const Error& error) {
  const int number = error.number;
  return number == ENOENT || number == ENOTDIR || number == ELOOP || number == ENXIO;
}

Error at_node(const Node& node, const Error& error) {
  if (node.parent == nullptr || error.code == Code::Cancelled) return error;
  return error.within(quote(node.path()));
}

Tree::Tree(Fd top, Access access)
    : model_(std::make_unique<Model>(std::move(top), std::move(access))) {}

Tree::~Tree() = default;

void Tree::set_access(Access access) {
  const std::lock_guard lock(mutex_);
  if (access.ids != model_->access.ids || access.marks != model_->access.marks) model_->forget();
  model_->access = std::move(access);
}

Result<std::shared_ptr<Tree>> Tree::narrowed(std::vector<std::string> paths, Fd overlay) {
  const std::lock_guard lock(mutex_);
  Access access = model_->access;
  access.only = std::move(paths);
  if (overlay) access.layered = true;
  access.marks = Access::Marks::None;
  if (!overlay) overlay = SBX_TRY(duplicate(model_->top_fd()));
  return std::make_shared<Tree>(std::move(overlay), std::move(access));
}

void Tree::follow() {
  Turn turn(*this);
  turn->follow();
  turn.succeed();
}

bool Tree::followed() {
  const std::lock_guard lock(mutex_);
  return model_->followed();
}

Result<std::uint64_t> Tree::retire(std::uint64_t room, const std::function<bool()>& cancelled) {
  const Job job{{}, cancelled};
  Meter meter(job);
  Turn turn(*this);
  SBX_TRY(turn->survey({}, {}, meter));
  const Totals& totals = turn->top().totals;
  if (totals.data > room || (totals.entries < kSmallTree && totals.data < kLargeFile)) {
    return invalid("the tree is not worth keeping");
  }
  SBX_TRY(link_groups(turn->top()));  // or the restore of its next user would be refused
  SBX_TRY(turn->digest(nullptr, meter));
  if (turn->saw_attributes()) return invalid("the tree holds extended attributes");
  turn->follow();
  turn.succeed();
  return totals.data;
}

}  // namespace sbx::store
