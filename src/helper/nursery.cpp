#include "helper/nursery.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>

#include "isolation/cgroups.hpp"
#include "isolation/lockdown.hpp"
#include "isolation/switched.hpp"

namespace sbx::helper {

namespace {

// The next descriptor from the daemon, such as a new keeper's socket. Exits when the daemon has let
// go.
Fd next_request(int socket) {
  for (;;) {
    auto request = wire::receive(socket, wire::Sender::Host);
    if (!request) ::_exit(0);
    if (request->fds.size() == 1) return std::move(request->fds[0]);
  }
}

pid_t fork_sibling() {
  return static_cast<pid_t>(::syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0));
}

[[noreturn]] void make_keepers(int socket) {
  for (;;) {
    Fd keeper = next_request(socket);
    const pid_t pid = fork_sibling();
    if (pid == 0) {
      ::close(socket);
      run_keeper(std::move(keeper));
    }
    if (pid < 0) (void)wire::send_failure(keeper.get(), 0, system_error("start a process"));
  }
}

// In the first keeper. Its successor must be born in the daemon's process group: in the keeper's,
// the daemon would take it for a command that has lost its keeper.
bool hand_over(int socket, int leaked) {
  ::setpgid(0, 1);
  const pid_t pid = fork_sibling();
  if (pid == 0) {
    ::prctl(PR_SET_NAME, "sbx-nursery");
    close_others({socket, leaked});
    make_keepers(socket);
  }
  const Status forked = check(pid, "start a process");
  ::setpgid(0, 0);
  if (!forked) (void)wire::send_failure(next_request(socket).get(), 0, forked.error());
  return static_cast<bool>(forked);
}

}  // namespace

Nursery::Nursery(const isolation::Recipe& recipe, Fd cgroup_procs)
    : filters_(recipe.filters),
      command_filter_(recipe.command_filter),
      writable_(isolation::writable_paths(recipe.mounts, static_cast<bool>(recipe.image))),
      has_image_(recipe.image),
      landlock_(recipe.landlock && !isolation::switched(recipe.switches, isolation::kNoLandlock)),
      switches_(recipe.switches),
      cgroup_procs_(std::move(cgroup_procs)) {}

Status Nursery::start(int cgroup) {
  FdPair sockets = SBX_TRY(make_socket_pair(SOCK_SEQPACKET));
  const pid_t pid = cgroup >= 0 ? isolation::fork_into_cgroup(cgroup) : ::fork();
  if (pid == 0) run(sockets.second.get(), cgroup >= 0);
  SBX_TRY(check(pid, "start the nursery"));
  socket_ = std::move(sockets.first);
  return set_nonblocking(socket_.get());
}

Status Nursery::send_users(int users) {
  return socket_ ? wire::send(socket_.get(), 0, wire::Done<1>{}, std::array{users}) : Status();
}

Status Nursery::ask(const Fd& keeper) const {
  return wire::send(socket_.get(), 0, wire::NewKeeper{}, std::array{keeper.get()});
}

void Nursery::request_keeper(Fd socket) {
  send_kept();
  if (!kept_.empty()) return kept_.push_back(std::move(socket));
  Status asked = ask(socket);
  if (!asked && asked.error().number == EAGAIN) return kept_.push_back(std::move(socket));
  if (asked) return;
  asked = start(-1);
  if (asked) asked = ask(socket);
  if (!asked) (void)wire::send_failure(socket.get(), 0, asked.error());
}

// If the nursery has died, they are dropped like those in its socket, and the host asks again.
void Nursery::send_kept() {
  for (; !kept_.empty(); kept_.pop_front()) {
    const Status asked = ask(kept_.front());
    if (!asked && asked.error().number == EAGAIN) return;
  }
}

void Nursery::rearm(std::vector<std::string> writable, std::string command_filter) {
  command_filter_ = std::move(command_filter);
  writable_ = std::move(writable);
  socket_.reset();
  kept_.clear();
}

Status Nursery::restrict_files() const {
  return landlock_ ? isolation::restrict_files(writable_) : Status();
}

Status Nursery::prepare(bool privileged, Fd users) const {
  if (privileged) {
    SBX_TRY(isolation::become(has_image_ ? 0 : isolation::kAgentId));
    SBX_TRY(isolation::lower_resource_limits());
    SBX_TRY(has_image_ ? isolation::lock_down_as_root(users.get(), filters_, switches_)
                       : isolation::lock_down(filters_, switches_));
  } else if (cgroup_procs_) {
    const Status joined = write_all(cgroup_procs_.get(), "0");
    if (!joined) return system_error("join the cgroup", {}, joined.error().number);
  }
  if (!command_filter_.empty() && !isolation::switched(switches_, isolation::kNoFilter))
    SBX_TRY(isolation::install_filter(command_filter_));
  SBX_TRY(restrict_files());
  return has_image_ ? isolation::drop_daemon_capabilities() : Status();
}

void Nursery::run(int socket, bool privileged) const {
  ::prctl(PR_SET_NAME, "sbx-nursery");
  sigset_t all;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, nullptr);
  const int leaked = isolation::switched(switches_, isolation::kLeakSocket) ? kLeakedSocket : -1;
  close_others({socket, leaked, cgroup_procs_.get()});

  Fd users = privileged && has_image_ ? next_request(socket) : Fd();
  Fd keeper = next_request(socket);
  if (const Status status = prepare(privileged, std::move(users)); !status) {
    (void)wire::send_failure(keeper.get(), 0, status.error());
    ::_exit(1);
  }
  if (cgroup_procs_) ::close(cgroup_procs_.get());
  run_keeper(std::move(keeper), {Fd(socket), [=] { return hand_over(socket, leaked); }});
}

}  // namespace sbx::helper
