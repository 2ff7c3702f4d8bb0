// Turns the host's directories and tools, as a caller names them, into mounts. These block.
#pragma once

#include <string>
#include <vector>

#include "runtime/config.hpp"

namespace sbx::runtime {

// Empty if it is not set.
std::string host_variable(const char* name);

// NotFound for a path that does not exist, and otherwise the system's error.
Error host_path_error(std::string_view what, const std::string& path, int number);
// Absolute, and without links. A leading "~/" is the caller's home.
Result<std::string> real_path(std::string_view what, const std::string& path);

// Pins the mount's source to the file that it names now.
Result<isolation::Mount> resolve_mount(std::string_view what, isolation::Mount mount);

// Refuses a path that enters `directory`, which is real, and leaves it again through a link.
Status check_not_led_out(const std::string& given, const std::string& directory);

struct Toolset {
  std::vector<isolation::Mount> mounts;
  std::vector<std::string> directories;  // to put first on PATH
};
// Generated files go into `scratch`. With `own_root`, the host's system directories are not there
// (tools.cpp).
Result<Toolset> resolve_tools(const std::vector<Tool>& tools, const std::string& scratch,
                              bool own_root);

}  // namespace sbx::runtime
