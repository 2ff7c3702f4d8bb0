// A sandbox's directories as the store sees them. These block, and need the sandbox's exclusive
// turn.
#pragma once

#include "instance/sandbox.hpp"
#include "store/tree.hpp"

namespace sbx::instance {

// For a tree in the state directory, with nothing mounted in it.
store::Access private_access(Services& services, std::string_view name = {});
// For a layer of an image's root.
store::Access layer_access(const Services& services);
// Launcher::as_owner, where there are other users' files.
Status as_owner_if(const Services& services, bool has_image, const std::function<Status()>& work);
Result<std::pair<dev_t, ino_t>> state_directory_id(const Services& services);

// Lets the host write this much more for the sandbox, under its `disk` and, on the state
// directory's disk, the floor. For any worker, without the sandbox's exclusive turn too.
Result<limits::Admission> admit_write(const Sandbox& sandbox, std::uint64_t bytes,
                                      bool on_state_disk = true);
// The disk that a sandbox with an image has taken in its root, which a restore gives back.
std::uint64_t own_root_bytes(const Sandbox& sandbox);

std::vector<std::string> tree_names(const Sandbox& sandbox);
// The trees of these names, or all. The root of an image can be read only within `while_frozen`.
Result<store::Files> files_of(Sandbox& sandbox, const std::vector<std::string>& names = {});

// Runs `read` while no process of the sandbox can. Its calls of the store need
// Sandbox::as_owner. `include` is what `included_paths` gave.
Status while_frozen(Sandbox& sandbox, const std::function<Status(const store::Files&)>& read,
                    const std::vector<std::string>& include = {});
Status end_processes(Sandbox& sandbox);
// Once they have ended: gives a sandbox with an image a new root, with this layer on the image.
Status replace_root(Sandbox& sandbox, volumes::SharedLayer layer);
// /tmp, /var/tmp, /dev/shm and ~/.cache, once the processes have ended. With an image, only
// /dev/shm, since the rest are in its root.
Status empty_temporary_directories(Sandbox& sandbox, bool keep_cache);

}  // namespace sbx::instance
