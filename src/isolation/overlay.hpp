// Stacking directories with overlayfs. The helper's side.
#pragma once

#include <string>
#include <vector>

#include "base/fd.hpp"

namespace sbx::isolation {

struct OverlayStyle {
  // Its marks are trusted.overlay.*, which takes the machine's root, and not user.overlay.*.
  bool trusted = false;
  // With trusted marks, a lower directory can be renamed, and lower hard links stay together. The
  // upper directory then no longer stands by itself.
  bool exact = false;
  bool set_id = false;  // set-id programs work
};

// A detached overlay of `lowers`, top first. `writable` holds its
// directories "upper" and "work", or is empty for a read-only one. Nothing in it is ever synced.
Result<Fd> mount_overlay(const std::vector<std::string>& lowers, const std::string& writable,
                         OverlayStyle style);

}  // namespace sbx::isolation
