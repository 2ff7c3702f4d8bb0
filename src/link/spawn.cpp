#include "link/spawn.hpp"

#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <cstdint>

#include "base/text.hpp"

// glibc's other name for clone. ThreadSanitizer takes a call by the usual name for a fork.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __clone(int (*body)(void*), void* stack, int flags, void* argument, ...);

namespace sbx::link {
namespace {

// The kernel's own form. glibc's calls would leave out the two signals that it keeps for itself.
using SignalSet = std::uint64_t;

struct ChildPlan {
  const char* path;
  char* const* argv;
  char* const* env;
  const int* sources;  // of its descriptors 0, 1, ...
  int count;
  int failure = 0;  // the child's errno, if it could not exec
};

// It runs in the host's memory, beside the host's threads, so it makes only system calls.
[[gnu::no_sanitize("address", "thread", "undefined")]] int become_program(void* argument) {
  ChildPlan& plan = *static_cast<ChildPlan*>(argument);
  // All zeros is SIG_DFL, in every architecture's layout.
  static constexpr std::array<std::uint64_t, 4> kDefaultAction{};
  static constexpr SignalSet kNone = 0;
  for (int number = 1; number < NSIG; ++number) {
    ::syscall(SYS_rt_sigaction, number, &kDefaultAction, nullptr, sizeof kNone);
  }
  bool ready = ::syscall(SYS_setsid) >= 0;
  for (int n = 0; ready && n < plan.count; ++n) {
    ready = ::syscall(SYS_dup3, plan.sources[n], n, 0) >= 0;
  }
  if (ready && ::syscall(SYS_close_range, plan.count, ~0U, 0) == 0) {
    ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &kNone, nullptr, sizeof kNone);
    ::syscall(SYS_execve, plan.path, plan.argv, plan.env);
  }
  plan.failure = errno;
  return 127;
}

// What posix_spawn does, which before glibc 2.34 cannot close the host's other descriptors. The
// calling thread sleeps until the child has called exec, or has ended.
Result<pid_t> start_child(ChildPlan plan) {
  std::vector<std::max_align_t> stack((64 << 10) / sizeof(std::max_align_t));
  // None of the host's signal handlers may run in the child.
  const SignalSet all = ~SignalSet{0};
  SignalSet before = 0;
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
  const pid_t pid = ::__clone(become_program, stack.data() + stack.size(),
                              CLONE_VM | CLONE_VFORK | SIGCHLD, &plan);
  const int failure = pid < 0 ? errno : plan.failure;
  if (pid > 0 && failure != 0) ::waitpid(pid, nullptr, 0);
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, nullptr, sizeof before);
  if (failure != 0) return system_error("exec", plan.path, failure);
  return pid;
}

}  // namespace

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

  const auto arguments = c_strings(argv);
  const auto variables = c_strings(env);
  std::vector<int> sources;
  sources.reserve(copies.size());
  for (const Fd& copy : copies) sources.push_back(copy.get());
  const pid_t pid = SBX_TRY(
      start_child({path.c_str(), arguments.data(), variables.data(), sources.data(), count}));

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
