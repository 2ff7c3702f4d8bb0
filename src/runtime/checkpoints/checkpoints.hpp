// Named workspaces and checkpoints, as sandboxes use them.
#pragma once

#include "runtime/claim.hpp"

namespace sbx::runtime {

std::vector<Method> checkpoint_methods();

// All of these block, on a worker.
class Checkpoints {
 public:
  static Result<std::unique_ptr<Checkpoints>> open(Runtime& runtime);

  // For each new member: fills an empty tree with a copy of one of its pool's `writable` paths.
  Status copy_writable(const std::string& source, const Tree& tree);
  // For a claim with a workspace, a checkpoint or `files` set, before it takes a member. May set
  // claim.files, which a failed claim drops on the loop, and claim.tree_paths.
  Status prepare(Claim& claim);
  // Later in the same claim: sandbox.trees and sandbox.files are final, and not yet mounted.
  Status fill(Claim& claim, Sandbox& sandbox);
  // For every sandbox, once its processes are gone, and before its scratch directory is removed.
  void release(Sandbox& sandbox);
};

}  // namespace sbx::runtime
