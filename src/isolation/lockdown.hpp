// What a process does to itself on its way into a sandbox. The helper's side.
#pragma once

#include <string>
#include <vector>

#include "isolation/recipe.hpp"

namespace sbx::isolation {

// In a new user namespace whose maps are written.
Status become(uid_t id);
// Makes the network, IPC and UTS namespaces, and sets them up.
Status enter_small_namespaces(std::uint32_t address, std::uint8_t prefix);
// Lets any process bind any port of this network namespace. The machine's setting is untouched.
Status open_low_ports();
// Caps what this user namespace may take from counts that it shares with the host's user.
Status limit_shared_counts(int user_namespaces);
Status lower_resource_limits();
// In the launcher, before it makes any sandbox. Needs CAP_SYS_ADMIN.
Status install_common_filter(const std::string& program, std::uint8_t switches);
// Gives up privilege for good, and installs the sandbox's own filters.
Status lock_down(const std::vector<std::string>& filters, std::uint8_t switches);
// The same with an image. It enters the user namespace `users`, which owns no other namespace, and
// keeps there what root needs to administer files and processes, and a little more for the daemon.
Status lock_down_as_root(int users, const std::vector<std::string>& filters, std::uint8_t switches);
// In a nursery, once its filter and Landlock rules are in place.
Status drop_daemon_capabilities();
// Takes back those that a change of the file system's user has made ineffective.
Status use_permitted_capabilities();
Status install_filter(const std::string& program);

// The kernel's Landlock ABI; an error below 2, which would forbid renaming across directories.
Result<int> landlock_abi();
// Allows reading beneath the root, and writing beneath `writable` only.
Status restrict_files(const std::vector<std::string>& writable);

}  // namespace sbx::isolation
