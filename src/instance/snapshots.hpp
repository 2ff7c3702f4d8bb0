// A sandbox's directories as the store sees them. These block, and need the sandbox's exclusive
// turn.
#pragma once

#include "instance/sandbox.hpp"
#include "store/tree.hpp"

namespace sbx::instance {

// Of the home, and never part of a checkpoint.
inline constexpr const char* kHomeCache = ".cache";

// For a tree in the state directory, with nothing mounted in it.
store::Access private_access(Services& services, std::string_view name = {});
Result<std::pair<dev_t, ino_t>> state_directory_id(const Services& services);

std::vector<std::string> tree_names(const Sandbox& sandbox);
Result<store::Files> files_of(Sandbox& sandbox);

// Runs `read` while no process of the sandbox can.
Status while_frozen(Sandbox& sandbox, const std::function<Status(const store::Files&)>& read);
Status end_processes(Sandbox& sandbox);
// /tmp, /var/tmp, /dev/shm and ~/.cache, once the processes have ended.
Status empty_temporary_directories(Sandbox& sandbox);

}  // namespace sbx::instance
