#include "helper/helper.hpp"

#include <sys/signalfd.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>

namespace sbx::helper {

void close_others(std::vector<int> kept) {
  std::ranges::sort(kept);
  int first = 3;
  for (const int fd : kept) {
    if (fd > first) ::syscall(SYS_close_range, first, fd - 1, 0);
    first = std::max(first, fd + 1);
  }
  ::syscall(SYS_close_range, first, ~0U, 0);
}

Result<Fd> watch_children() {
  sigset_t children;
  ::sigemptyset(&children);
  ::sigaddset(&children, SIGCHLD);
  ::pthread_sigmask(SIG_BLOCK, &children, nullptr);
  return own(::signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd");
}

void clear_signals(int watcher) {
  std::array<signalfd_siginfo, 2> pending;
  [[maybe_unused]] const ssize_t size = ::read(watcher, pending.data(), sizeof pending);
}

wire::Usage usage_of(const rusage& usage) {
  const auto micros = [](timeval time) { return time.tv_sec * 1'000'000 + time.tv_usec; };
  return {static_cast<std::uint64_t>(micros(usage.ru_utime) + micros(usage.ru_stime)),
          static_cast<std::uint64_t>(usage.ru_maxrss) * 1024};
}

}  // namespace sbx::helper
