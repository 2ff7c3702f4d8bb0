// What the host's package manager says that it installed in /etc.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/result.hpp"

namespace sbx::volumes {

struct PackagedPaths {
  std::string manager;  // "dpkg", "rpm", or empty on a host that has neither
  // Each path, with the directories above it. The value is a regular file's digest as it was
  // installed, in hex, and empty for anything else.
  std::map<std::string, std::string> digests;
};

// Blocks.
Result<PackagedPaths> read_packaged_paths();
// The files that change whenever a package is installed or removed. Most hosts lack some.
std::vector<std::string> package_databases();

// Whether `content` has that digest, which is MD5 or SHA-256.
bool has_digest(std::string_view content, std::string_view digest);

}  // namespace sbx::volumes
