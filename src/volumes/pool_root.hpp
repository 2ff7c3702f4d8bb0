// The part of the file system that all the sandboxes of a pool have in common.
#pragma once

#include "link/launcher.hpp"
#include "volumes/mount_plan.hpp"
#include "volumes/shared_etc.hpp"
#include "volumes/state.hpp"
#include "volumes/tools.hpp"

namespace sbx::volumes {

// What a runtime lends to every pool and sandbox.
struct Host {
  const State& state;
  const link::Identity& user;
  SharedEtc& etc;
  link::Launcher& launcher;
  bool lends_programs = false;  // to the images that ask for them

  [[nodiscard]] HiddenState hidden() const { return {state.path(), state.blank()}; }
};

// As the pool's configuration gives them.
struct RootSettings {
  std::string rootfs;  // empty for the host's system directories
  std::vector<std::string> writable;
  std::string workdir;
  Mounts mounts;
  std::vector<Tool> tools;
};

struct PoolRoot {
  // Adds the root to `recipe`, which has the sandboxes' address and switches. Blocks.
  static Result<PoolRoot> resolve(RootSettings settings, isolation::Recipe recipe,
                                  const Host& host);

  RootSettings settings;  // with a real `rootfs`
  std::string shell;
  isolation::Recipe recipe;        // with the system's mounts only
  isolation::Recipe image_recipe;  // in its place for a sandbox with an image, which it lacks
  std::vector<isolation::Entry> own_entries;  // those of the recipe that are not a rootfs's
  Mounts mounts;                              // the pool's own, and then its tools'
  Toolset tools;

  [[nodiscard]] bool has_rootfs() const { return !settings.rootfs.empty(); }
};

}  // namespace sbx::volumes
