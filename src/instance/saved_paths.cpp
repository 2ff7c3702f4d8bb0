#include "instance/saved_paths.hpp"

#include <algorithm>
#include <climits>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "isolation/root.hpp"
#include "store/format.hpp"

namespace sbx::instance {
namespace {

Result<std::string> place_in_sandbox(const Sandbox& sandbox, const std::string& path) {
  // It would be the whole workdir, and is more likely a slip.
  if (path.empty()) return invalid("a path is empty");
  if (path.size() >= PATH_MAX) return invalid(quote(path) + " is too long");
  if (sandbox.volumes().image() != nullptr && starts_at_home(path))
    return invalid(quote(path) + ": in an image, give the home's absolute path");
  return normal_path(sandbox.runner().setting.absolute(path));
}

// The deepest of the trees that `path` lies in, unless something else is mounted on the way.
const volumes::Directory* tree_holding(const Sandbox& sandbox,
                                       const std::vector<volumes::Directory>& trees,
                                       const std::string& path) {
  const volumes::Directory* deepest = nullptr;
  for (const volumes::Directory& tree : trees) {
    if (is_beneath(path, tree.inside) &&
        (deepest == nullptr || tree.inside.size() > deepest->inside.size()))
      deepest = &tree;
  }
  if (deepest == nullptr || isolation::is_kernel_path(path)) return nullptr;
  const auto covers = [&](const isolation::Mount& mount) {
    return mount.target.size() > deepest->inside.size() && is_beneath(path, mount.target);
  };
  return std::ranges::any_of(sandbox.volumes().mounts(), covers) ? nullptr : deepest;
}

}  // namespace

Result<PathsByTree> paths_by_tree(const Sandbox& sandbox, const std::vector<std::string>& paths) {
  std::vector<volumes::Directory> trees = sandbox.volumes().directories().saved();
  if (sandbox.volumes().image() != nullptr) trees.push_back({store::kRoot, "/"});
  PathsByTree found;
  for (const std::string& given : paths) {
    const std::string path = SBX_TRY(place_in_sandbox(sandbox, given));
    const volumes::Directory* holder = tree_holding(sandbox, trees, path);
    bool saved = false;
    for (const volumes::Directory& tree : trees) {
      if (&tree != holder && !is_beneath(tree.inside, path)) continue;
      found[tree.name].push_back(path_within(tree.inside, path).value_or(""));
      saved = true;
    }
    if (!saved) return invalid(quote(path) + " is not among the files that checkpoints hold");
  }
  return found;
}

Result<std::vector<std::string>> included_paths(const Sandbox& sandbox,
                                                std::vector<std::string> paths) {
  if (paths.size() > store::kMostIncluded)
    return invalid("include takes at most " + std::to_string(store::kMostIncluded) + " paths");
  // An image's homes are saved whole.
  if (sandbox.volumes().image() != nullptr) std::erase_if(paths, starts_at_home);
  auto found = paths_by_tree(sandbox, paths);
  if (!found) return found.error().within("include");
  std::vector<std::string> included = std::move((*found)[store::kHome]);
  std::ranges::replace(included, std::string(), std::string(store::kHomeCache));
  std::erase_if(included,
                [](const std::string& path) { return !is_beneath(path, store::kHomeCache); });
  return included;
}

}  // namespace sbx::instance
