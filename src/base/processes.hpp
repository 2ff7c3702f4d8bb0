// The processes of one pid namespace, read from its /proc.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace sbx {

struct ProcessInfo {
  pid_t pid = 0;
  char state = 0;
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  std::uint64_t faults = 0;
  std::uint64_t cpu_ticks = 0;  // with its reaped children's
  std::uint64_t threads = 0;
  std::uint64_t start_ticks = 0;
  std::uint64_t resident_pages = 0;
  // The addresses where its arguments begin and its environment ends; 0 if they are hidden.
  std::uint64_t strings_start = 0;
  std::uint64_t strings_end = 0;

  // A process whose first thread has ended shows as a zombie while its others run on.
  [[nodiscard]] bool dead() const { return (state == 'Z' || state == 'X') && threads <= 1; }
  // In a sandbox: the daemon, the nursery or a keeper. Each command begins a session of its own,
  // and no process can join another session; a keeper's child that is about to do so is still in
  // the keeper's group.
  [[nodiscard]] bool is_ours() const { return session == 1 && (group == 1 || group == pid); }
};

using ProcessTable = std::map<pid_t, ProcessInfo>;

std::optional<ProcessInfo> parse_process_stat(std::string_view line);
Result<ProcessTable> read_processes(int proc);
// The children of one thread. ENOENT also on a kernel without CONFIG_PROC_CHILDREN. Children that
// are reaped meanwhile can hide others.
Result<std::vector<pid_t>> read_children(int proc, pid_t pid, pid_t thread);
// These processes and their descendants, at a cost that does not depend on the others.
Result<ProcessTable> read_families(int proc, std::vector<pid_t> roots);
// The keeper that a process descends from; 0 if it has lost it; -1 if an ancestor ended while the
// table was read, so that it cannot tell.
pid_t keeper_of(const ProcessTable& table, const ProcessInfo& process);

}  // namespace sbx
