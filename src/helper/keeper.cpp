#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>

#include <array>
#include <csignal>

#include "base/text.hpp"
#include "helper/helper.hpp"

namespace sbx::helper {
namespace {

// Descriptors are parked from here up, clear of the numbers that a command's will take.
constexpr int kParked = 32;

Result<Fd> park(Fd fd) { return own(::fcntl(fd.get(), F_DUPFD_CLOEXEC, kParked), "dup"); }

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Where a program may be, by the command's own PATH.
std::vector<std::string> candidates_for(const wire::Start& start) {
  const std::string& name = start.argv[0];
  if (name.empty() || name.find('/') != std::string::npos) return {name};
  std::vector<std::string> paths;
  for (const std::string_view entry : start.env) {
    if (!entry.starts_with("PATH=")) continue;
    for (const auto directory : split(entry.substr(5), ':')) {
      paths.push_back(std::string(directory) + "/" + name);
    }
  }
  return paths;
}

// Descriptors in flight are counted for the whole user, against the sender's own limit. A command's
// is below the daemons', so that it cannot stop those of other sandboxes from answering.
rlimit descriptor_limit() {
  rlimit own{};
  ::getrlimit(RLIMIT_NOFILE, &own);
  const rlim_t hard =
      std::min<rlim_t>(65536, own.rlim_max >= 2048 ? own.rlim_max - 1024 : own.rlim_max);
  return {std::min<rlim_t>(1024, hard), hard};
}

// All that the child needs, made ahead: it shares the keeper's memory, and must not allocate.
struct Plan {
  const wire::Start& start;
  std::vector<char*> argv;
  std::vector<char*> env;
  std::vector<std::string> candidates;
  std::vector<int> descriptors;  // by the number that each is to get
  rlimit most_descriptors = descriptor_limit();
  cpu_set_t cpus{};
  // The child's report.
  const char* failed_step = nullptr;
  int failure = 0;
};

bool set_limit(int resource, std::uint64_t value) {
  if (value == wire::ProcessLimits::kNone) return true;
  const rlimit limit{value, value};
  // EPERM: the limit is lower already.
  return ::syscall(SYS_prlimit64, 0, resource, &limit, nullptr) == 0 || errno == EPERM;
}

// Returns the step that failed, with errno set.
const char* become_command(const Plan& plan) {
  const wire::Start& start = plan.start;
  if (::setsid() < 0) return "setsid";
  for (std::size_t i = 0; i < plan.descriptors.size(); ++i) {
    if (::dup2(plan.descriptors[i], static_cast<int>(i)) < 0) return "dup";
  }
  if (start.rows != 0 && ::ioctl(STDIN_FILENO, TIOCSCTTY, 0) != 0) return "take terminal";
  if (::chdir(start.cwd.c_str()) != 0) return "chdir";
  if (::setrlimit(RLIMIT_NOFILE, &plan.most_descriptors) != 0) return "setrlimit";
  if (!set_limit(RLIMIT_NPROC, start.limits.processes)) return "setrlimit";
  if (!set_limit(RLIMIT_FSIZE, start.limits.file_size)) return "setrlimit";
  // EINVAL: the host has since been confined to other processors.
  if (!start.limits.cpus.empty() && ::sched_setaffinity(0, sizeof plan.cpus, &plan.cpus) != 0 &&
      errno != EINVAL) {
    return "set affinity";
  }
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);

  int failure = ENOENT;
  for (const std::string& path : plan.candidates) {
    ::execve(path.c_str(), plan.argv.data(), plan.env.data());
    if (errno != ENOENT && (errno != ENOTDIR || plan.candidates.size() == 1)) failure = errno;
    if (failure != ENOENT && failure != EACCES) break;
  }
  errno = failure;
  return "start";
}

Result<pid_t> launch(Plan& plan) {
  alignas(16) static std::array<char, 16384> stack;
  const auto child = [](void* argument) -> int {
    auto* shared = static_cast<Plan*>(argument);
    shared->failed_step = become_command(*shared);
    shared->failure = errno;
    ::_exit(127);
  };
  const pid_t pid =
      ::clone(child, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK | SIGCHLD, &plan);
  SBX_TRY(check(pid, "start a process"));
  if (plan.failed_step == nullptr) return pid;
  ::waitpid(pid, nullptr, 0);
  const std::string_view step = plan.failed_step;
  return system_error(step, quote(step == "chdir" ? plan.start.cwd : plan.start.argv[0]),
                      plan.failure);
}

// The master, then the slave.
Result<FdPair> open_terminal(const wire::Start& start) {
  Fd master = SBX_TRY(open_at(AT_FDCWD, "/dev/pts/ptmx", O_RDWR | O_NOCTTY));
  int locked = 0;
  const winsize size{start.rows, start.cols, 0, 0};
  SBX_TRY(check(::ioctl(master.get(), TIOCSPTLCK, &locked), "unlock terminal"));
  SBX_TRY(check(::ioctl(master.get(), TIOCSWINSZ, &size), "size terminal"));
  Fd slave = SBX_TRY(
      own(::ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "open terminal"));
  // So that erasing takes a whole character.
  termios modes{};
  ::tcgetattr(slave.get(), &modes);
  modes.c_iflag |= IUTF8;
  ::tcsetattr(slave.get(), TCSANOW, &modes);
  return FdPair{std::move(master), std::move(slave)};
}

class Keeper {
 public:
  explicit Keeper(Fd socket) : socket_(std::move(socket)) {}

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
      std::array<pollfd, 2> ready{{{socket_.get(), POLLIN, 0}, {children_.get(), POLLIN, 0}}};
      ::poll(ready.data(), ready.size(), -1);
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
    Plan plan{request, pointers_to(request.argv), pointers_to(request.env),
              candidates_for(request)};
    for (const std::uint16_t cpu : request.limits.cpus) CPU_SET(cpu, &plan.cpus);
    FdPair terminal;
    if (request.rows != 0) {
      terminal = SBX_TRY(open_terminal(request));
      terminal.second = SBX_TRY(park(std::move(terminal.second)));
      plan.descriptors.assign(3, terminal.second.get());
    } else if (request.null_stdin) {
      plan.descriptors.push_back(null_.get());
    }
    // One that is above its own new number is copied before anything can take its place.
    for (Fd& fd : given) {
      if (fd.get() <= static_cast<int>(plan.descriptors.size())) fd = SBX_TRY(park(std::move(fd)));
      plan.descriptors.push_back(fd.get());
    }
    leader_ = SBX_TRY(launch(plan));
    if (!request.announce) return {};
    const int master = terminal.first.get();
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
  Fd null_;
  Fd children_;
  pid_t leader_ = 0;
  bool lingering_ = false;
};

}  // namespace

void run_keeper(Fd socket) {
  Keeper keeper(std::move(socket));
  if (const Status prepared = keeper.prepare(); !prepared) {
    keeper.fail(prepared.error());
  } else {
    keeper.run();
  }
  ::_exit(0);
}

}  // namespace sbx::helper
