#include "helper/process_control.hpp"

#include <sched.h>
#include <sys/shm.h>
#include <sys/wait.h>

#include <csignal>

#include "base/clock.hpp"
#include "base/text.hpp"

namespace sbx::helper {
namespace {

// Longer than freeing a large process takes, and shorter than the host will wait.
constexpr double kPatience = 20;

void pause_for_pass(int pass) { ::usleep(static_cast<useconds_t>(50 << std::min(pass, 7))); }

bool is_stopped(const ProcessInfo& process) { return process.state == 'T' || process.state == 't'; }

bool has_no_keeper(const ProcessTable& table, const ProcessInfo& process) {
  return keeper_of(table, process) == 0 && process.pid != 1;
}

const ProcessInfo* parent_of(const ProcessTable& table, const ProcessInfo& process) {
  const auto parent = table.find(process.parent);
  return parent == table.end() ? nullptr : &parent->second;
}

// Whether it, or its ancestor just beneath the shell or the keeper, began during the step.
bool belongs_to_step(const ProcessTable& table, const ProcessInfo& process,
                     const wire::Sweep& step) {
  static const auto nanos_per_tick =
      1'000'000'000 / static_cast<std::uint64_t>(::sysconf(_SC_CLK_TCK));
  const ProcessInfo* top = &process;
  for (std::size_t steps = 0; top->parent != step.leader && top->parent != step.keeper; ++steps) {
    top = parent_of(table, *top);
    if (top == nullptr || steps > table.size()) return false;
  }
  return top->pid != step.leader &&
         std::pair(top->start_ticks, top->pid) >
             std::pair(step.since.boot_nanos / nanos_per_tick, step.since.last_pid);
}

// They belong to no process, so killing frees none of them.
void remove_unattached_segments(Credentials& credentials) {
  shm_info totals{};
  const int last = ::shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds*>(&totals));
  for (int index = 0; index <= last; ++index) {
    shmid_ds segment{};
    const int id = ::shmctl(index, SHM_STAT_ANY, &segment);
    if (id < 0 || segment.shm_nattch != 0) continue;
    (void)credentials.act_as({segment.shm_perm.cuid},
                             [&] { return check(::shmctl(id, IPC_RMID, nullptr), "remove"); });
  }
}

}  // namespace

bool ProcessControl::reap() {
  // Bounded, because a chain of processes that each fork and exit could keep it going.
  int count = 0;
  for (; count < 4096; ++count) {
    siginfo_t ended{};
    ::waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT | __WALL);
    if (ended.si_pid == 0) break;
    // A keeper's own figures include every command that it has served.
    const bool command = ::getsid(ended.si_pid) != 1;
    rusage usage{};
    ::wait4(ended.si_pid, nullptr, __WALL, &usage);
    own_children_.erase(ended.si_pid);
    const wire::Usage used = command ? usage_of(usage) : wire::Usage{};
    reaped_ = {reaped_.cpu_micros + used.cpu_micros, std::max(reaped_.peak_bytes, used.peak_bytes)};
  }
  return count > 0;
}

Status ProcessControl::tend() {
  for (int turns = 0; turns < 4096 && !stopped_before_; ++turns) {
    siginfo_t stopped{};
    if (::waitid(P_ALL, 0, &stopped, WSTOPPED | WNOHANG) != 0 || stopped.si_pid == 0) break;
    ::kill(stopped.si_pid, SIGCONT);
  }
  return reap() ? kill_until_gone(0, has_no_keeper) : Status();
}

// Reading every process for each one that ends would cost the square of their number. Only the
// daemon takes children off its own list, so that list is exact.
Result<ProcessTable> ProcessControl::read_suspects(pid_t keeper) {
  if (keeper == kAnyKeeper) return read_processes(proc_.get());
  const auto children = read_children(proc_.get(), 1, 1);
  if (!children) return read_processes(proc_.get());
  std::vector<pid_t> roots;
  for (const pid_t child : *children) {
    if (child != keeper && own_children_.contains(child)) continue;
    const ProcessInfo found{.pid = child, .group = ::getpgid(child), .session = ::getsid(child)};
    if (child != keeper && found.is_ours()) {
      own_children_.insert(child);
    } else {
      roots.push_back(child);
    }
  }
  return read_families(proc_.get(), std::move(roots));
}

// A process without a keeper has an ancestor that is the daemon's child, and that one stays in the
// table, alive or dead, until the daemon reaps it. So a search that finds nothing is proof. Most
// passes need no search, and only follow the victims that are known.
Status ProcessControl::kill_until_gone(pid_t keeper, const Chooser& chosen,
                                       std::vector<pid_t> victims) {
  const double deadline = monotonic_now() + kPatience;
  std::set<pid_t> seen;
  int waves = 0;  // of new victims
  bool stopped_here = false;
  for (int pass = 0;; ++pass) {
    reap();
    const bool search = victims.empty() || keeper == kAnyKeeper || waves > 1 || pass % 8 == 7;
    ProcessTable table =
        SBX_TRY(search ? read_suspects(keeper) : read_families(proc_.get(), victims));
    table.try_emplace(1, ProcessInfo{.pid = 1, .group = 1, .session = 1});
    victims.clear();
    bool any_new = false;
    for (const auto& [pid, process] : table) {
      if (!has_no_keeper(table, process) && !chosen(table, process)) continue;
      ::kill(pid, SIGKILL);
      victims.push_back(pid);
      any_new |= seen.insert(pid).second;
    }
    if (victims.empty() && search) return stopped_here ? resume_all() : Status();
    if (victims.empty()) continue;
    if (monotonic_now() > deadline) return system_error("kill", "processes", ETIMEDOUT);
    // They are forking as fast as they die. One call stops all at once, and no fork can slip it.
    if (any_new && ++waves > 2) {
      if (!stopped_before_) {
        stopped_here = true;
        note_stopped(SBX_TRY(read_processes(proc_.get())));
      }
      ::kill(-1, SIGSTOP);
    }
    pause_for_pass(pass);
  }
}

Status ProcessControl::sweep_command(pid_t keeper) {
  std::vector<pid_t> family;
  // The host may name a keeper that has just died, and whose pid is now another's.
  if (keeper > 1 && ::getsid(keeper) == 1) {
    if (auto children = read_children(proc_.get(), keeper, keeper)) family = children.take();
    family.push_back(keeper);
    ::kill(-keeper, SIGKILL);
  }
  const auto is_kept = [&](const ProcessTable& table, const ProcessInfo& process) {
    return keeper > 1 && keeper_of(table, process) == keeper;
  };
  return kill_until_gone(keeper, is_kept, std::move(family));
}

Status ProcessControl::sweep_step(const wire::Sweep& request) {
  const ProcessTable table = SBX_TRY(read_processes(proc_.get()));
  const auto leader = table.find(request.leader);
  if (request.leader_signal != 0 && leader != table.end() &&
      leader->second.parent == request.keeper) {
    ::kill(request.leader, request.leader_signal);
  }
  if (request.signal == SIGKILL) {
    // The shell and the keeper reap their own, so their lists of children could leave some out.
    return kill_until_gone(kAnyKeeper, [&](const ProcessTable& now, const ProcessInfo& process) {
      return !process.dead() && belongs_to_step(now, process, request);
    });
  }
  for (const auto& [pid, process] : table) {
    if (belongs_to_step(table, process, request)) ::kill(pid, request.signal);
  }
  return {};
}

Result<wire::Usage> ProcessControl::sweep(const wire::Sweep& request) {
  switch (request.scope) {
    case wire::Sweep::Scope::Command:
      SBX_TRY(sweep_command(request.keeper));
      break;
    case wire::Sweep::Scope::Step:
      SBX_TRY(sweep_step(request));
      break;
    case wire::Sweep::Scope::Everything:
      ::kill(-1, SIGKILL);
      while (::waitpid(-1, nullptr, __WALL) > 0) continue;
      own_children_.clear();
      [[fallthrough]];
    case wire::Sweep::Scope::Segments:
      remove_unattached_segments(credentials_);
      break;
  }
  return std::exchange(reaped_, {});
}

Status ProcessControl::freeze(bool frozen) { return frozen ? stop_all() : resume_all(); }

void ProcessControl::note_stopped(const ProcessTable& table) {
  stopped_before_.emplace();
  for (const auto& [pid, process] : table) {
    if (is_stopped(process) && !process.is_ours()) stopped_before_->insert(pid);
  }
}

// Parents stop first, or a shell would see its job stop and take it for Ctrl-Z.
Status ProcessControl::stop_all() {
  constexpr int kOrderlyPasses = 12;
  for (int pass = 0; pass < 2 * kOrderlyPasses; ++pass) {
    const ProcessTable table = SBX_TRY(read_processes(proc_.get()));
    if (!stopped_before_) note_stopped(table);
    bool running = false;
    for (const auto& [pid, process] : table) {
      if (pid == 1 || process.dead() || is_stopped(process)) continue;
      running = true;
      const ProcessInfo* parent = parent_of(table, process);
      if (parent == nullptr || parent->pid == 1 || is_stopped(*parent)) ::kill(pid, SIGSTOP);
    }
    if (!running) break;
    if (pass >= kOrderlyPasses) ::kill(-1, SIGSTOP);
    pause_for_pass(pass / 2);
  }
  // What still runs is in the kernel with the signal pending, or is waking itself with a timer.
  // The reader has to be safe against that one in any case.
  return {};
}

Status ProcessControl::resume_all() {
  if (!stopped_before_) return {};
  const ProcessTable table = SBX_TRY(read_processes(proc_.get()));
  std::multimap<std::size_t, pid_t, std::greater<>> deepest_first;
  for (const auto& [pid, process] : table) {
    if (pid == 1 || stopped_before_->contains(pid)) continue;
    std::size_t depth = 0;
    for (const ProcessInfo* at = &process; at != nullptr && depth <= table.size(); ++depth) {
      at = parent_of(table, *at);
    }
    deepest_first.emplace(depth, pid);
  }
  for (const auto& [depth, pid] : deepest_first) ::kill(pid, SIGCONT);
  stopped_before_.reset();
  return {};
}

Status ProcessControl::pin(const std::vector<std::uint16_t>& cpus) {
  cpu_set_t allowed{};
  for (const std::uint16_t cpu : cpus) CPU_SET(cpu, &allowed);
  const ProcessTable table = SBX_TRY(read_processes(proc_.get()));
  for (const auto& [pid, process] : table) {
    const auto tasks = open_at(proc_.get(), std::to_string(pid) + "/task", O_RDONLY | O_DIRECTORY);
    const auto threads = tasks ? list_directory(tasks->get()) : tasks.error();
    if (process.is_ours() || !threads) continue;
    for (const DirectoryEntry& thread : *threads) {
      const pid_t tid = parse_integer<pid_t>(thread.name).value_or(pid);
      cpu_set_t now{};
      cpu_set_t within{};
      ::sched_getaffinity(tid, sizeof now, &now);
      CPU_AND(&within, &now, &allowed);
      if (!CPU_EQUAL(&within, &now)) ::sched_setaffinity(tid, sizeof allowed, &allowed);
    }
  }
  return {};
}

}  // namespace sbx::helper
