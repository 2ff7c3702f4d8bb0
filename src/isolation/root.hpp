// Decides what a sandbox's root holds. The host's side.
#pragma once

#include <map>
#include <string>

#include "isolation/recipe.hpp"

namespace sbx::isolation {

// Fills in the entries and system mounts of a root that is made from `rootfs`, or from the host's
// system directories if that is empty. Uses recipe.address.
Status describe_root(const std::string& rootfs, Recipe& recipe);

// Moves /etc and /dev into sections, unless one of these further mounts lies in them.
void share_sections(Recipe& recipe, const std::vector<Mount>& further);
// Where a change mounts something in a section, first replaces that with the sandbox's own copy.
void unshare_sections(const Recipe& recipe, Changes& changes);

// "bash", or "sh" where the root has no bash, as a path inside.
Result<std::string> find_shell(const std::string& rootfs);

// The environment of every command, before the caller's.
std::map<std::string, std::string> base_environment();

// Whether `path` is `directory` or lies in it.
bool is_beneath(std::string_view path, std::string_view directory);
// Whether a sandbox on the host's system directories sees this host path already.
bool is_system_path(std::string_view path);

}  // namespace sbx::isolation
