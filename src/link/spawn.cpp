#include "link/spawn.hpp"

#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "base/text.hpp"

namespace sbx::link {

Result<Fd> spawn_program(const std::string& path, std::vector<std::string> argv,
                         std::vector<std::string> env, const std::vector<int>& fds) {
  // Copies above every target, so that placing one cannot overwrite another.
  const Fd null = SBX_TRY(open_at(AT_FDCWD, "/dev/null", O_RDWR));
  const auto count = static_cast<int>(fds.size());
  std::vector<Fd> copies;
  copies.reserve(fds.size());
  for (const int fd : fds) {
    copies.push_back(SBX_TRY(
        own([&] { return ::fcntl(fd < 0 ? null.get() : fd, F_DUPFD_CLOEXEC, count); }, "dup")));
  }

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int n = 0; n < count; ++n) ::posix_spawn_file_actions_adddup2(&actions, copies[n].get(), n);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, count);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  // Not sigfillset: it leaves out glibc's own two signals, which posix_spawn would then set to be
  // ignored, in every command.
  std::memset(&signals, 0xFF, sizeof signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
  pid_t pid = 0;
  const int failure = ::posix_spawn(&pid, path.c_str(), &actions, &attributes,
                                    c_strings(argv).data(), c_strings(env).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) return system_error("exec", path, failure);

  copies.clear();
  auto pidfd = own([&] { return ::syscall(SYS_pidfd_open, pid, 0); }, "pidfd_open");
  if (!pidfd && pidfd.error().number != ESRCH) {
    ::kill(pid, SIGKILL);
    ::waitpid(pid, nullptr, 0);
  }
  return pidfd;
}

void reap_program(int pidfd, double seconds) {
  if (!wait_readable(pidfd, seconds)) ::syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, nullptr, 0);
  // ECHILD is fine: the host ignores SIGCHLD, or reaps every child itself.
  constexpr auto kByPidfd = static_cast<idtype_t>(3);
  siginfo_t ended{};
  TEMP_FAILURE_RETRY(::waitid(kByPidfd, static_cast<id_t>(pidfd), &ended, WEXITED));
}

}  // namespace sbx::link
