#include "isolation/lockdown.hpp"

#include <arpa/inet.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/fd.hpp"
#include "isolation/switched.hpp"

namespace sbx::isolation {
namespace {

Status configure_loopback(std::uint32_t address, std::uint8_t prefix) {
  const Fd socket = SBX_TRY(own(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket"));
  ifreq request{};
  std::memcpy(request.ifr_name, "lo", 3);
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  SBX_TRY(check(::ioctl(socket.get(), SIOCSIFFLAGS, &request), "bring up lo"));

  // With only 127.0.0.1, getaddrinfo's AI_ADDRCONFIG fails, even for localhost.
  std::memcpy(request.ifr_name, "lo:0", 5);
  const auto set = [&](unsigned long what, std::uint32_t value) {
    const sockaddr_in inet{AF_INET, 0, {htonl(value)}, {}};
    std::memcpy(&request.ifr_addr, &inet, sizeof inet);
    return check(::ioctl(socket.get(), what, &request), "give lo an address");
  };
  SBX_TRY(set(SIOCSIFADDR, address));
  return set(SIOCSIFNETMASK, ~std::uint32_t{0} << (32 - prefix));
}

constexpr std::uint64_t capability_set(std::initializer_list<int> capabilities) {
  std::uint64_t set = 0;
  for (const int capability : capabilities) set |= std::uint64_t{1} << capability;
  return set;
}

// What root has in an image.
constexpr std::uint64_t kRootCapabilities = capability_set({
    CAP_CHOWN,
    CAP_DAC_OVERRIDE,
    CAP_FOWNER,
    CAP_FSETID,  // to install files for any user
    CAP_SETUID,
    CAP_SETGID,
    CAP_KILL,              // to start and stop their services
    CAP_NET_BIND_SERVICE,  // which servers ask to keep
});
// The kernel lets a process change another's priority, affinity or scheduler, or trace it, only if
// it holds every capability that the other is permitted. So the daemon and the keepers stay
// permitted one that does nothing in a user namespace, and that exec takes from each command.
constexpr std::uint64_t kGuardCapability = capability_set({CAP_WAKE_ALARM});
// With an image, the daemon pins any user's threads, and its nurseries install filters and Landlock
// rules without no-new-privs, which would break sudo.
constexpr std::uint64_t kDaemonCapabilities = capability_set({CAP_SYS_NICE, CAP_SYS_ADMIN});

Status set_capabilities(std::uint64_t permitted, std::uint64_t effective) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  const auto half = [&](int shift) {
    return __user_cap_data_struct{static_cast<std::uint32_t>(effective >> shift),
                                  static_cast<std::uint32_t>(permitted >> shift), 0};
  };
  std::array sets{half(0), half(32)};
  return check(::syscall(SYS_capset, &header, sets.data()), "drop capabilities");
}

// No program can ever gain any but these.
Status bound_capabilities(std::uint64_t kept) {
  for (unsigned long capability = 0; capability < 64; ++capability) {
    if ((kept >> capability & 1) != 0 || ::prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
      continue;
    return errno == EINVAL ? Status() : system_error("drop capabilities");
  }
  return {};
}

Status install_own_filters(const std::vector<std::string>& filters, std::uint8_t switches) {
  SBX_TRY(check(::prctl(PR_SET_DUMPABLE, switched(switches, kDumpable), 0, 0, 0), "prctl"));
  if (switched(switches, kNoFilter)) return {};
  for (const std::string& filter : filters) SBX_TRY(install_filter(filter));
  // Proof that both took. Unfiltered, the first call does nothing and succeeds, and the second is
  // EINVAL.
  if (::unshare(0) == 0 || ::syscall(SYS_socketpair, AF_INET, -1, 0, nullptr) == 0 ||
      errno != EOPNOTSUPP) {
    return system_error("seccomp", "filter has no effect", ENOTSUP);
  }
  return {};
}

// Spelt out because older headers lack the later ones.
constexpr std::uint64_t kRefer = 1U << 13;
constexpr std::uint64_t kTruncate = 1U << 14;
constexpr std::uint64_t kRead =
    LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr std::uint64_t kOfFiles = LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE |
                                   LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncate;

Status allow_beneath(int ruleset, const std::string& path, std::uint64_t access) {
  const Fd place = SBX_TRY(open_at(AT_FDCWD, path, O_PATH));
  if (!S_ISDIR(SBX_TRY(stat_of(place.get())).st_mode)) access &= kOfFiles;
  const landlock_path_beneath_attr rule{access, place.get()};
  return check(::syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0),
               "landlock", path);
}

}  // namespace

Status become(uid_t id) {
  SBX_TRY(check(::setresgid(id, id, id), "setresgid"));
  return check(::setresuid(id, id, id), "setresuid");
}

Status enter_small_namespaces(std::uint32_t address, std::uint8_t prefix) {
  SBX_TRY(check(::unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS), "create namespaces"));
  SBX_TRY(check(::sethostname(kHostname, std::strlen(kHostname)), "sethostname"));
  SBX_TRY(check(::setdomainname("(none)", 6), "setdomainname"));
  return configure_loopback(address, prefix);
}

Status open_low_ports() {
  return write_file(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
}

Status limit_shared_counts(int user_namespaces) {
  // These files belong to the user namespace of whoever opens them; the machine's are untouched.
  SBX_TRY(
      write_file(AT_FDCWD, "/proc/sys/user/max_user_namespaces", std::to_string(user_namespaces)));
  for (const auto& [path, most] : {std::pair{"/proc/sys/user/max_inotify_instances", "32"},
                                   std::pair{"/proc/sys/user/max_inotify_watches", "32768"}}) {
    const Status written = write_file(AT_FDCWD, path, most);
    if (!written && written.error().number != ENOENT) return written;
  }
  return {};
}

Status lower_resource_limits() {
  const auto lower = [](auto resource, rlim_t soft, rlim_t hard) {
    rlimit limit{};
    ::getrlimit(resource, &limit);
    limit = {std::min(soft, limit.rlim_max), std::min(hard, limit.rlim_max)};
    return check(::setrlimit(resource, &limit), "setrlimit");
  };
  // Too small for a file, and the one value that stops a dump being piped to the host's handler.
  SBX_TRY(lower(RLIMIT_CORE, 1, 1));
  SBX_TRY(lower(RLIMIT_RTPRIO, 0, 0));
  SBX_TRY(lower(RLIMIT_NICE, 0, 0));
  return lower(RLIMIT_SIGPENDING, 4096, 4096);
}

Status install_filter(const std::string& program) {
  const sock_fprog filter{static_cast<unsigned short>(program.size() / sizeof(sock_filter)),
                          reinterpret_cast<sock_filter*>(const_cast<char*>(program.data()))};
  return check(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter), "seccomp");
}

Status install_common_filter(const std::string& program, std::uint8_t switches) {
  return switched(switches, kNoFilter) ? Status() : install_filter(program);
}

Status lock_down(const std::vector<std::string>& filters, std::uint8_t switches) {
  SBX_TRY(check(::unshare(CLONE_NEWCGROUP), "create namespaces"));
  SBX_TRY(bound_capabilities(0));
  SBX_TRY(set_capabilities(kGuardCapability, 0));
  SBX_TRY(check(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs"));
  return install_own_filters(filters, switches);
}

Status lock_down_as_root(int users, const std::vector<std::string>& filters,
                         std::uint8_t switches) {
  SBX_TRY(check(::unshare(CLONE_NEWCGROUP), "create namespaces"));
  SBX_TRY(check(::setns(users, CLONE_NEWUSER), "enter the user namespace"));
  // Refused where there is only one id, and the caller's groups then stay, as without an image.
  (void)::setgroups(0, nullptr);
  SBX_TRY(bound_capabilities(kRootCapabilities));
  constexpr std::uint64_t kAll = kRootCapabilities | kGuardCapability | kDaemonCapabilities;
  SBX_TRY(set_capabilities(kAll, kAll));
  return install_own_filters(filters, switches);
}

Status drop_daemon_capabilities() {
  return set_capabilities(kRootCapabilities | kGuardCapability, kRootCapabilities);
}

Status use_permitted_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  SBX_TRY(check(::syscall(SYS_capget, &header, sets.data()), "capget"));
  for (auto& set : sets) set.effective = set.permitted;
  return check(::syscall(SYS_capset, &header, sets.data()), "capset");
}

Result<int> landlock_abi() {
  const long abi =
      ::syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
  if (abi < 0) return system_error("landlock");
  if (abi < 2) return system_error("landlock", "has only its first ABI", ENOTSUP);
  return static_cast<int>(abi);
}

Status restrict_files(const std::vector<std::string>& writable) {
  const std::uint64_t all = ((kRefer << 1) - 1) | (SBX_TRY(landlock_abi()) >= 3 ? kTruncate : 0);
  const Fd ruleset =
      SBX_TRY(own(::syscall(SYS_landlock_create_ruleset, &all, sizeof all, 0), "landlock"));
  SBX_TRY(allow_beneath(ruleset.get(), "/", kRead));
  for (const char* path : {"/dev", "/proc"}) {
    SBX_TRY(allow_beneath(ruleset.get(), path, all & kOfFiles));
  }
  std::vector<std::string> allowed;
  for (const std::string& path : writable) {
    // One beneath another needs no rule, and its path is the only kind that a command could have
    // turned into a link.
    const auto holds_it = [&](const std::string& parent) { return path.starts_with(parent + "/"); };
    if (std::ranges::any_of(allowed, holds_it)) continue;
    SBX_TRY(allow_beneath(ruleset.get(), path, all));
    allowed.push_back(path);
  }
  return check(::syscall(SYS_landlock_restrict_self, ruleset.get(), 0), "landlock");
}

}  // namespace sbx::isolation
