#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>

#include "helper/helper.hpp"
#include "helper/id_maps.hpp"

namespace sbx::helper {
namespace {

// So that they survive exec, which takes them from anyone but root.
Status make_capabilities_ambient() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  SBX_TRY(check(::syscall(SYS_capget, &header, sets.data()), "capget"));
  for (auto& set : sets) set.inheritable = set.permitted;
  SBX_TRY(check(::syscall(SYS_capset, &header, sets.data()), "capset"));
  for (unsigned long capability = 0;
       ::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) == 0;) {
    ++capability;
  }
  return errno == EINVAL ? Status() : system_error("keep capabilities");
}

// Without root, the launcher gets its capabilities from a user namespace. It then runs itself
// again, because the kernel judges access to a non-dumpable process by the namespace of its last
// exec, and the daemons never exec.
Status restart_in_user_namespace(char* name, const char* first_uid, const char* first_gid) {
  SBX_TRY(enter_launcher_namespace(first_uid, first_gid));
  SBX_TRY(check(::unshare(CLONE_NEWNS), "create mount namespace"));
  SBX_TRY(make_capabilities_ambient());
  std::string role = "nested";
  const std::array<char*, 3> argv{name, role.data(), nullptr};
  return check(::execve("/proc/self/exe", argv.data(), argv.data() + 2), "exec", "the launcher");
}

}  // namespace
}  // namespace sbx::helper

// The arguments are its role and, for an ordinary user, where their subordinate ids start.
int main(int argc, char** argv) {
  using namespace sbx::helper;
  const std::string_view role = argc == 2 || argc == 4 ? argv[1] : "";
  if (role != "root" && role != "user" && role != "nested") {
    (void)sbx::write_all(STDERR_FILENO,
                         "statesandbox-helper is started by libsandbox, not by hand\n");
    return 2;
  }
  close_others({kHostSocket, kHostProcess});
  if (role != "user") run_launcher(role == "root");
  std::string name = "statesandbox-helper";
  const sbx::Status restarted =
      restart_in_user_namespace(name.data(), argc == 4 ? argv[2] : "", argc == 4 ? argv[3] : "");
  (void)sbx::wire::send_failure(kHostSocket, 0, restarted.error());
  return 1;
}
