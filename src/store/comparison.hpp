// Walks what differs between two trees, passing over each pair of directories whose addresses are
// equal. Where a root says nothing of a path, the image's entry stands in.
#pragma once

#include "store/lookup.hpp"
#include "store/store.hpp"

namespace sbx::store {

// One tree, as it is on each side.
struct TreePair {
  std::string path;      // in the sandbox
  const Source* before;  // either may be null
  const Source* after;
  std::vector<Filter> filters;       // what one of them excludes is not compared
  const ImageView* image = nullptr;  // of a root
};
using TreePairVisitor = std::function<Status(const TreePair&)>;

// Gives each place of which the checkpoint has a tree.
Status pair_with_files(Catalogue& catalogue, const std::string& id, const Files& now, Meter& meter,
                       const TreePairVisitor& visit);
// Gives each tree of either checkpoint, or else the one named `only`.
Status pair_checkpoints(Catalogue& catalogue, const std::string& from, const std::string& to,
                        const ImageAt& image, Meter& meter, const TreePairVisitor& visit,
                        std::string_view only = {});

// One path, as it is on each side.
struct PathPair {
  std::string path;  // with a slash before each name; empty for the top
  std::optional<Item> before;
  std::optional<Item> after;
  bool in_image = false;  // the image may have a directory here
};
// Gives the top, and each path whose entries may differ, depth first. `visit` says whether to look
// inside it.
Status walk_differences(const TreePair& trees, Meter& meter,
                        const std::function<Result<bool>(const PathPair&)>& visit);

// Adds a path to a total, and fails if that is too much: deep trees make long paths, so a list of
// them can be far larger than the trees.
Status count_path(std::size_t& total, const std::string& path);

}  // namespace sbx::store
