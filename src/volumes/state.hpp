// The state directory, and this runtime's own scratch directory in it. These block.
#pragma once

#include <string>

#include "base/fd.hpp"
#include "link/launcher.hpp"

namespace sbx::volumes {

class State {
 public:
  // `given` may be null. Sweeps up the scratch directories of runtimes that were killed.
  static Result<State> open(const char* given, const link::Launcher& launcher);
  // Removes the scratch directory.
  void close(const link::Launcher& launcher);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::string& scratch() const { return scratch_; }
  // An empty directory, to mount over what a sandbox must not see.
  [[nodiscard]] std::string blank() const { return scratch_ + "/blank"; }

 private:
  std::string path_;
  std::string scratch_;
  Fd lock_;
};

}  // namespace sbx::volumes
