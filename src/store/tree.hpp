// A directory that is saved, compared, restored or copied, and what is remembered of it in between.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "base/disk_floor.hpp"
#include "base/fd.hpp"
#include "base/ids.hpp"
#include "store/format.hpp"

namespace sbx::store {

struct Owner {
  uid_t user;
  gid_t group;
};

struct Access {
  // Who owns what is written, if not the caller.
  std::optional<Owner> owner;
  // The user's own directory, which other programs may be changing. It is always walked, files are
  // written without set-id bits, and its top, sockets and devices are left as they are.
  bool host = false;
  // Opens one name where its permissions refuse the caller.
  std::function<Result<Fd>(int dir, const std::string& name, int flags)> open_denied;
  // Paths from the top that are never saved, restored or copied.
  std::vector<std::string> untouched;
  // The same, but for the parts that a call includes.
  std::vector<std::string> optional;
  // If there are any, all other paths are untouched, and the directories on the way to these keep
  // their metadata. See Tree::narrowed.
  std::vector<std::string> only;
  // A directory that is untouched wherever it lies, by device and inode.
  std::optional<std::pair<dev_t, ino_t>> avoided;
  // Owners and extended attributes are saved and written, through this map. Without one, those
  // that a checkpoint holds are ignored. It overrides `owner`.
  std::optional<IdMap> ids;
  // The directory is a layer of an overlay: 0:0 character devices are deletions, and the opaque
  // and redirect marks in trusted.overlay.* or user.overlay.* are heeded. Needs `ids`.
  enum class Marks : std::uint8_t { None, Trusted, User };
  Marks marks = Marks::None;
  // A shared layer, which nothing changes once it is written. It is surveyed once, and not watched.
  bool immutable = false;
  // It is always walked, since inotify would miss changes here.
  bool walked = false;
  // If the tree is on an overlay: its upper file system is known to pass `shows_mapped_writes`.
  bool overlay_shows_mapped_writes = false;
  // It is an overlay, where removing a file may free nothing. A restore of `only` counts on none.
  bool layered = false;
  // If set, what is written into the tree keeps this floor.
  DiskFloor* floor = nullptr;
};

// What one call takes of a tree.
struct Scope {
  std::vector<std::string> exclude;  // patterns
  std::vector<std::string> include;  // paths within Access::optional
};

// The inodes that could change without an event, or without a new ctime. Extra ones do no harm.
struct Writers {
  std::unordered_set<ino_t> mapped;  // shared
  std::unordered_set<ino_t> open;
  // Where a list could not be made.
  bool any_mapped = false;
  bool any_open = false;

  [[nodiscard]] bool maps(ino_t inode) const { return any_mapped || mapped.contains(inode); }
};

class Model;

// Safe to share between threads: calls on one tree take turns.
class Tree {
 public:
  Tree(Fd top, Access access);
  ~Tree();

  // For the tree's next user. What is remembered stays.
  void set_access(Access access);
  // A new tree of these paths alone, which leaves what this one remembers as it is. A layer needs
  // `overlay`, which shows it with those beneath it, and is taken in its place.
  Result<std::shared_ptr<Tree>> narrowed(std::vector<std::string> paths, Fd overlay = {});
  // Starts watching what the last call saw, so that the next costs only as much as has changed. It
  // may run while the files are in use. Whatever cannot be watched is walked instead.
  void follow();
  [[nodiscard]] bool followed();
  // Readies a tree that nothing uses any more to be restored by difference, and returns the bytes
  // that it holds. Fails if they pass `room`, if it is so small that writing it anew is as quick,
  // or if it holds something that a restore would not remove.
  Result<std::uint64_t> retire(std::uint64_t room, const std::function<bool()>& cancelled);

 private:
  friend class Turn;
  std::mutex mutex_;
  std::unique_ptr<Model> model_;
};

// A tree as a part of a sandbox.
struct Place {
  std::string name;  // what matches it with a checkpoint's tree
  std::string path;  // inside the sandbox
  std::shared_ptr<Tree> tree;
  // The parts of its Access::optional that a checkpoint or a copy is to take.
  std::vector<std::string> include;

  // The rest is for a root, whose `tree` is an overlay's upper layer. The descriptors are borrowed.
  // The immutable layers between the image and `tree`, bottom first.
  std::vector<std::shared_ptr<Tree>> below;
  // A read-only view of all that lies beneath those.
  int image = -1;
  // The last four are only for an overlay with redirect_dir and index, whose upper layer does not
  // describe itself. This is the overlay, with nothing mounted in it: reading the place copies up
  // what lies in renamed directories, and the other names of copied-up hard links.
  int merged = -1;
  // The image's layers, which are searched for those names, but never hashed.
  std::vector<std::shared_ptr<Tree>> image_layers;
  // The overlay's work/index directory.
  int index = -1;
  // If set, is asked before each file is copied up, with that file's bytes, and may refuse.
  std::function<Status(std::uint64_t)> may_copy_up;
};

// The files of a sandbox whose processes are stopped.
struct Files {
  std::vector<Place> places;
  Writers writers;
  ImageRef image;
};

}  // namespace sbx::store
