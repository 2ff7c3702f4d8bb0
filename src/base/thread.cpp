#include "base/thread.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <system_error>

#include "base/forks.hpp"

namespace sbx {

Result<std::thread> start_thread(const char* name, std::function<void()> body) {
  // A new thread inherits its creator's mask, which leaves no moment in which it is unblocked.
  const BlockedSignals blocked;
  std::thread thread;
  int failure = 0;
  try {
    thread = std::thread([name, body = std::move(body)] {
      ::pthread_setname_np(::pthread_self(), name);
      body();
    });
  } catch (const std::system_error& error) {
    failure = error.code().value();
  }

  if (failure != 0) return system_error("start thread", name, failure);
  return thread;
}

BlockedSignals::BlockedSignals() {
  sigset_t all;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before_);
}

BlockedSignals::~BlockedSignals() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

void forget_broken_pipe() {
  sigset_t broken;
  ::sigemptyset(&broken);
  ::sigaddset(&broken, SIGPIPE);
  const timespec now{};
  ::sigtimedwait(&broken, nullptr, &now);
}

Scheduling own_scheduling() {
  constexpr unsigned kAttributes = 48;  // the first size of struct sched_attr
  Scheduling found{};
  ::syscall(SYS_sched_getattr, 0, found.data(), kAttributes, 0);
  ::syscall(SYS_sched_getaffinity, 0, found.size() - kAttributes, found.data() + kAttributes);
  return found;
}

std::size_t stack_left() {
  struct Extent {
    void* low = nullptr;
    std::size_t size = 0;
  };
  thread_local const Extent stack = [] {
    Extent found;
    pthread_attr_t attributes;
    const DelayForks delay;  // for the main thread, it reads /proc/self/maps
    if (::pthread_getattr_np(::pthread_self(), &attributes) != 0) return found;
    ::pthread_attr_getstack(&attributes, &found.low, &found.size);
    ::pthread_attr_destroy(&attributes);
    return found;
  }();
  const std::uintptr_t above = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) -
                               reinterpret_cast<std::uintptr_t>(stack.low);
  return above < stack.size ? above : 0;
}

}  // namespace sbx
