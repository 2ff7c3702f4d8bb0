// Who sandboxes are, as the host sees them.
#pragma once

#include <sys/types.h>

#include <optional>

#include "base/result.hpp"

namespace sbx::link {

struct Identity {
  bool privileged = false;  // the host is root, and maps their ids itself
  uid_t uid = 0;            // of `agent`, and of root in an image
  gid_t gid = 0;
  // Where the 65,535 ids for an image's other users start, or 0 if there are none to be had.
  uid_t first_uid = 0;
  gid_t first_gid = 0;
  bool machine_root = false;  // the host is root in the first user namespace
  // Where there is a choice of `uid`, the other one, who may own the files of a workspace.
  std::optional<uid_t> former_uid = {};
};

// With `separate`, they are another user than the host wherever they can be. Blocks.
Result<Identity> choose_identity(bool separate);

}  // namespace sbx::link
