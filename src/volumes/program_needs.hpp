// What a program cannot start without, read from its file, which may be hostile.
#pragma once

#include <string>
#include <vector>

#include "base/result.hpp"

namespace sbx::volumes {

struct ProgramNeeds {
  // Of a script: an absolute path, or a name to find on PATH.
  std::string interpreter;
  // Of a script: the paths of the programs that it may hand over to with `exec`.
  std::vector<std::string> successors;
  // Of a binary: its loader, and the libraries that the host has on its own search path.
  std::vector<std::string> libraries;
};

// Blocks, and runs nothing.
Result<ProgramNeeds> read_program_needs(const std::string& path);

}  // namespace sbx::volumes
