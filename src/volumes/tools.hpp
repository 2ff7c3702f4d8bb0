// Finds the host's tools, and the least of each installation that it needs in order to run.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "isolation/recipe.hpp"

namespace sbx::volumes {

struct Tool {
  std::string name;
  std::string path;  // its executable, if the caller knows it
};

struct Toolset {
  std::vector<isolation::Mount> mounts;
  std::vector<std::string> directories;  // to put first on PATH
  std::map<std::string, std::string> env;
};

// Fails, with the cure, for a tool that is known not to run inside. Generated files go into
// `scratch`. With `own_root`, the host's system directories are not there. `mounted` is what the
// caller mounts besides. Blocks.
Result<Toolset> resolve_tools(const std::vector<Tool>& tools, const std::string& scratch,
                              bool own_root, std::vector<isolation::Mount> mounted);

}  // namespace sbx::volumes
