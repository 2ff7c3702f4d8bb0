// Compiles the system call filters into BPF programs. The host's side.
#pragma once

#include <string>

#include "base/result.hpp"

namespace sbx::isolation {

// The allowlist, with the calls that building a sandbox takes. The kernel needs half a millisecond
// to install it, so the launcher does that once, and every sandbox inherits it.
Result<std::string> compile_common_filter();
// The short one that a finished sandbox adds, to refuse those calls. Unless `debug`, it also
// refuses what debuggers need.
Result<std::string> compile_sandbox_filter(bool debug);
// Refuses to set a set-id bit. Only a sandbox that can write to the host gets it, because it also
// breaks `cp -a` of a set-gid directory.
Result<std::string> compile_set_id_filter();

}  // namespace sbx::isolation
