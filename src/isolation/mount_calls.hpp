// The kernel's mount calls. glibc wraps them only from 2.36, and its <sys/mount.h> clashes with the
// kernel's before that.
#pragma once

#include <linux/mount.h>

#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"

// An old glibc lacks it, and the kernel's <linux/fcntl.h> clashes with glibc's <fcntl.h>.
#ifndef AT_RECURSIVE
#define AT_RECURSIVE 0x8000
#endif

namespace sbx::isolation {

long set_attributes(int dir, const char* path, unsigned flags, mount_attr attributes);
long detach(const char* path);

// An option with no value is a flag.
using MountOptions = std::vector<std::pair<const char*, std::optional<std::string>>>;
// A detached mount, with these MOUNT_ATTR_* bits.
Result<Fd> new_file_system(const char* type, unsigned attributes, const MountOptions& options);
// An empty `path` is `dir` itself. `shown` names it in an error.
Status move_onto(int tree, int dir, const char* path, std::string_view shown);
// A detached copy, with all that is mounted beneath.
Result<Fd> copy_tree(int dir, const char* path, std::string_view shown);
// A detached copy of that one mount.
Result<Fd> copy_mount(const std::string& path);

}  // namespace sbx::isolation
