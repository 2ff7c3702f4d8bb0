// A pool's configuration, resolved against this host: all that its members have in common.
#pragma once

#include <atomic>
#include <memory>

#include "runtime/config.hpp"
#include "volumes/host_paths.hpp"

namespace sbx::runtime {

class Runtime;

// A directory that belongs to one sandbox, and that checkpoints can hold.
struct Tree {
  std::string name;       // "workspace", "home", or one of the pool's `writable` paths
  std::string inside;     // where it is mounted
  std::string path;       // on the host
  bool borrowed = false;  // the caller's `directory`, and not in the state directory
};

struct Profile {
  // Blocks. Errors name the pool.
  static Result<std::shared_ptr<Profile>> resolve(Runtime& runtime, PoolConfig config);

  // Fixed once it is resolved.
  PoolConfig config;
  isolation::Recipe recipe;                   // with the system's mounts only
  std::vector<isolation::Mount> mounts;       // the pool's own and its tools'
  std::vector<isolation::Entry> own_entries;  // those of the recipe that are not a rootfs's
  volumes::Toolset tools;
  std::string shell;

  // On the loop.
  std::shared_ptr<pool::Pool> pool;
};

// All but the system's mounts of a sandbox with these directories, parents first. Where one of the
// host's contains the state directory, that is hidden.
std::vector<isolation::Mount> arrange_mounts(const Runtime& runtime, const std::string& scratch,
                                             const std::vector<Tree>& trees,
                                             std::vector<isolation::Mount> further);
bool writes_to_host(const std::vector<isolation::Mount>& mounts);

// A command's environment, before its own additions.
std::map<std::string, std::string> compose_environment(const Profile& profile,
                                                       const SandboxSettings& claimed,
                                                       volumes::Toolset tools);

}  // namespace sbx::runtime
