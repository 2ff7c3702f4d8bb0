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

struct JavaWrapping {
  std::vector<isolation::Entry> entries;
  std::vector<isolation::Mount> mounts;  // after those that show the JDKs
};

// Writes the script for a root with this shell into `scratch`, and gives its path. Blocks.
Result<std::string> write_java_script(const std::string& scratch, const std::string& shell);
// For a root's own JDKs. An empty `rootfs` is the host's. Blocks.
JavaWrapping wrap_system_java(const std::string& rootfs, const std::string& script);
// For the JDKs of the programs `java` in these directories of the host. Blocks.
JavaWrapping wrap_java_in(const std::vector<std::string>& directories, const std::string& script);

}  // namespace sbx::volumes
