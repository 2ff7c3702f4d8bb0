// The runtime's own subtree of cgroup v2.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/fd.hpp"

namespace sbx::isolation {

// The directory of this process's cgroup.
Result<std::string> own_cgroup();
// Which of memory, pids and cpu a list in one of the cgroup's files names.
std::vector<std::string> controllers_in(const std::string& cgroup, const char* file);
// Like fork, but the child begins in the cgroup. Moving it there later would wait for RCU.
pid_t fork_into_cgroup(int cgroup);

// Holds one cgroup for each sandbox. It is locked while in use, so that a later runtime can tell
// what a killed one left behind.
class CgroupRoot {
 public:
  // Controllers are enabled in `parent` only if it was `given`. Fails unless a process can really
  // be started beneath the result, with a controller.
  static Result<CgroupRoot> make(const std::string& parent, bool given, const std::string& name);
  // For a cgroup that systemd delegated with this process in it: steps aside into a leaf, since
  // only an empty cgroup can hand controllers down.
  static Result<CgroupRoot> make_in_scope(const std::string& name);

  [[nodiscard]] const std::string& path() const { return path_; }
  void remove() const;

 private:
  std::string path_;
  Fd lock_;
};

}  // namespace sbx::isolation
