// Writes entries into one of a sandbox's own directories, from the host. Every call blocks, and
// follows no link, since the directory's contents may be hostile.
#pragma once

#include <string>
#include <vector>

#include "isolation/recipe.hpp"
#include "link/launcher.hpp"

namespace sbx::volumes {

// `top` is the directory that the sandbox sees at `inside`. Each entry that lies beneath that takes
// the place of any file, link or empty directory of its name, and belongs to the sandbox's user.
Status write_entries(const std::string& top, const std::string& inside,
                     const std::vector<isolation::Entry>& entries, const link::Identity& user);

}  // namespace sbx::volumes
