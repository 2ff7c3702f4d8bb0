// What a sandbox's processes hold, read through its own /proc. Every call blocks.
#pragma once

#include <map>
#include <string>

#include "base/fd.hpp"
#include "base/processes.hpp"
#include "link/daemon.hpp"

namespace sbx::limits {

using FileId = std::pair<dev_t, ino_t>;
// Bytes, or any amount, by the pid of each command's keeper; 0 and below have what no command owns.
using Shares = std::map<pid_t, std::uint64_t>;

// What each has gained since `before`, for those that have.
Shares gains(const Shares& now, const Shares& before);

class ProcessSampler {
 public:
  // Code::Corrupt if the daemon lied.
  static Result<ProcessSampler> open(link::Daemon& daemon);

  // Reads the list of processes again. The other calls use it.
  Status refresh();
  // With the library's own, and those that wait to be reaped.
  [[nodiscard]] std::size_t processes() const { return table_.size(); }
  // Without either.
  [[nodiscard]] std::size_t commands() const { return commands_.size(); }
  // Of them all, and of those that they have reaped.
  [[nodiscard]] double cpu_seconds() const;

  struct Memory {
    std::uint64_t total = 0;
    std::uint64_t segments = 0;  // of it, SysV
    Shares shares;
    Shares parts;  // by process, and at 0 what is held as files and segments
  };
  // A quick figure counts a shared page once for each process, so it can only be too high.
  [[nodiscard]] Memory memory(bool exact) const;
  [[nodiscard]] Shares cpu_ticks() const;
  [[nodiscard]] Shares bytes_written() const;
  // By process: a page for each of its faults.
  [[nodiscard]] Shares bytes_faulted() const;
  // Of files on disk that are open, and have no name any more.
  [[nodiscard]] std::uint64_t nameless_bytes() const;
  // The files that a write could change without a trace in their times, each with its path in the
  // sandbox. Fails if it cannot tell.
  [[nodiscard]] Result<std::map<FileId, std::string>> shared_mappings() const;

 private:
  struct Nameless {
    std::uint64_t bytes;
    pid_t keeper;
  };
  [[nodiscard]] std::map<FileId, Nameless> nameless_files(std::size_t most) const;
  [[nodiscard]] Shares segment_bytes() const;
  [[nodiscard]] Result<std::string> read(const ProcessInfo& process, const char* file) const;
  [[nodiscard]] std::string directory_of(const ProcessInfo& process) const;

  Fd proc_;
  Fd shm_;
  Fd segments_;
  ProcessTable table_;
  std::vector<std::pair<ProcessInfo, pid_t>> commands_;  // each with its keeper
};

}  // namespace sbx::limits
