#include "helper/launch.hpp"

#include <grp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>

#include <array>
#include <csignal>

#include "base/text.hpp"
#include "helper/accounts.hpp"

namespace sbx::helper {
namespace {

constexpr int kParked = 32;
constexpr gid_t kTerminalGroup = 5;
// The daemon, the nursery and a keeper count towards root's processes, and no other user's.
constexpr std::uint64_t kRootsOwnProcesses = 3;

alignas(16) std::array<char, 16384> child_stack;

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
  static const rlim_t hard = [] {
    rlimit own{};
    ::getrlimit(RLIMIT_NOFILE, &own);
    return std::min<rlim_t>(65536, own.rlim_max >= 2048 ? own.rlim_max - 1024 : own.rlim_max);
  }();
  return {std::min<rlim_t>(1024, hard), hard};
}

// All that the child needs, made ahead: it shares the keeper's memory, and must not allocate.
struct Plan {
  const wire::Start& start;
  std::vector<char*> argv;
  std::vector<char*> env;
  std::vector<std::string> candidates;
  std::vector<int> descriptors;  // by the number that each is to get
  rlimit most_descriptors;
  std::optional<Account> account;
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
  if (const auto& user = plan.account) {
    // With one id the kernel refuses any groups, and only the filter would hide that from root.
    const bool grouped = ::setgroups(user->groups.size(), user->groups.data()) == 0 ||
                         (errno == EPERM && user->uid == 0);
    if (!grouped || ::setgid(user->gid) != 0 || ::setuid(user->uid) != 0) return "change user for";
  }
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

Result<pid_t> carry_out(Plan& plan) {
  const auto child = [](void* argument) -> int {
    auto* shared = static_cast<Plan*>(argument);
    shared->failed_step = become_command(*shared);
    shared->failure = errno;
    ::_exit(127);
  };
  const int dumpable = plan.account && ::prctl(PR_GET_DUMPABLE) == 1 ? 1 : 0;
  const pid_t pid = ::clone(child, child_stack.data() + child_stack.size(),
                            CLONE_VM | CLONE_VFORK | SIGCHLD, &plan);
  SBX_TRY(check(pid, "start a process"));
  // The child's change of user has set this to the machine's default, for the memory that it
  // shared.
  if (plan.account) ::prctl(PR_SET_DUMPABLE, dumpable, 0, 0, 0);
  if (plan.failed_step == nullptr) return pid;
  ::waitpid(pid, nullptr, 0);
  const std::string_view step = plan.failed_step;
  return system_error(step, quote(step == "chdir" ? plan.start.cwd : plan.start.argv[0]),
                      plan.failure);
}

// Finds the command's user, if it names one, and completes `start` for them.
Result<std::optional<Account>> take_user(wire::Start& start) {
  if (start.user.empty()) return std::optional<Account>();
  Account account = SBX_TRY(find_account(start.user));
  start.cwd = account.expand(start.cwd);
  const auto add = [&](const std::string& name, const std::string& value) {
    const auto sets_it = [&](const std::string& entry) { return entry.starts_with(name); };
    if (!value.empty() && std::ranges::none_of(start.env, sets_it))
      start.env.push_back(name + value);
  };
  add("HOME=", account.home);
  add("USER=", account.name);
  add("LOGNAME=", account.name);
  std::uint64_t& processes = start.limits.processes;
  if (account.uid != 0 && processes != wire::ProcessLimits::kNone)
    processes -= std::min(processes - 1, kRootsOwnProcesses);
  return std::optional(std::move(account));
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

}  // namespace

Result<Fd> park(Fd fd) { return own(::fcntl(fd.get(), F_DUPFD_CLOEXEC, kParked), "dup"); }

Result<Launched> launch(wire::Start& start, std::vector<Fd> given, int null) {
  auto account = SBX_TRY(take_user(start));
  Plan plan{start, c_strings(start.argv), c_strings(start.env), candidates_for(start),
            {},    descriptor_limit(),    std::move(account)};
  for (const std::uint16_t cpu : start.limits.cpus) CPU_SET(cpu, &plan.cpus);
  FdPair terminal;
  if (start.rows != 0) {
    terminal = SBX_TRY(open_terminal(start));
    if (plan.account)
      SBX_TRY(check(::fchown(terminal.second.get(), plan.account->uid, kTerminalGroup), "chown",
                    "terminal"));
    terminal.second = SBX_TRY(park(std::move(terminal.second)));
    plan.descriptors.assign(3, terminal.second.get());
  } else if (start.null_stdin) {
    plan.descriptors.push_back(null);
  }
  // One that is above its own new number is copied before anything can take its place.
  for (Fd& fd : given) {
    if (fd.get() <= static_cast<int>(plan.descriptors.size())) fd = SBX_TRY(park(std::move(fd)));
    plan.descriptors.push_back(fd.get());
  }
  return Launched{SBX_TRY(carry_out(plan)), std::move(terminal.first)};
}

}  // namespace sbx::helper
