#include "limits/cpu_clocks.hpp"

#include <unistd.h>

#include <set>
#include <string>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace sbx::limits {
namespace {

// Bounds the time that one sandbox can take from the watcher's thread.
constexpr std::size_t kMostThreads = 2048;

Error restless() { return system_error("list", "sleeping processes", EAGAIN); }

}  // namespace

Result<pid_t> pid_of(int pidfd) {
  if (SBX_TRY(read_link(AT_FDCWD, "/proc/self")) != std::to_string(::getpid()))
    return system_error("find", "this process in /proc", ESRCH);
  const std::string report =
      SBX_TRY(read_file(AT_FDCWD, "/proc/thread-self/fdinfo/" + std::to_string(pidfd)));
  return static_cast<pid_t>(number_after(report, "Pid:"));
}

Result<CpuClocks> CpuClocks::beneath(pid_t top) {
  CpuClocks found;
  std::set<pid_t> seen;
  std::size_t room = kMostThreads;
  for (std::vector<pid_t> parents{top}; !parents.empty();) {
    const Fd tasks = SBX_TRY(open_at(AT_FDCWD, "/proc/" + std::to_string(parents.back()) + "/task",
                                     O_RDONLY | O_DIRECTORY));
    parents.pop_back();
    const auto threads = SBX_TRY(list_directory(tasks.get(), room));
    room -= threads.size();
    for (const DirectoryEntry& thread : threads) {
      const std::string children = SBX_TRY(read_file(tasks.get(), thread.name + "/children"));
      for (const std::string_view child : split(children, ' ')) {
        const pid_t pid = parse_integer<pid_t>(child).value_or(0);
        // As threads end, their children move, and one may be listed twice in place of another.
        if (pid <= 0 || !seen.insert(pid).second ||
            ::clock_getcpuclockid(pid, &found.clocks_.emplace_back()) != 0)
          return restless();
        parents.push_back(pid);
      }
    }
  }
  const auto start = found.total();
  if (!start) return restless();
  found.start_ = *start;
  return found;
}

std::optional<std::uint64_t> CpuClocks::total() const {
  std::uint64_t nanos = 0;
  for (const clockid_t clock : clocks_) {
    timespec time{};
    if (::clock_gettime(clock, &time) != 0) return std::nullopt;
    nanos += (static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000) +
             static_cast<std::uint64_t>(time.tv_nsec);
  }
  return nanos;
}

}  // namespace sbx::limits
