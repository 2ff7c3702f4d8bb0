// Named workspaces and checkpoints, as sandboxes use them.
#pragma once

#include <future>
#include <map>
#include <mutex>

#include "instance/claim.hpp"
#include "store/store.hpp"
#include "volumes/spares.hpp"
#include "volumes/workspaces.hpp"

namespace sbx::instance {

// Used by one call at a time: the claim, and then whichever has the sandbox's exclusive turn.
struct StoredFiles {
  std::map<std::string, std::shared_ptr<store::Tree>> trees;  // by name; each opened at first use
  std::vector<std::shared_ptr<store::Tree>> image_layers;     // searched once a hard link changes
  std::unique_ptr<volumes::Workspace> workspace;
  // The checkpoint or sandbox that its files were last equal to, which a spare is matched by.
  std::string origin;
  std::shared_ptr<void> expected_restore;  // of a claim with a checkpoint, until it is filled

  // Of a fork, until its files are copied.
  std::shared_ptr<Sandbox> parent;
  Hold parents_turn;
  bool with_home = true;
  std::vector<std::string> include;  // of the home
  // With an image: whether its checkpoint or its parent has a workspace, and the parent's files.
  bool has_workspace = false;
  volumes::SharedLayer parents_workspace;
  bool flattened = false;  // the copy of its parent's root has all that lay above the image
};

// A tenant that is deleted and made again is another one.
std::string tenant_key(const control::Tenant& tenant);
// Reports its progress to `reply`, which must outlive it.
store::Job job_for(const loop::Reply& reply, std::function<bool()> abandoned, const char* phase);

// All of these block, on a worker.
class Checkpoints {
 public:
  explicit Checkpoints(Services& services);

  // For each new member: fills an empty tree with a copy of one of its pool's `writable` paths.
  Status copy_writable(const std::string& source, const volumes::Directory& tree);
  // Then, if its pool has a checkpoint and no image: fills its directories from that.
  Status prefill(Sandbox& sandbox);
  // For a claim with a workspace, a checkpoint or `files` set, before it takes a member. Sets
  // claim.files, which a failed claim drops on the loop.
  Status prepare(Claim& claim);
  // Later in the same claim, before the sandbox's directories are mounted. May relocate them.
  Status fill(Claim& claim, Sandbox& sandbox);
  // For a sandbox that has stored files, once its processes are gone, and before its scratch
  // directory is removed.
  void release(Sandbox& sandbox);

  Result<std::shared_ptr<store::Store>> store_of(const control::Tenant& tenant);
  // It stands for the owner of the pools' checkpoints.
  static std::shared_ptr<control::Tenant> operators_tenant();
  [[nodiscard]] volumes::Workspaces workspaces_of(const control::Tenant& tenant) const;
  // Has the trees watched, in the background, for the next call's sake.
  void follow(const store::Files& files);
  // For all that the host writes. The caches that it drops are spares and idle shared layers.
  DiskFloor& floor() { return floor_; }
  // For another disk than the state directory's, which may be smaller than that floor in all.
  DiskFloor& no_floor() { return no_floor_; }
  // DiskFloor::drop_caches in the background. This alone does not block.
  std::future<void> start_dropping_caches();
  // store::shows_mapped_writes, of the state directory.
  [[nodiscard]] bool shows_mapped_writes() const { return shows_mapped_writes_; }

 private:
  Status take_spares(const Claim& claim, Sandbox& sandbox, const std::vector<std::string>& names);
  Status fill_from_checkpoint(const Claim& claim, Sandbox& sandbox);
  Status fill_from_parent(const Claim& claim, Sandbox& sandbox);

  Services& services_;
  DiskFloor floor_;
  DiskFloor no_floor_{0, [] {}};
  const bool shows_mapped_writes_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<store::Store>> stores_;
  volumes::Spares spares_;
  loop::Workers follower_{"sbx-follow", 1};
  loop::Workers dropper_{"sbx-drop", 1};
};

}  // namespace sbx::instance
