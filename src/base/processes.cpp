#include "base/processes.hpp"

#include "base/fd.hpp"
#include "base/text.hpp"

namespace sbx {
namespace {

bool has_ended(const Error& error) { return error.number == ENOENT || error.number == ESRCH; }

std::vector<pid_t> threads_of(int proc, const ProcessInfo& process) {
  if (process.threads <= 1) return {process.pid};
  const auto tasks = open_at(proc, std::to_string(process.pid) + "/task", O_RDONLY | O_DIRECTORY);
  const auto entries = tasks ? list_directory(tasks->get()) : tasks.error();
  std::vector<pid_t> threads;
  if (!entries) return threads;
  for (const DirectoryEntry& entry : *entries) {
    if (const auto thread = parse_integer<pid_t>(entry.name)) threads.push_back(*thread);
  }
  return threads;
}

}  // namespace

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
    if (!line && !has_ended(line.error())) return line.error();
    const auto process = line ? parse_process_stat(*line) : std::nullopt;
    if (process && process->pid > 0) table[process->pid] = *process;
  }
  return table;
}

Result<std::vector<pid_t>> read_children(int proc, pid_t pid, pid_t thread) {
  const std::string listed = SBX_TRY(
      read_file(proc, std::to_string(pid) + "/task/" + std::to_string(thread) + "/children"));
  std::vector<pid_t> children;
  for (const std::string_view word : split(listed, ' ')) {
    if (const auto child = parse_integer<pid_t>(word)) children.push_back(*child);
  }
  return children;
}

Result<ProcessTable> read_families(int proc, std::vector<pid_t> roots) {
  ProcessTable table;
  while (!roots.empty()) {
    const pid_t pid = roots.back();
    roots.pop_back();
    const auto line = read_file(proc, std::to_string(pid) + "/stat", 2048);
    if (!line && !has_ended(line.error())) return line.error();
    const auto process = line ? parse_process_stat(*line) : std::nullopt;
    if (!process || !table.emplace(pid, *process).second || process->dead()) continue;
    for (const pid_t thread : threads_of(proc, *process)) {
      if (const auto children = read_children(proc, pid, thread))
        roots.insert(roots.end(), children->begin(), children->end());
    }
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
