// The processor clocks of a sandbox's processes, by which the host can tell that none has run. They
// count nanoseconds, take no descriptor, and are far cheaper to read than /proc.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <ctime>
#include <optional>
#include <vector>

#include "base/result.hpp"

namespace sbx::limits {

// The process's number in the host's pid namespace. Fails if /proc is of another.
Result<pid_t> pid_of(int pidfd);

class CpuClocks {
 public:
  // Of the descendants of `top`, and not of itself. While processes come and go it may miss some,
  // so compare `size` with a count that is made afterwards.
  static Result<CpuClocks> beneath(pid_t top);

  [[nodiscard]] std::size_t size() const { return clocks_.size(); }
  // Whether any has run, or ended, since they were found. It never blocks.
  [[nodiscard]] bool moved() const { return total() != start_; }

 private:
  [[nodiscard]] std::optional<std::uint64_t> total() const;

  std::vector<clockid_t> clocks_;
  std::uint64_t start_ = 0;
};

}  // namespace sbx::limits
