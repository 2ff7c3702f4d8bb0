// Where the state directory goes, and whether other machines can see it there. These block.
#pragma once

#include <string>

#include "base/result.hpp"

namespace sbx::volumes {

struct StatePlace {
  // `given` may be null. Unsupported, with the cure, for a new one on a network file system.
  static Result<StatePlace> choose(const char* given);

  std::string path;     // which need not exist
  std::string nearest;  // `path`, or the nearest directory above it that exists
  std::string file_system;
  // A lock taken there may be unseen by others who use the same files.
  bool may_be_shared = false;
  std::string passed_over;  // the usual default, if that was on such a file system
};

}  // namespace sbx::volumes
