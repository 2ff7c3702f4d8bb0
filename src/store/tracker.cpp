#include "store/tracker.hpp"

#include <sys/inotify.h>

#include <array>
#include <atomic>

#include "base/text.hpp"

namespace sbx::store {
namespace {

// A write through a mapping raises no event, but the end of the mapping raises IN_CLOSE_WRITE.
constexpr std::uint32_t kChanges = IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_CREATE | IN_DELETE |
                                   IN_MOVE | IN_MOVE_SELF | IN_DELETE_SELF;

std::uint64_t inotify_limit(const std::string& name) {
  const auto text = read_file(AT_FDCWD, "/proc/sys/fs/inotify/" + name);
  return text ? parse_integer<std::uint64_t>(trim(*text)).value_or(0) : 0;
}

// The limits are the user's, whose editor and other programs need some too.
struct InotifyShare {
  const std::uint64_t most_instances = inotify_limit("max_user_instances") / 4;
  const std::uint64_t most_watches = inotify_limit("max_user_watches") / 4 * 3;
  std::atomic<std::uint64_t> instances = 0;
  std::atomic<std::uint64_t> watches = 0;
};

InotifyShare& inotify_share() {
  const DelayForks delay;
  static InotifyShare share;
  return share;
}

}  // namespace

std::unique_ptr<Tracker> Tracker::open(std::uint64_t nodes) {
  InotifyShare& share = inotify_share();
  if (share.instances >= share.most_instances || share.watches + nodes > share.most_watches) {
    return nullptr;
  }
  const DelayForks delay;
  Fd inotify(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (!inotify) return nullptr;
  auto tracker = std::make_unique<Tracker>(std::move(inotify));
  ++share.instances;
  return tracker;
}

Tracker::~Tracker() {
  --inotify_share().instances;
  inotify_share().watches -= watches_.size();
}

Result<bool> Tracker::add(Node& node, const std::string& path) {
  InotifyShare& share = inotify_share();
  if (share.watches >= share.most_watches) return system_error("watch", path, ENOSPC);
  const int watch =
      ::inotify_add_watch(inotify_.get(), path.c_str(), kChanges | IN_ONESHOT | IN_DONT_FOLLOW);
  if (watch < 0 && (errno == ENOSPC || errno == ENOMEM)) return system_error("watch", path);
  if (watch < 0) return false;
  const std::lock_guard lock(mutex_);
  watches_.emplace(watch, Watched{&node, node.stamp.inode});
  inodes_[node.stamp.inode] = watch;
  node.watch = watch;
  ++share.watches;
  return true;
}

void Tracker::erase(Watches::iterator watch) {
  const int number = watch->first;
  const auto [node, inode] = watch->second;
  watches_.erase(watch);
  --inotify_share().watches;
  if (const auto known = inodes_.find(inode);
      known != inodes_.end() && known->second == number && !watches_.contains(number)) {
    inodes_.erase(known);
  }
  node->watch = -1;
  // A survey's threads stop at the directory that each is in, which is not quiet.
  for (Node* above = node; above != nullptr && above->quiet; above = above->parent) {
    above->quiet = false;
  }
}

void Tracker::remove(Node& node) {
  const int number = node.watch;
  if (number < 0) return;
  const std::lock_guard lock(mutex_);
  auto watch = watches_.equal_range(number).first;
  while (watch->second.node != &node) ++watch;
  erase(watch);
  if (!watches_.contains(number)) ::inotify_rm_watch(inotify_.get(), number);
}

void Tracker::remove_inode(ino_t inode) {
  for (auto known = inodes_.find(inode); known != inodes_.end(); known = inodes_.find(inode)) {
    remove(*watches_.find(known->second)->second.node);
  }
}

bool Tracker::drain() {
  alignas(inotify_event) std::array<char, 16384> buffer;
  for (;;) {
    const ssize_t size = ::read(inotify_.get(), buffer.data(), buffer.size());
    if (size <= 0) return errno == EAGAIN;
    for (ssize_t at = 0; at < size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(buffer.data() + at);
      if ((event->mask & IN_Q_OVERFLOW) != 0) return false;
      for (auto watch = watches_.find(event->wd); watch != watches_.end();
           watch = watches_.find(event->wd)) {
        watch->second.node->trusted = false;
        erase(watch);
      }
      at += static_cast<ssize_t>(sizeof *event + event->len);
    }
  }
}

}  // namespace sbx::store
