#include "isolation/lockdown.hpp"

#include <arpa/inet.h>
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

// The kernel lets a process change another's priority, affinity or scheduler, or trace it, only if
// it holds every capability that the other is permitted. So the daemon and the keepers stay
// permitted one that does nothing in a user namespace, and that exec takes from each command.
Status drop_capabilities() {
  for (unsigned long capability = 0; ::prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;) {
    ++capability;
  }
  if (errno != EINVAL) return system_error("drop capabilities");
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  sets[CAP_TO_INDEX(CAP_WAKE_ALARM)].permitted = CAP_TO_MASK(CAP_WAKE_ALARM);
  return check(::syscall(SYS_capset, &header, sets.data()), "drop capabilities");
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

Status become_agent() {
  SBX_TRY(check(::setresgid(kAgentId, kAgentId, kAgentId), "setresgid"));
  return check(::setresuid(kAgentId, kAgentId, kAgentId), "setresuid");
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

Status limit_shared_resources() {
  // These files belong to the user namespace of whoever opens them; the machine's are untouched.
  SBX_TRY(write_file(AT_FDCWD, "/proc/sys/user/max_user_namespaces", "0"));
  for (const auto& [path, most] : {std::pair{"/proc/sys/user/max_inotify_instances", "32"},
                                   std::pair{"/proc/sys/user/max_inotify_watches", "32768"}}) {
    const Status written = write_file(AT_FDCWD, path, most);
    if (!written && written.error().number != ENOENT) return written;
  }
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
  SBX_TRY(check(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs"));
  return switched(switches, kNoFilter) ? Status() : install_filter(program);
}

Status lock_down(const std::vector<std::string>& filters, std::uint8_t switches) {
  SBX_TRY(check(::unshare(CLONE_NEWCGROUP), "create namespaces"));
  SBX_TRY(drop_capabilities());
  SBX_TRY(check(::prctl(PR_SET_DUMPABLE, switched(switches, kDumpable), 0, 0, 0), "prctl"));
  SBX_TRY(check(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs"));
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
