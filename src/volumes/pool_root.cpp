#include "volumes/pool_root.hpp"

#include "base/text.hpp"
#include "isolation/root.hpp"
#include "volumes/host_paths.hpp"
#include "volumes/own_files.hpp"

namespace sbx::volumes {
namespace {

Status resolve_pool_mounts(PoolRoot& root, const Host& host) {
  for (const isolation::Mount& mount : root.settings.mounts)
    root.mounts.push_back(SBX_TRY(resolve_mount("mount source", mount)));
  root.tools = SBX_TRY(resolve_tools(
      root.settings.tools, {host.state.scratch(), root.has_rootfs(), root.shell, root.mounts}));
  root.mounts.insert(root.mounts.end(), root.tools.mounts.begin(), root.tools.mounts.end());
  // The pool outlives the files: one that is replaced is mounted as it is then.
  for (isolation::Mount& mount : root.mounts) {
    if (!mount.writable) mount.inode = 0;
  }
  return {};
}

}  // namespace

Result<PoolRoot> PoolRoot::resolve(RootSettings settings, isolation::Recipe recipe,
                                   const Host& host) {
  PoolRoot root{.settings = std::move(settings)};
  std::string& rootfs = root.settings.rootfs;
  if (root.has_rootfs()) rootfs = SBX_TRY(real_path("rootfs", rootfs));
  root.shell = SBX_TRY(isolation::find_shell(rootfs));
  for (const std::string& path : root.settings.writable) {
    // Without links, which in a rootfs would lead to the host's own files.
    if (SBX_TRY(real_path("writable path", rootfs + path)) != rootfs + path)
      return invalid("writable path " + quote(path) + " passes through a link: give the real one");
  }
  SBX_TRY(resolve_pool_mounts(root, host));

  root.image_recipe = recipe;
  root.image_recipe.sections = isolation::image_sections();
  root.own_entries =
      isolation::own_entries(rootfs, root.has_rootfs() ? own_etc_files(rootfs, recipe.address)
                                                       : std::vector{host.etc.entry()});
  recipe.entries = root.own_entries;
  SBX_TRY(isolation::describe_root(rootfs, recipe));
  recipe.entries.insert(recipe.entries.end(), root.tools.entries.begin(), root.tools.entries.end());
  const Directories any = Directories::in({}, root.settings.workdir, root.settings.writable);
  isolation::share_sections(recipe, arrange_mounts(any, root.mounts, host.hidden()));
  root.recipe = std::move(recipe);
  return root;
}

}  // namespace sbx::volumes
