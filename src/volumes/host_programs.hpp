// Asks one of the host's own programs a question. Every call blocks.
#pragma once

#include <string>
#include <vector>

#include "base/result.hpp"

namespace sbx::volumes {

// The first program of that name in these directories, which are written as in PATH. Empty if there
// is none.
std::string find_program(std::string_view directories, const std::string& name);

// What it prints within 20 seconds, in the host's environment and `more_env`. The caller must trust
// `argv[0]`, which is a path: it runs outside every sandbox.
Result<std::string> output_of_program(const std::vector<std::string>& argv,
                                      std::vector<std::string> more_env = {});

}  // namespace sbx::volumes
