#include "base/thread.hpp"

#include <pthread.h>

#include <csignal>
#include <system_error>

namespace sbx {

Result<std::thread> start_thread(const char* name, std::function<void()> body) {
  // A new thread inherits its creator's mask, which leaves no moment in which it is unblocked.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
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
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (failure != 0) return system_error("start thread", name, failure);
  return thread;
}

}  // namespace sbx
