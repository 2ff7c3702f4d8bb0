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
  std::vector<std::string> directories;   // to put first on PATH
  std::vector<isolation::Entry> entries;  // in the root, for those mounts
  std::map<std::string, std::string> env;
  std::vector<std::string> warnings;
};

// The sandbox that the tools are for.
struct ToolSetting {
  std::string scratch;    // where generated files go
  bool own_root = false;  // it lacks the host's system directories
  std::string shell;
  std::vector<isolation::Mount> mounted;  // what it has besides
};

// Fails, with the cure, for a tool that is known not to run inside. Blocks.
Result<Toolset> resolve_tools(const std::vector<Tool>& tools, const ToolSetting& setting);

}  // namespace sbx::volumes
