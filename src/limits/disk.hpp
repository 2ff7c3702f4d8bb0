// Measures the disk that a sandbox's directories take. Every call blocks.
#pragma once

#include <functional>
#include <string>

#include "base/fd.hpp"

namespace sbx::limits {

// Every file counts as at least this, which also bounds the inodes that a sandbox can take.
inline constexpr std::uint64_t kLeastFileCost = 4096;

// Opens what the host's user may not, because hostile code has locked it.
using LockedOpener = std::function<Result<Fd>(int dir, const std::string& name, int flags)>;

// Counts the files changed `since` that time, at any depth, following no link.
// What moves meanwhile may be missed.
std::uint64_t measure_tree(const std::string& path, double since, const LockedOpener& open_locked,
                           const std::function<bool()>& give_up);

struct FreeSpace {
  std::uint64_t bytes = UINT64_MAX;
  std::uint64_t inodes = UINT64_MAX;
};
FreeSpace free_space(const std::string& path);

}  // namespace sbx::limits
