// Has a sandbox's programs trust the authority with which the relay passes for a secret's hosts.
#pragma once

#include "exec/runner.hpp"

namespace sbx::instance {

class Sandbox;

// Adds `certificate` to the system's roots, and gives the variables that lead there the programs
// that have roots of their own. In an image it may be repeated, as after a restore. Blocks.
Result<exec::Environment> install_authority(Sandbox& sandbox, const std::string& certificate);

}  // namespace sbx::instance
