// ~/.bashrc and ~/.profile, which installers append to and scripts source.
//
// Until a sandbox changes them they are not its work, so checkpoints do not hold them, and a
// checkpoint that lacks them leaves the sandbox with new ones. Every call blocks, and follows no
// link.
#pragma once

#include <string>
#include <vector>

#include "base/fd.hpp"
#include "link/launcher.hpp"

namespace sbx::volumes {

// Writes those that the directory `home` lacks, where it can: a sandbox may have locked its home.
void add_startup_files(const std::string& home, const link::Identity& user);
// Empties a home that nothing has used yet. `mounts` are its sandbox's, whose mount points stay.
void remove_startup_files(const std::string& home, const std::vector<isolation::Mount>& mounts);

// While it lasts, the unchanged ones are in `elsewhere`, a directory on the same file system. Mount
// points stay. The sandbox's processes must be stopped.
class StartupFilesAside {
 public:
  StartupFilesAside(const std::string& home, std::string elsewhere,
                    const std::vector<isolation::Mount>& mounts);
  StartupFilesAside(const StartupFilesAside&) = delete;
  StartupFilesAside& operator=(const StartupFilesAside&) = delete;
  ~StartupFilesAside();

 private:
  std::vector<std::pair<std::string, std::string>> moved_;  // from, and to
};

// The names of those that it would move, for a home on another file system than `elsewhere`.
std::vector<std::string> unchanged_startup_files(const std::string& home);

}  // namespace sbx::volumes
