// Tells Java the sandbox's memory limit.
//
// A JVM sizes its heap from the machine's memory, and soon passes a smaller limit. It prints a line
// on stderr for each variable that it heeds. So a script is mounted over each JDK's `java`, and
// gives the real launcher the options in $STATESANDBOX_JAVA_OPTIONS. The JDK keeps its own path, so
// the JVMs that a build tool starts get them too.
#pragma once

#include <string>
#include <vector>

#include "isolation/recipe.hpp"

namespace sbx::volumes {

// Collects the JDKs of one sandbox. Every call blocks, and passes over what is not a JDK.
class JavaWrapper {
 public:
  // The scripts are written into `scratch`, and are run by the root's `shell`.
  JavaWrapper(std::string scratch, std::string shell)
      : scratch_(std::move(scratch)), shell_(std::move(shell)) {}

  // Those of a root. An empty `rootfs` is the host's.
  Status add_system(const std::string& rootfs);
  // The one that this real path of the host is the launcher of, which has the same path inside.
  Status add_tool(const std::string& program);
  // The one whose top directory is the mount's source, unless another of `all` covers its launcher.
  Status add_mounted(const isolation::Mount& mount, const std::vector<isolation::Mount>& all);

  // Adds what wraps them. The mounts must come after those that show the JDKs.
  void apply(std::vector<isolation::Entry>& entries, std::vector<isolation::Mount>& mounts) const;

 private:
  Status add(isolation::Mount::Kind kind, const std::string& on_host, const std::string& inside);
  Result<std::string> script_for(const std::string& launcher) const;

  std::string scratch_;
  std::string shell_;
  std::vector<isolation::Entry> entries_;
  std::vector<isolation::Mount> mounts_;
};

}  // namespace sbx::volumes
