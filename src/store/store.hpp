// store owns checkpoints: reading trees into a content-addressed store, comparing them, and writing
// them back. It may include base.
//
// Every call blocks, and may be made from any thread and by several processes at once. Trees are
// reached only through directory descriptors, and the kernel is never made to follow a link in
// them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/change.hpp"
#include "base/disk_floor.hpp"
#include "store/job.hpp"
#include "store/patch.hpp"
#include "store/tree.hpp"

namespace sbx::store {

struct Catalogue;
class ObjectCache;

struct Checkpoint {
  std::string id;
  std::string digest;
  std::optional<std::string> label;
  double created = 0;
  std::uint64_t files = 0;
  std::uint64_t size = 0;
  std::uint64_t bytes_added = 0;
  std::string image_id;  // empty if it names no image
};

class Stacking;

struct SaveOptions {
  std::optional<std::string> label;
  std::vector<std::string> exclude;
  std::optional<std::uint64_t> quota;  // the most that the store may hold afterwards
};

struct RestoreOptions {
  bool touch = false;
  std::optional<std::uint64_t> room;  // the most data that the checkpoint may hold
  bool fresh = false;                 // the trees are no sandbox's yet, so excluded paths go too
  std::vector<std::string> only;      // if not empty, the other trees are left, and need no place
  std::uint64_t freed = 0;            // the bytes of other files that go once these are written
  // If set, is asked before anything is written, with the bytes by which the trees will grow.
  std::function<Status(std::uint64_t)> admit;
  // For a narrowed root: the same paths of an overlay that shows the checkpoint on its image.
  std::shared_ptr<Tree> root;
  // For a root that is written as a layer.
  Stacking* stacking = nullptr;
};

// The image beneath a checkpoint's root, for a call that has no sandbox.
struct ImageAt {
  int view = -1;  // like Place::image
  IdMap ids;      // how its owners appear there
};

struct PatchOptions {
  std::string workdir;               // in the root; unused if there is a workspace
  std::vector<std::string> exclude;  // patterns, from the workdir
};

// What a checkpoint asks of a sandbox.
struct Outline {
  std::vector<std::string> trees;
  std::vector<std::string> exclude;
  std::uint64_t data = 0;
  ImageRef image;
  bool has_cache = false;  // or some of it
  // By tree. Equal digests mean equal trees, with their hard links and their top's metadata.
  std::map<std::string, Digest> contents;
  std::map<std::string, std::string> paths;  // by tree: where it appeared

  // Fails as a restore would, before it writes.
  Status check_fit(const std::vector<std::string>& places, std::optional<std::uint64_t> room) const;
};

// Of its places.
std::vector<std::string> names_of(const Files& files);
// InvalidArgument unless the ids are equal.
Status check_same_image(const ImageRef& checkpoints, const ImageRef& other);

// One tenant's checkpoints. If its catalogue is lost, damaged or an older copy, then whatever would
// change the store or free something on its word is Corrupt, and so is `verify`.
class Store {
 public:
  // `floor`, if there is one, must outlive it. `remove` and `collect` work on a full disk.
  static Result<std::shared_ptr<Store>> open(const std::string& path, DiskFloor* floor = nullptr);
  explicit Store(std::unique_ptr<Catalogue> catalogue);
  ~Store();

  Result<Checkpoint> save(const Files& files, const SaveOptions& options, const Job& job = {});
  Result<Outline> outline(const std::string& id, const Job& job = {});
  // A place for which the checkpoint has no tree is left as it is. Without RestoreOptions::root,
  // the place for kRoot must be an empty directory with Access::marks, which then is a layer to
  // stack on the image.
  Status restore(const std::string& id, const Files& files, const RestoreOptions& options,
                 const Job& job = {});
  // Says that a restore of this checkpoint is coming, until the result is dropped. Once two are
  // expected, they share what they read.
  std::shared_ptr<void> expect_restore(const std::string& id);
  // Sorted by path. A new mtime alone is not a change. InvalidArgument unless both sides have
  // the same image, or none.
  Result<std::vector<Change>> diff(const std::string& id, const Files& now, const Job& job = {});
  Result<std::vector<Change>> diff(const std::string& from, const std::string& to,
                                   const Job& job = {}, const ImageAt& image = {});
  // The workdir's files and links that git would find changed, sorted by path. The checkpoint's own
  // .gitignore files judge the paths that it has, and the newer ones judge the rest.
  Result<std::vector<FileChange>> changed_files(const std::string& id, const Files& now,
                                                const PatchOptions& options, const Job& job = {});
  Result<std::vector<FileChange>> changed_files(const std::string& from, const std::string& to,
                                                const PatchOptions& options, const Job& job = {},
                                                const ImageAt& image = {});
  // The file at a path of the sandbox. Links are followed, as far as the checkpoint and its image
  // reach. Fails as open(2) would.
  Result<std::string> read(const std::string& id, const std::string& path, const Job& job = {},
                           const ImageAt& image = {});

  Result<std::vector<Checkpoint>> list();  // oldest first
  Result<Checkpoint> get(const std::string& id);
  Status remove(const std::string& id);
  Result<std::uint64_t> stored_bytes();  // in packs
  // What a quota counts: those, and the catalogue's rows.
  Result<std::uint64_t> charged_bytes();
  // Of the images that its checkpoints name, sorted.
  Result<std::vector<std::string>> image_ids();

  Status export_to(const std::string& id, int fd, const Job& job = {});
  Result<Checkpoint> import_from(int fd, std::optional<std::uint64_t> quota, const Job& job = {});
  Result<std::vector<std::string>> verify(const Job& job = {});
  // Returns the bytes freed. Calls that read or write objects wait for it.
  Result<std::uint64_t> collect(const Job& job = {});

 private:
  struct Expected {
    std::shared_ptr<ObjectCache> cache;
  };
  std::shared_ptr<ObjectCache> cache_for(const std::string& id);

  std::unique_ptr<Catalogue> catalogue_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Expected>> expected_;
};

// Makes each place of `to` equal to its namesake in `from`, without the store. Nothing else may be
// using the trees of `to`.
Status copy_files(const Files& from, const Files& to, std::optional<std::uint64_t> room,
                  const Job& job = {});

}  // namespace sbx::store
