#include "isolation/mount_calls.hpp"

#include <sys/syscall.h>

namespace sbx::isolation {

long set_attributes(int dir, const char* path, unsigned flags, mount_attr attributes) {
  return ::syscall(SYS_mount_setattr, dir, path, flags, &attributes, sizeof attributes);
}

long detach(const char* path) {
  constexpr int kDetachNoFollow = 2 | 8;  // MNT_DETACH | UMOUNT_NOFOLLOW
  return ::syscall(SYS_umount2, path, kDetachNoFollow);
}

Result<Fd> new_file_system(const char* type, unsigned attributes, const MountOptions& options) {
  const Fd context = SBX_TRY(own(::syscall(SYS_fsopen, type, FSOPEN_CLOEXEC), "mount", type));
  const auto configure = [&](unsigned command, const char* key, const char* value) {
    return check(::syscall(SYS_fsconfig, context.get(), command, key, value, 0), "mount", type);
  };
  SBX_TRY(configure(FSCONFIG_SET_STRING, "source", type));
  for (const auto& [key, value] : options) {
    SBX_TRY(value ? configure(FSCONFIG_SET_STRING, key, value->c_str())
                  : configure(FSCONFIG_SET_FLAG, key, nullptr));
  }
  SBX_TRY(configure(FSCONFIG_CMD_CREATE, nullptr, nullptr));
  return own(::syscall(SYS_fsmount, context.get(), FSMOUNT_CLOEXEC, attributes), "mount", type);
}

Status move_onto(int tree, int dir, const char* path, std::string_view shown) {
  const unsigned flags = MOVE_MOUNT_F_EMPTY_PATH | (*path == 0 ? MOVE_MOUNT_T_EMPTY_PATH : 0);
  return check(::syscall(SYS_move_mount, tree, "", dir, path, flags), "mount", shown);
}

Result<Fd> copy_tree(int dir, const char* path, std::string_view shown) {
  const unsigned flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH;
  return own(::syscall(SYS_open_tree, dir, path, flags), "mount", shown);
}

Result<Fd> copy_mount(const std::string& path) {
  const unsigned flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW;
  return own(::syscall(SYS_open_tree, AT_FDCWD, path.c_str(), flags), "mount", path);
}

}  // namespace sbx::isolation
