#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "helper/launch.hpp"

namespace sbx::helper {
namespace {

class Keeper {
 public:
  Keeper(Fd socket, NurserySocket nursery)
      : socket_(std::move(socket)), nursery_(std::move(nursery)) {}

  Status prepare() {
    ::prctl(PR_SET_NAME, "sbx-keeper");
    SBX_TRY(check(::setpgid(0, 0), "setpgid"));
    SBX_TRY(check(::prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl"));
    // Not the one inherited, which is on the host's own mount.
    null_ = SBX_TRY(park(SBX_TRY(open_at(AT_FDCWD, "/dev/null", O_RDWR))));
    children_ = SBX_TRY(watch_children());
    return wire::send(socket_.get(), 0, wire::Born{::getpid()});
  }

  // Returns when the host lets go, or the last process of a finished command is gone.
  void run() {
    for (;;) {
      std::array<pollfd, 3> ready{{{socket_.get(), POLLIN, 0},
                                   {children_.get(), POLLIN, 0},
                                   {nursery_.socket.get(), POLLIN, 0}}};
      ::poll(ready.data(), ready.size(), -1);
      if (ready[2].revents != 0 && nursery_.hand_over()) nursery_ = {};
      if (ready[1].revents != 0 && !reap()) return;
      if (ready[0].revents != 0 && !serve_one()) return;
    }
  }

  void fail(const Error& error) { (void)wire::send_failure(socket_.get(), 0, error); }

 private:
  bool serve_one() {
    auto packet = wire::receive(socket_.get(), wire::Sender::Host);
    if (!packet || packet->lost) return false;
    if (const auto signal = packet->as<wire::Signal>()) {
      if (leader_ != 0) ::kill(-leader_, signal->number);
      return true;
    }
    auto request = packet->as<wire::Start>(packet->fds.size());
    if (!request || request->argv.empty()) return false;
    if (const Status started = start(*request, std::move(packet->fds)); !started)
      fail(started.error());
    return true;
  }

  Status start(wire::Start& request, std::vector<Fd> given) {
    // The limit has a place in it for the nursery.
    std::uint64_t& processes = request.limits.processes;
    if (nursery_.socket && processes != wire::ProcessLimits::kNone) --processes;

    const Launched launched = SBX_TRY(launch(request, std::move(given), null_.get()));
    leader_ = launched.pid;
    if (!request.announce) return {};
    const int master = launched.terminal.get();
    return wire::send(socket_.get(), 0, wire::Started{leader_},
                      std::span(&master, master < 0 ? 0 : 1));
  }

  bool reap() {
    clear_signals(children_.get());
    std::optional<wire::Exited> exited;
    pid_t pid = 0;
    // Bounded, so that a stream of orphans cannot hold back the leader's exit.
    for (int turns = 0; !exited || turns < 64; ++turns) {
      int status = 0;
      rusage usage{};
      pid = ::wait4(-1, &status, WNOHANG | __WALL, &usage);
      if (pid <= 0) break;
      if (pid == leader_) exited = wire::Exited{status, usage_of(usage)};
    }
    const bool alone = pid < 0;
    if (!exited) return !(alone && lingering_);
    leader_ = 0;
    lingering_ = !alone;
    exited->alone = alone;
    (void)wire::send(socket_.get(), 0, *exited);
    return pid <= 0 || reap();
  }

  Fd socket_;
  NurserySocket nursery_;
  Fd null_;
  Fd children_;
  pid_t leader_ = 0;
  bool lingering_ = false;
};

}  // namespace

void run_keeper(Fd socket, NurserySocket nursery) {
  Keeper keeper(std::move(socket), std::move(nursery));
  if (const Status prepared = keeper.prepare(); !prepared) {
    keeper.fail(prepared.error());
  } else {
    keeper.run();
  }
  ::_exit(0);
}

}  // namespace sbx::helper
