// Finds out whether this host can run images, by starting one.
#pragma once

#include <string>

#include "base/json.hpp"
#include "link/launcher.hpp"

namespace sbx::runtime {

// Why users are emulated here, and the cure. Both are empty if they are real.
struct UsersProblem {
  std::string detail;
  std::string cure;
};
UsersProblem problem_with_users(const link::Identity& identity, uid_t first_id);

// {"ok", "users", "detail", "cure"}. It makes `directory`, which must be on the state directory's
// file system and is the caller's to remove. Blocks.
Json report_images(link::Launcher& launcher, const link::Identity& identity,
                   const std::string& directory);

}  // namespace sbx::runtime
