// volumes owns a sandbox's file system: its directories and mounts, what it takes from the host,
// and the workspaces and spares in the state directory. It may include link, limits, store and
// image.
#pragma once

#include <functional>

#include "volumes/image_stack.hpp"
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
// worker at a time; after that any thread may read it, but for `stack` and `overlay`, which need
// the sandbox's exclusive turn. What returns a Status or a Result blocks.
class Volumes {
 public:
  // `root` must outlive it. `scratch` is the directory that will hold the sandbox's own.
  Volumes(const Host& host, const PoolRoot& root, std::string scratch);

  // ---- For a new member of the pool
  // First, if it is to run one.
  void use_image(ImageStart start);
  // The recipe of its root, whose directories must exist before the launcher mounts them.
  Result<isolation::Recipe> describe();
  using Copier = std::function<Status(const std::string& source, const Directory& empty)>;
  Status create(const Copier& copy);

  // ---- For its claim, in this order
  // With an image: gives it a workspace, to cover the workdir.
  Status add_workspace();
  // `parent` is null unless it is a fork.
  void place_workspace(const std::string& workdir, const ClaimedPaths& paths,
                       const Volumes* parent);
  // Has `fill` write stored files into the directories. It may call the next two.
  Status refill(const std::function<Status()>& fill);
  // The directory of that name is now at this path of the host.
  void relocate(const std::string& name, const std::string& path);
  // The directory of that name is to be an overlay of this layer.
  Status share(const std::string& name, SharedLayer layer);
  // Settles the mounts, and gives what the launcher must change in the sandbox.
  Result<isolation::Changes> rearrange(const ClaimedPaths& paths, const std::vector<Tool>& tools);
  // Once those changes are made: from then on each shared directory's path leads into its overlay.
  Status open_shared(int daemon);
  // For a member that its pool had filled: removes the directories that the claim has replaced.
  void remove_replaced() const;
  // After that, and after each restore: writes what the sandbox is to find in its
  // home and its temporary directories, and a checkpoint does not hold.
  Status write_unsaved_files() const;

  // With an image, and no process running: gives the sandbox a new root, of these shared layers and
  // no changes. The task that it returns removes the old one. A failure leaves that in place.
  Result<std::function<void()>> replace_root(int daemon, std::vector<SharedLayer> shared);
  // Once the sandbox's processes are gone: lets go of its image, layers and overlays.
  void release();

  // For the time that a checkpoint, a diff or a fork reads the home.
  [[nodiscard]] StartupFilesAside set_startup_files_aside() const;

  [[nodiscard]] const std::string& scratch() const { return scratch_; }
  // The disk that the shared layers of its root take. Those of shared directories are left out,
  // since they never pile up, and a restore could not give their room back.
  [[nodiscard]] std::uint64_t shared_bytes() const;
  // Null without an image.
  [[nodiscard]] const image::Image* image() const { return image_ ? &*image_ : nullptr; }
  // The next three are only for a sandbox with one.
  [[nodiscard]] const ImageStart& start() const { return start_; }
  [[nodiscard]] const ImageStack& stack() const { return start_.stack; }
  [[nodiscard]] std::string overlay() const;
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
  [[nodiscard]] Mounts pool_mounts() const;
  Directory& directory_named(const std::string& name);
  isolation::Recipe describe_image();

  const Host host_;
  const PoolRoot& root_;
  const std::string scratch_;
  Directories directories_;
  Mounts mounts_;
  isolation::Entry machine_id_;
  Toolset tools_;
  std::vector<std::string> warnings_;
  bool refilled_ = false;
  std::optional<image::Image> image_;
  Mounts borrowed_programs_;  // the host's system directories, if the image asks for them
  ImageStart start_;
  std::uint64_t restores_ = 0;
  std::vector<SharedLayer> layers_;  // of shared directories
  std::vector<Fd> overlays_;
  // Of the project in the workspace. A fork inherits the first two.
  std::string host_path_;
  Mounts project_mounts_;
  std::vector<isolation::Entry> links_;
};

}  // namespace sbx::volumes
