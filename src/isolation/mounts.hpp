// Taking a mount from the host's tree, and placing it in a sandbox's. The helper's side.
#pragma once

#include <functional>

#include "base/fd.hpp"
#include "isolation/recipe.hpp"

namespace sbx::isolation {

// Gives a user namespace that maps this owner to the sandbox user, or -1 if none is needed. Empty
// without root, where the caller is the sandbox user already.
using IdMapper = std::function<Result<int>(uid_t, gid_t)>;

// A detached copy of the mount's source, with its flags set. Not for a Layered one.
Result<Fd> clone_mount(const Mount& mount, const IdMapper& mapper, std::uint8_t switches);
// Leaves this process in a new mount namespace whose root holds only the sections. `trees` are the
// cloned mounts of each, in order.
Status enter_sections(const std::vector<Section>& sections, const std::vector<Fd>& trees);
// In that namespace: a detached copy of each section.
Result<std::vector<Fd>> clone_sections(const std::vector<Section>& sections);

// Builds the recipe's root from its image's overlay, if it has one, and its cloned sections and
// mounts, and pivots into it. Needs CAP_SYS_ADMIN in a mount namespace of its own that has a whole
// /proc.
Status enter_root(const Recipe& recipe, const std::vector<Fd>& trees);
// Makes /proc/sys read-only, where root could otherwise lift the limits of its namespaces.
Status protect_kernel_settings();
// In a finished sandbox's mount namespace.
Status apply_changes(const Changes& changes, const std::vector<Fd>& trees);

// Leaves this process in a new mount namespace of only an empty root and /proc. Sandboxes are
// cloned from it, so that their cost does not grow with the host's mounts.
Status enter_bare_namespace();

}  // namespace sbx::isolation
