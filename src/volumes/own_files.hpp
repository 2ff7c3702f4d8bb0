// The files that a sandbox gets from this library, and not from the host or a rootfs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "isolation/recipe.hpp"

namespace sbx::volumes {

// Where the git-lfs filter is defined, if git-lfs comes as a tool.
inline constexpr const char* kToolsGitConfig = "/run/statesandbox/gitconfig";
inline constexpr const char* kLfsFilter =
    "[filter \"lfs\"]\n\tclean = git-lfs clean -- %f\n\tsmudge = git-lfs smudge -- %f\n"
    "\tprocess = git-lfs filter-process\n\trequired = true\n";

// The files of /etc that name the machine and its name server, which an image gets too.
std::vector<isolation::Entry> machine_files(std::uint32_t resolver);
// Those in /etc, parents first, for a root made from `rootfs`, or from the host's system
// directories if that is empty. `resolver` is the address of the sandbox's name server. Blocks.
std::vector<isolation::Entry> own_etc_files(const std::string& rootfs, std::uint32_t resolver);

// The file that /etc/machine-id leads to, with a new random id.
Result<isolation::Entry> new_machine_id();

// Plain defaults in place of a file of /etc that administrators often change, and that its programs
// cannot start without. Nothing for any other path.
std::optional<std::string> stand_in_for(const std::string& path);

}  // namespace sbx::volumes
