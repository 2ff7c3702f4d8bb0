// Starts a program from the host process, without forking it.
#pragma once

#include <string>
#include <vector>

#include "base/fd.hpp"

namespace sbx::link {

// Gives its pidfd. `fds[n]` becomes its descriptor n, with /dev/null for -1. It has a session of
// its own, so that a terminal's Ctrl-C does not reach it, and every signal at its default.
Result<Fd> spawn_program(const std::string& path, std::vector<std::string> argv,
                         std::vector<std::string> env, const std::vector<int>& fds);
// Kills it if it has not ended in time, and reaps it.
void reap_program(int pidfd, double seconds);

}  // namespace sbx::link
