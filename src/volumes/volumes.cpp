#include "volumes/volumes.hpp"

#include <algorithm>

#include "isolation/root.hpp"
#include "volumes/entries.hpp"
#include "volumes/host_paths.hpp"
#include "volumes/java.hpp"
#include "volumes/overlay_directory.hpp"
#include "volumes/own_files.hpp"
#include "volumes/project.hpp"

namespace sbx::volumes {
namespace {

template <class Item>
void append_all(std::vector<Item>& list, const std::vector<Item>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

}  // namespace

Result<ClaimedPaths> ClaimedPaths::resolve(const std::string& directory, const std::string& workdir,
                                           const Mounts& mounts) {
  ClaimedPaths paths;
  for (const isolation::Mount& mount : mounts)
    paths.mounts.push_back(SBX_TRY(resolve_mount("mount source", mount)));
  if (!directory.empty()) {
    const isolation::Mount mount{.source = directory, .target = workdir, .writable = true};
    paths.mounts.insert(paths.mounts.begin(), SBX_TRY(resolve_mount("directory", mount)));
    paths.directory = paths.mounts.front().source;
    SBX_TRY(real_path("directory", paths.directory + "/."));
  }
  for (const isolation::Mount& open : paths.mounts) {
    for (const isolation::Mount& mount : mounts) {
      if (open.writable) SBX_TRY(check_not_led_out(mount.source, open.source));
    }
  }
  return paths;
}

Volumes::Volumes(const Host& host, const PoolRoot& root, std::string scratch)
    : host_(host),
      root_(root),
      scratch_(std::move(scratch)),
      directories_(Directories::in(scratch_, root.settings.workdir, root.settings.writable)),
      warnings_(root.tools.warnings) {}

Mounts Volumes::arrange(Mounts further) const {
  Mounts mounts = arrange_mounts(directories_, std::move(further), host_.hidden());
  if (!root_.has_rootfs() && !image_) isolation::add_package_data(mounts);
  return mounts;
}

// An image takes the place of the pool's tools.
Mounts Volumes::pool_mounts() const {
  Mounts mounts = root_.mounts;
  if (image_) mounts.resize(root_.settings.mounts.size());
  mounts.insert(mounts.begin(), borrowed_programs_.begin(), borrowed_programs_.end());
  return mounts;
}

Result<isolation::Recipe> Volumes::describe() {
  if (image_) return describe_image();
  if (!root_.has_rootfs()) SBX_TRY(host_.etc.refresh());
  mounts_ = arrange(root_.mounts);
  machine_id_ = SBX_TRY(new_machine_id());
  isolation::Recipe recipe = root_.recipe;
  recipe.entries.push_back(machine_id_);
  // Looked for each time, since the host may add or remove a JDK.
  JavaWrapper java(host_.state.scratch(), root_.shell);
  SBX_TRY(java.add_system(root_.settings.rootfs));
  java.apply(recipe.entries, recipe.mounts);
  append_all(recipe.mounts, mounts_);
  return recipe;
}

Status Volumes::make_own_directory(const std::string& path, mode_t mode) const {
  SBX_TRY(check(::mkdir(path.c_str(), mode), "mkdir", path));
  SBX_TRY(check(::chmod(path.c_str(), mode), "chmod", path));  // whatever the umask
  if (!host_.user.privileged) return {};
  return check(::chown(path.c_str(), host_.user.uid, host_.user.gid), "chown", path);
}

Status Volumes::fill_writable(const Directory& directory, const Copier& copy) const {
  // A copy of the host's own would hold all that its administrator wrote.
  if (!root_.has_rootfs() && directory.inside == "/etc")
    return write_entries(directory.path, directory.inside, SBX_TRY(host_.etc.entries()),
                         host_.user);
  SBX_TRY(copy(root_.settings.rootfs + directory.inside, directory));
  // The copy covers these, so it has to hold them.
  std::vector<isolation::Entry> own = root_.own_entries;
  own.push_back(machine_id_);
  return write_entries(directory.path, directory.inside, own, host_.user);
}

Status Volumes::create(const Copier& copy) {
  SBX_TRY(check(::mkdir(scratch_.c_str(), 0700), "mkdir", scratch_));
  if (image_) return make_overlay_directory(overlay(), stack().lowers().front(), host_.launcher);
  for (const Directory& directory : directories_.saved())
    SBX_TRY(make_own_directory(directory.path, 0755));
  for (const Directory& directory : directories_.temporary)
    SBX_TRY(make_own_directory(directory.path, 01777));
  if (std::ranges::count(root_.settings.writable, directories_.workspace.inside) != 0)
    SBX_TRY(fill_writable(directories_.workspace, copy));
  for (const Directory& directory : directories_.writable) SBX_TRY(fill_writable(directory, copy));
  add_startup_files(directories_.home.path, host_.user);
  return {};
}

Status Volumes::add_workspace() {
  directories_.has_workspace = true;
  SBX_TRY(make_own_directory(directories_.workspace.path, 0755));
  // A named workspace always has one, though no image mounts it.
  return make_own_directory(directories_.home.path, 0755);
}

void Volumes::place_workspace(const std::string& workdir, const ClaimedPaths& paths,
                              const Volumes* parent) {
  Directory& workspace = directories_.workspace;
  workspace.inside = workdir;
  if (!paths.directory.empty()) {
    workspace.path = host_path_ = paths.directory;
    workspace.borrowed = true;
  }
  if (parent == nullptr) return;
  host_path_ = parent->host_path_;
  project_mounts_ = parent->project_mounts_;
}

Status Volumes::refill(const std::function<Status()>& fill) {
  refilled_ = true;
  remove_startup_files(directories_.home.path, mounts_);
  SBX_TRY(fill());
  // Before any mount, whose empty mount point would take their place for good.
  add_startup_files(directories_.home.path, host_.user);
  return {};
}

Directory& Volumes::directory_named(const std::string& name) {
  if (name == directories_.workspace.name) return directories_.workspace;
  if (name == directories_.home.name) return directories_.home;
  return *std::ranges::find(directories_.writable, name, &Directory::name);
}

void Volumes::relocate(const std::string& name, const std::string& path) {
  directory_named(name).path = path;
}

Status Volumes::share(const std::string& name, SharedLayer layer) {
  Directory& directory = directory_named(name);
  directory.layer = layer->path;
  directory.overlay = directory.path + "-overlay";
  layers_.push_back(std::move(layer));
  return make_overlay_directory(directory.overlay, directory.layer, host_.launcher);
}

Status Volumes::open_shared(int daemon) {
  for (const Directory& directory : directories_.saved()) {
    if (directory.layer.empty()) continue;
    overlays_.push_back(SBX_TRY(host_.launcher.open_mount(daemon, directory.inside)));
    relocate(directory.name, path_of_fd(overlays_.back().get()) + "/.");
  }
  return {};
}

void Volumes::remove_replaced() const {
  const std::vector<Directory> now = directories_.saved();
  for (const Directory& first :
       Directories::in(scratch_, root_.settings.workdir, root_.settings.writable).saved()) {
    if (std::ranges::count(now, first.path, &Directory::path) == 0)
      (void)host_.launcher.remove_tree(first.path);
  }
}

std::uint64_t Volumes::shared_bytes() const {
  std::uint64_t bytes = 0;
  for (const SharedLayer& layer : stack().shared) bytes += layer->disk;
  return bytes;
}

void Volumes::release() {
  overlays_.clear();
  layers_.clear();
  start_.stack = {};
}

// Adds to `further` what the workspace's files need, and notes what they will lack.
void Volumes::support_workspace(Mounts& further) {
  const Directory& workspace = directories_.workspace;
  std::erase_if(project_mounts_,
                [&](const isolation::Mount& mount) { return is_covered(further, mount.target); });
  append_all(further, project_mounts_);
  const Mounts mounts = arrange_mounts(directories_, further, host_.hidden());
  const bool has_git_lfs = isolation::has_program(root_.settings.rootfs, "git-lfs") ||
                           is_covered(mounts, kToolsGitConfig);
  ProjectSupport support = support_project(
      {workspace.layer.empty() ? workspace.path : workspace.layer, workspace.inside, host_path_},
      {root_.recipe, mounts, host_.state.blank(), has_git_lfs, workspace.borrowed});
  append_all(further, support.mounts);
  append_all(project_mounts_, support.mounts);
  append_all(warnings_, support.warnings);
  links_ = std::move(support.links);
}

Result<isolation::Changes> Volumes::rearrange(const ClaimedPaths& paths,
                                              const std::vector<Tool>& tools) {
  Mounts further = pool_mounts();
  append_all(further, paths.mounts);
  // An image takes no tools, and its /sys has no room for the wrapper of a mounted JDK.
  if (!image_)
    tools_ = SBX_TRY(resolve_tools(tools, {scratch_, root_.has_rootfs(), root_.shell, further}));
  append_all(further, tools_.mounts);
  append_all(warnings_, tools_.warnings);
  if (!image_ && (refilled_ || directories_.workspace.borrowed)) support_workspace(further);

  Mounts mounts = arrange(std::move(further));
  isolation::Changes changes = changes_between(mounts_, mounts);
  mounts_ = std::move(mounts);
  changes.has_image = image_.has_value();
  if (image_) return changes;
  isolation::unshare_sections(root_.recipe, changes);
  append_all(changes.entries, tools_.entries);
  for (const isolation::Entry& link : links_) {
    if (is_covered(mounts_, link.path)) continue;
    const std::string parent = link.path.substr(0, link.path.rfind('/'));
    if (!parent.empty()) changes.entries.push_back({isolation::Entry::Kind::Directory, parent});
    changes.entries.push_back(link);
  }
  return changes;
}

Status Volumes::write_unsaved_files() const {
  if (image_) return {};
  add_startup_files(directories_.home.path, host_.user);
  for (const Directory& directory : directories_.temporary) {
    if (!links_.empty())
      SBX_TRY(write_entries(directory.path, directory.inside, links_, host_.user));
  }
  return {};
}

StartupFilesAside Volumes::set_startup_files_aside() const {
  return {directories_.home.path, scratch_, mounts_};
}

}  // namespace sbx::volumes
