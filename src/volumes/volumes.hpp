// volumes owns a sandbox's file system: its directories and mounts, what it takes from the host,
// and the workspaces and spares in the state directory. It may include link, limits and store.
#pragma once

#include <functional>

#include "volumes/pool_root.hpp"
#include "volumes/startup_files.hpp"

namespace sbx::volumes {

// The host's paths that a claim names, pinned to the files that they name now.
struct ClaimedPaths {
  // `directory` may be empty. Blocks.
  static Result<ClaimedPaths> resolve(const std::string& directory, const std::string& workdir,
                                      const Mounts& mounts);

  std::string directory;
  Mounts mounts;  // the directory's first
};

// The file system of one sandbox. It changes only while the sandbox is made and claimed, on one
// worker at a time; after that any thread may read it. What returns a Status or a Result blocks.
class Volumes {
 public:
  // `root` must outlive it. `scratch` is the directory that will hold the sandbox's own.
  Volumes(const Host& host, const PoolRoot& root, std::string scratch);

  // ---- For a new member of the pool
  // The recipe of its root, whose directories must exist before the launcher mounts them.
  Result<isolation::Recipe> describe();
  using Copier = std::function<Status(const std::string& source, const Directory& empty)>;
  Status create(const Copier& copy);

  // ---- For its claim, in this order
  // `parent` is null unless it is a fork.
  void place_workspace(const std::string& workdir, const ClaimedPaths& paths,
                       const Volumes* parent);
  // Has `fill` write stored files into the directories. It may call `relocate`.
  Status refill(const std::function<Status()>& fill);
  // The directory of that name is now at this path of the host.
  void relocate(const std::string& name, const std::string& path);
  // Settles the mounts, and gives what the launcher must change in the sandbox.
  Result<isolation::Changes> rearrange(const ClaimedPaths& paths, const std::vector<Tool>& tools);
  // Once those changes are made, and after each restore: writes what the sandbox is to find in its
  // home and its temporary directories, and a checkpoint does not hold.
  Status write_unsaved_files() const;

  // For the time that a checkpoint, a diff or a fork reads the home.
  [[nodiscard]] StartupFilesAside set_startup_files_aside() const;

  [[nodiscard]] const std::string& scratch() const { return scratch_; }
  [[nodiscard]] const Directories& directories() const { return directories_; }
  // All but the system's, parents first.
  [[nodiscard]] const Mounts& mounts() const { return mounts_; }
  // The claim's own, and not the pool's.
  [[nodiscard]] const Toolset& tools() const { return tools_; }
  // What the tools and the workspace's files will lack, each with its cure.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  Status make_own_directory(const std::string& path, mode_t mode) const;
  Status fill_writable(const Directory& directory, const Copier& copy) const;
  [[nodiscard]] Mounts arrange(Mounts further) const;
  void support_workspace(Mounts& further);

  const Host host_;
  const PoolRoot& root_;
  const std::string scratch_;
  Directories directories_;
  Mounts mounts_;
  isolation::Entry machine_id_;
  Toolset tools_;
  std::vector<std::string> warnings_;
  bool refilled_ = false;
  // Of the project in the workspace. A fork inherits the first two.
  std::string host_path_;
  Mounts project_mounts_;
  std::vector<isolation::Entry> links_;
};

}  // namespace sbx::volumes
