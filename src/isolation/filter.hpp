// Compiles the system call filters into BPF programs. The host's side.
#pragma once

#include <string>

#include "base/result.hpp"

namespace sbx::isolation {

// The allowlist. `debug` adds what debuggers need.
Result<std::string> compile_filter(bool debug);
// Refuses to set a set-id bit. Only a sandbox that can write to the host gets it, because it also
// breaks `cp -a` of a set-gid directory.
Result<std::string> compile_set_id_filter();

}  // namespace sbx::isolation
