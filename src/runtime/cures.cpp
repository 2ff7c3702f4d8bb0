#include "runtime/cures.hpp"

#include <sys/utsname.h>

#include "base/fd.hpp"
#include "base/mount_table.hpp"
#include "base/text.hpp"

namespace sbx::runtime {
namespace {

constexpr const char* kContainerCure =
    "in Docker or Podman, add `--security-opt seccomp=unconfined --security-opt "
    "apparmor=unconfined --security-opt systempaths=unconfined`, and either `--user` with an "
    "ordinary user or `--cap-add SYS_ADMIN --cap-add SYS_PTRACE`";
constexpr const char* kInstallCure =
    "run `sudo \"$(command -v statesandbox)\" host install`, again after each upgrade, or without "
    "Python put the package's "
    "statesandbox-helper in /usr/local/libexec";

bool sysctl_is(const std::string& name, std::string_view value) {
  const auto text = read_file(AT_FDCWD, "/proc/sys/" + name);
  return text && trim(*text) == value;
}

// Empty unless it is too old. RHEL 9's 5.14 has later kernels' calls.
std::string old_kernel() {
  utsname system{};
  ::uname(&system);
  const auto parts = split(system.release, '.');
  const auto part = [&](std::size_t n) {
    return n < parts.size() ? parse_integer<int>(parts[n]).value_or(99) : 99;
  };
  return std::pair(part(0), part(1)) < std::pair(5, 14) ? system.release : "";
}

// The kernel overlooks those on directories that are always empty.
std::vector<std::string> mounts_in_proc() {
  std::vector<std::string> paths;
  const auto mounts = read_mount_table();
  for (const MountRow& mount : mounts ? *mounts : std::vector<MountRow>()) {
    if (mount.path.starts_with("/proc/") && mount.path != "/proc/sys/fs/binfmt_misc" &&
        mount.path != "/proc/fs/nfsd")
      paths.push_back(to_utf8(mount.path));
  }
  return paths;
}

}  // namespace

std::string cure_for(const Error& failure, bool privileged) {
  if (const std::string release = old_kernel(); !release.empty()) {
    return "use Linux 5.15 or later; this is " + release +
           ". gVisor and WSL 1 also report 4.x, and no setting helps there: use a virtual machine, "
           "runc or WSL 2";
  }
  if (failure.step == "exec") {
    return std::string(
               "`helper_path` is wrong, or this host does not run programs from memory "
               "(vm.memfd_noexec): ") +
           kInstallCure;
  }
  if (failure.step == "seccomp") return "the kernel needs CONFIG_SECCOMP_FILTER";
  if (failure.step == "helper")
    return std::string("correct `helper_path` if you set it; or else ") + kInstallCure;
  if (sysctl_is("user/max_user_namespaces", "0"))
    return "set the sysctl user.max_user_namespaces above 0";
  if (!privileged && sysctl_is("kernel/unprivileged_userns_clone", "0"))
    return "set the sysctl kernel.unprivileged_userns_clone to 1";
  if (const auto covers = mounts_in_proc();
      failure.message.starts_with("mount proc") && !covers.empty()) {
    return "mounts cover parts of /proc (" + join(covers, ", ") +
           "), so only root may mount another: unmount them, or run as root. Docker and Podman "
           "leave out their own with `--security-opt systempaths=unconfined`";
  }
  if (!privileged && sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1")) {
    return std::string(
               "AppArmor restricts user namespaces, as on Ubuntu 24.04: on the machine itself, ") +
           kInstallCure +
           " and load its AppArmor profile; in a container, run as root with "
           "`--cap-add SYS_ADMIN --cap-add SYS_PTRACE`";
  }
  return kContainerCure;
}

}  // namespace sbx::runtime
