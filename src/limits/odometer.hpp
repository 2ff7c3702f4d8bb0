// Counts the bytes of memory and disk that the whole machine takes, and never counts down. No
// sandbox can grow by more than this advances, so one reading vouches for all of them.
#pragma once

#include <cstdint>
#include <string>

#include "base/clock.hpp"
#include "base/fd.hpp"

namespace sbx::limits {

// Bytes a second: the most that a program is expected to allocate, or to write to the page cache.
inline constexpr double kFastestGrowth = 8e9;

class Odometer {
 public:
  // Of disks it sees only the one that has this path. Ordinary writes to any other take memory.
  explicit Odometer(std::string disk);
  // For one thread.
  std::uint64_t read();

 private:
  [[nodiscard]] std::uint64_t memory_taken() const;

  std::string disk_;
  Fd counters_;
  double started_ = monotonic_now();
  std::uint64_t disk_free_ = 0;
  std::uint64_t disk_taken_ = 0;
};

}  // namespace sbx::limits
