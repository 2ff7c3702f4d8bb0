// Compiles the system call filters into BPF programs. The host's side.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/result.hpp"

namespace sbx::isolation {

// The allowlist, with the calls that building a sandbox takes. The kernel needs half a millisecond
// to install it, so the launcher does that once, and every sandbox inherits it.
Result<std::string> compile_common_filter();
// The short one that a finished sandbox adds, to refuse those calls. Unless `debug`, it also
// refuses what debuggers need.
Result<std::string> compile_sandbox_filter(bool debug);
// Refuses, with ENOSPC, to allocate more than the disk limit in one call, which would be over
// before the watcher could act. RLIMIT_FSIZE would also refuse sparse files and files in memory,
// which take no disk. Empty if there is no limit.
std::string compile_allocation_filter(std::optional<std::uint64_t> disk);
// Refuses to set a set-id bit. Only a sandbox that can write to the host gets it, because it also
// breaks `cp -a` of a set-gid directory.
Result<std::string> compile_set_id_filter();
// For an image on a host that has only one id to give: changing a file's owner, or the process's
// own ids, succeeds and does nothing.
Result<std::string> compile_one_user_filter();

}  // namespace sbx::isolation
