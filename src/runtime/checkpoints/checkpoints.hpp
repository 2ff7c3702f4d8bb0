// Named workspaces and checkpoints, as sandboxes use them.
#pragma once

#include <map>
#include <mutex>

#include "runtime/checkpoints/spares.hpp"
#include "runtime/checkpoints/workspaces.hpp"
#include "runtime/claim.hpp"
#include "store/store.hpp"

namespace sbx::runtime {

// Used by one call at a time: the claim, and then whichever has the sandbox's exclusive turn.
class SandboxFiles {
 public:
  std::map<std::string, std::shared_ptr<store::Tree>> trees;  // by name; each opened at first use
  std::unique_ptr<Workspace> workspace;
  // The checkpoint or sandbox that its files were last equal to, which a spare is matched by.
  std::string origin;

  // Of a fork, until its files are copied.
  std::shared_ptr<Sandbox> parent;
  Hold parents_turn;
  bool with_home = true;
};

// Reports to the caller, and gives up with them.
store::Job job_for(const Call& call, const char* phase);

// All of these block, on a worker.
class Checkpoints {
 public:
  explicit Checkpoints(Runtime& runtime);

  // For each new member: fills an empty tree with a copy of one of its pool's `writable` paths.
  Status copy_writable(const std::string& source, const Tree& tree);
  // For a claim with a workspace, a checkpoint or `files` set, before it takes a member. Sets
  // claim.files, which a failed claim drops on the loop.
  Status prepare(Claim& claim);
  // Later in the same claim, before sandbox.trees are mounted. May change their paths.
  Status fill(Claim& claim, Sandbox& sandbox);
  // For every sandbox, once its processes are gone, and before its scratch directory is removed.
  void release(Sandbox& sandbox);

  Result<std::shared_ptr<store::Store>> store_of(const control::Tenant& tenant);
  [[nodiscard]] Workspaces workspaces_of(const control::Tenant& tenant) const;
  // Has the trees watched, in the background, for the next call's sake.
  void follow(const store::Files& files);

 private:
  Status take_spares(const Claim& claim, Sandbox& sandbox, const std::vector<std::string>& names);
  Status fill_from_checkpoint(const Claim& claim, Sandbox& sandbox);
  Status fill_from_parent(const Claim& claim, Sandbox& sandbox);

  Runtime& runtime_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<store::Store>> stores_;
  Spares spares_;
  loop::Workers follower_{"sbx-follow", 1};
};

}  // namespace sbx::runtime
