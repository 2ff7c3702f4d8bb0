#include "link/borrowed_rights.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/thread.hpp"
#include "loop/loop.hpp"

// glibc's other name for clone. Sanitizers take a call of the usual one for a fork.
extern "C" int clone_unobserved(int (*body)(void*), void* stack, int flags, void* argument,
                                ...) __asm__("__clone");

namespace sbx::link {
namespace {

// Clear of the frames that the suspended thread still has.
constexpr std::uintptr_t kStackGap = 16384;

struct Borrower {
  int users;
  const std::function<Status()>& work;
  pid_t host = ::getpid();
  Status outcome = Error{Code::Internal, "work on a sandbox's files was cut short"};
};

int run_borrower(void* argument) {
  Borrower& borrower = *static_cast<Borrower*>(argument);
  loop::contain([&] {
    // EINVAL: it is there already, as its caller is.
    if (::setns(borrower.users, CLONE_NEWUSER) != 0 && errno != EINVAL) {
      borrower.outcome = system_error("enter", "the launcher's user namespace");
    } else if (::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && ::getppid() == borrower.host) {
      borrower.outcome = borrower.work();
    }
  });
  return 0;
}

}  // namespace

Status run_in_user_namespace(int users, const std::function<Status()>& work) {
  const BlockedSignals blocked;
  Borrower borrower{users, work};
  const std::uintptr_t stack = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  // NOLINTNEXTLINE(performance-no-int-to-ptr): an address below this frame
  void* top = reinterpret_cast<void*>((stack - kStackGap) & ~std::uintptr_t{15});
  const pid_t task =
      clone_unobserved(run_borrower, top, CLONE_VM | CLONE_VFORK | CLONE_FILES, &borrower);
  SBX_TRY(check(task, "start a process"));
  ::waitpid(task, nullptr, __WALL);
  return borrower.outcome;
}

}  // namespace sbx::link
