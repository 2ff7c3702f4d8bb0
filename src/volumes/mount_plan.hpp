// Decides what is mounted where. Nothing here touches a file.
#pragma once

#include <string>
#include <vector>

#include "isolation/recipe.hpp"

namespace sbx::volumes {

using Mounts = std::vector<isolation::Mount>;

// A writable directory of one sandbox.
struct Directory {
  std::string name;  // in a checkpoint: "workspace", "home", or one of the pool's `writable` paths
  std::string inside;     // where it is mounted
  std::string path;       // on the host
  bool borrowed = false;  // the caller's `directory`, and not in the state directory
  // Of one that shares its files: the layer that has them, and the directory of its overlay.
  std::string layer;
  std::string overlay;
};

struct Directories {
  // Each of them in `scratch`. A writable path that is also the workdir is the workspace.
  static Directories in(const std::string& scratch, const std::string& workdir,
                        const std::vector<std::string>& writable);
  static Directories beside_image(const std::string& scratch, const std::string& workdir);

  Directory workspace;
  Directory home;
  std::vector<Directory> writable;
  std::vector<Directory> temporary;  // /tmp and /var/tmp
  // An image's root holds all of these, but for a workspace that covers its workdir.
  bool has_home = true;
  bool has_workspace = true;

  // Those that checkpoints hold: all but the temporary ones.
  [[nodiscard]] std::vector<Directory> saved() const;
};

// The state directory holds every tenant's files, tokens and audit log.
struct HiddenState {
  std::string path;
  std::string blank;  // an empty directory, to cover it with
};

// The mounts of these directories, and `further`, parents first. Where one of the host's contains
// the state directory, that is hidden.
Mounts arrange_mounts(const Directories& directories, Mounts further, const HiddenState& state);
// The fewest changes that turn one arrangement into the other.
isolation::Changes changes_between(const Mounts& before, const Mounts& after);

bool writes_to_host(const Mounts& mounts);
// Whether one of the mounts is at `path`, or above it.
bool is_covered(const Mounts& mounts, std::string_view path);

}  // namespace sbx::volumes
