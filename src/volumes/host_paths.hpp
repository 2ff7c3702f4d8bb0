// Turns the host's paths, as a caller names them, into mounts. Every call blocks.
#pragma once

#include <string>

#include "isolation/recipe.hpp"

namespace sbx::volumes {

// Empty if it is not set.
std::string host_variable(const char* name);

// NotFound for a path that does not exist, and otherwise the system's error.
Error host_path_error(std::string_view what, const std::string& path, int number);
// Absolute, and without links. A leading "~/" is the caller's home.
Result<std::string> real_path(std::string_view what, const std::string& path);
// Follows links.
bool exists(const std::string& path);

// Pins the mount's source to the file that it names now.
Result<isolation::Mount> resolve_mount(std::string_view what, isolation::Mount mount);

// Refuses a path that enters `directory`, which is real, and leaves it again through a link.
Status check_not_led_out(const std::string& given, const std::string& directory);

}  // namespace sbx::volumes
