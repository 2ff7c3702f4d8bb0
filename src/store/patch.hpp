// Writes changed files as a patch for `git apply`. The differences are libgit2's work.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "store/job.hpp"

namespace sbx::store {

struct FileVersion {
  std::uint32_t mode = 0;    // as git has it; 0 if there is no such file
  std::string content = {};  // a link's is its target
};

// If only the mode has changed, both contents are empty.
struct FileChange {
  std::string path;
  FileVersion before;
  FileVersion after;
};

// Unsupported without libgit2, which it loads at first use.
Status check_patches();
// It is always valid UTF-8: other files are given in git's binary form.
Result<std::string> write_patch(const std::vector<FileChange>& changes, const Job& job = {});

}  // namespace sbx::store
