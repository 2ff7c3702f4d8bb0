// Decides which of the host's /etc a sandbox sees: what packages installed there and nobody has
// changed, and the certificates that the host trusts. The rest may hold secrets.
#pragma once

#include <string>
#include <vector>

#include "isolation/recipe.hpp"

namespace sbx::volumes {

struct HostEtc {
  std::string manager;                    // as in PackagedPaths
  std::vector<isolation::Entry> entries;  // copies, parents first
  std::vector<std::string> withheld;      // packages' files that were changed
};

// Leaves out the paths of `own`, which the sandbox supplies itself. Blocks.
Result<HostEtc> read_host_etc(const std::vector<isolation::Entry>& own);

// A text that changes when the host's packages, libraries, alternatives or certificates do.
std::string host_etc_version();

}  // namespace sbx::volumes
