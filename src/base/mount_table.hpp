// The mounts that this process sees.
#pragma once

#include <string>
#include <vector>

#include "base/result.hpp"

namespace sbx {

struct MountRow {
  std::uint64_t id = 0;
  std::string path;  // with white space as octal escapes
  std::string type;  // such as "ext4" or "fuse.sshfs"
};

Result<std::vector<MountRow>> read_mount_table();
// The type of the mount that holds `path`. Empty in a chroot that hides that mount's top.
Result<std::string> file_system_of(const std::string& path);

}  // namespace sbx
