// Programs whose arguments are another command.
#pragma once

#include <vector>

#include "control/policy/calls.hpp"

namespace sbx::control {

struct Wrapped {
  std::vector<Words> commands;    // each is run as an argv
  Words script;                   // joined, and run as shell code
  std::size_t script_offset = 0;  // where the code starts in the first word: --command=CODE
  Words file;                     // the name of a script
  bool obeys_input = false;       // shell code comes from stdin
};

Wrapped unwrap(std::string_view program, Words args);

}  // namespace sbx::control
