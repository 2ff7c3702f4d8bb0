// Finds the paths that a caller names in the trees that checkpoints hold. For any thread.
#pragma once

#include <map>

#include "instance/sandbox.hpp"

namespace sbx::instance {

// By the name of a tree: paths from its top, which is "".
using PathsByTree = std::map<std::string, std::vector<std::string>>;

// Each is absolute, or from the workdir or `~`. InvalidArgument for one that no checkpoint could
// hold.
Result<PathsByTree> paths_by_tree(const Sandbox& sandbox, const std::vector<std::string>& paths);
// The same for the option `include`: those of the home that would otherwise be left out.
Result<std::vector<std::string>> included_paths(const Sandbox& sandbox,
                                                std::vector<std::string> paths);

}  // namespace sbx::instance
