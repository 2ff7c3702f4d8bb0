#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <future>

#include "support/support.hpp"

namespace sbx::test {
namespace {

// From now on, each close() of this thread waits for an answer on the descriptor that is returned.
int stop_before_each_close() {
  std::array<sock_filter, 4> steps{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog filter{steps.size(), steps.data()};
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  return static_cast<int>(
      ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter));
}

// Of this thread alone, so that modes bind root too.
Status drop_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  return check(::syscall(SYS_capset, &header, none.data()), "capset");
}

// Forks as a host does, and says whether the child was left with its copy of `fd`. By the time of
// the fork that number may be another file's, such as a pipe of the sanitizers'.
bool child_keeps(int fd, struct stat file) {
  hold_descriptors_for_fork();
  const pid_t child = ::fork();
  release_descriptors_after_fork(child == 0);
  if (struct stat found{}; child == 0)
    ::_exit(::fstat(fd, &found) == 0 && found.st_dev == file.st_dev && found.st_ino == file.st_ino
                ? 1
                : 0);
  int status = -1;
  ::waitpid(child, &status, 0);
  return status != 0;
}

}  // namespace

TEST_CASE("a child keeps nothing that the removal of a locked tree had open") {
  using std::chrono_literals::operator""ms;
  start_marking_descriptors();
  const TempDir top;
  must(make_directories(top.fd(), "locked/full"));
  must(check(::fchmodat(top.fd(), "locked", 0, 0), "chmod"));
  REQUIRE(child_keeps(STDERR_FILENO, must(stat_of(STDERR_FILENO))));

  std::promise<int> listening;
  auto removal = std::async(std::launch::async, [&]() -> Status {
    listening.set_value(stop_before_each_close());
    SBX_TRY(drop_capabilities());
    return remove_tree(top.fd(), "locked");
  });
  Fd listener(listening.get_future().get());
  if (!listener) return skip("seccomp cannot stop a thread here");
  int closes = 0;
  while (removal.wait_for(0ms) != std::future_status::ready) {
    seccomp_notif stop{};
    if (!wait_readable(listener.get(), 0.01)) continue;
    if (::ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_RECV, &stop) != 0) continue;
    const int fd = static_cast<int>(stop.data.args[0]);
    const std::string path = must(read_link(AT_FDCWD, path_of_fd(fd)));
    auto kept = std::async(std::launch::async, child_keeps, fd, must(stat_of(fd)));
    // Long enough for a fork that is not made to wait for the close.
    kept.wait_for(50ms);
    seccomp_notif_resp answer{.id = stop.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    CHECK(::ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer) == 0);
    const bool is_ours = path.find("/locked") != std::string::npos;
    CHECK_MESSAGE(!(kept.get() && is_ours), path);
    closes += is_ours ? 1 : 0;
  }
  listener.reset();  // or a close at the thread's exit would wait for ever
  must(removal.get());
  CHECK(closes > 0);
}

}  // namespace sbx::test
