// Decides what a sandbox's root holds. The host's side.
#pragma once

#include <map>
#include <string>

#include "base/fd.hpp"
#include "isolation/recipe.hpp"

namespace sbx::isolation {

// The directories of PATH that a root has.
inline constexpr const char* kSystemPath =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// In each of these, an empty `rootfs` stands for the host's system directories.

// What the root has that is not the rootfs's: `etc`, and the entries in /dev and /run.
std::vector<Entry> own_entries(const std::string& rootfs, std::vector<Entry> etc);
// Adds the rootfs to a recipe that holds the own entries, around them.
Status describe_root(const std::string& rootfs, Recipe& recipe);
// The /dev and /sys of a sandbox with an image.
std::vector<Section> image_sections();
// Links in `path` stay within the rootfs.
Result<Fd> open_in_root(const std::string& rootfs, const std::string& path, int flags);
// Whether kSystemPath has it.
bool has_program(const std::string& rootfs, const std::string& name);

// Adds what the host's packages have built in /var, but where one of the mounts is in the way.
void add_package_data(std::vector<Mount>& mounts);

// Moves /etc and /dev into sections, unless one of these further mounts lies in them.
void share_sections(Recipe& recipe, const std::vector<Mount>& further);
// Where a change mounts something in a section, first replaces that with the sandbox's own copy.
void unshare_sections(const Recipe& recipe, Changes& changes);

// "bash", or "sh" where the root has no bash, as a path inside.
Result<std::string> find_shell(const std::string& rootfs);

// The environment of every command, before the caller's.
std::map<std::string, std::string> base_environment(const std::string& rootfs,
                                                    const std::string& shell);

// Whether it lies in /proc, /dev or /sys, where nothing of a caller's or an image's may be mounted.
bool is_kernel_path(std::string_view path);
// Those of the host's system directories that are no links.
std::vector<Mount> system_mounts();
// Whether a sandbox on the host's system directories sees this host path already.
bool is_system_path(std::string_view path);
// The same, for the few directories that it sees in /var.
bool is_package_data(std::string_view path);

}  // namespace sbx::isolation
