// A version manager puts a shim on PATH, which picks the real program each time that it runs.
#pragma once

#include <string>

#include "base/result.hpp"

namespace sbx::volumes {

// The real program for a shim, as its manager tells on the host; any other program as it is.
// Blocks.
Result<std::string> resolve_shim(const std::string& program);

// Whether `prefix` is one of the Pythons that the user's version managers have installed. It is
// judged by its place alone, so it may come from a file that a sandbox wrote.
bool is_managed_python(const std::string& prefix);

}  // namespace sbx::volumes
