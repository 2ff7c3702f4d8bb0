#include "base/processes.hpp"

#include "base/fd.hpp"
#include "base/text.hpp"

namespace sbx {

std::optional<ProcessInfo> parse_process_stat(std::string_view line) {
  // The name, in parentheses, is the process's to choose; all after the last one is the kernel's.
  const std::size_t name_end = line.rfind(')');
  if (name_end == std::string_view::npos) return std::nullopt;
  const auto fields = split(line.substr(name_end + 1), ' ');
  if (fields.size() < 22) return std::nullopt;
  // By the numbers that proc(5) gives them.
  const auto field = [&](std::size_t n) {
    return n - 3 < fields.size() ? parse_integer<std::uint64_t>(fields[n - 3]).value_or(0) : 0;
  };
  return ProcessInfo{.pid = parse_integer<pid_t>(line.substr(0, line.find(' '))).value_or(0),
                     .state = fields[0][0],
                     .parent = static_cast<pid_t>(field(4)),
                     .group = static_cast<pid_t>(field(5)),
                     .session = static_cast<pid_t>(field(6)),
                     .faults = field(10) + field(12),
                     .cpu_ticks = field(14) + field(15) + field(16) + field(17),
                     .threads = field(20),
                     .start_ticks = field(22),
                     .resident_pages = field(24),
                     .strings_start = field(48),
                     .strings_end = field(51)};
}

Result<ProcessTable> read_processes(int proc) {
  const Fd listing = SBX_TRY(open_at(proc, ".", O_RDONLY | O_DIRECTORY));
  const auto entries = SBX_TRY(list_directory(listing.get()));
  ProcessTable table;
  for (const DirectoryEntry& entry : entries) {
    if (!parse_integer<pid_t>(entry.name)) continue;
    const auto line = read_file(proc, entry.name + "/stat", 2048);
    if (!line && line.error().number != ENOENT && line.error().number != ESRCH) return line.error();
    const auto process = line ? parse_process_stat(*line) : std::nullopt;
    if (process && process->pid > 0) table[process->pid] = *process;
  }
  return table;
}

pid_t keeper_of(const ProcessTable& table, const ProcessInfo& process) {
  // The table is not one instant's, so it may hold a cycle.
  const ProcessInfo* at = &process;
  for (std::size_t steps = 0; steps < table.size() && !at->is_ours(); ++steps) {
    const auto parent = table.find(at->parent);
    if (parent == table.end()) return -1;
    at = &parent->second;
  }
  if (!at->is_ours()) return -1;
  return at->pid == 1 ? 0 : at->pid;
}

}  // namespace sbx
