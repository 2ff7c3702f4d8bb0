#include "limits/odometer.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.hpp"
#include "limits/disk.hpp"

namespace sbx::limits {

namespace {

// 0 if the kernel does not say.
std::uint64_t pages_allocated(int counters) {
  // The lines come early, and the kernel prints only as far as it is asked to.
  std::array<char, 4096> buffer;  // NOLINT(*-member-init)
  const auto size = std::max<ssize_t>(::pread(counters, buffer.data(), buffer.size(), 0), 0);
  std::uint64_t pages = 0;
  for (const std::string_view line : split({buffer.data(), static_cast<std::size_t>(size)}, '\n')) {
    if (line.starts_with("pgfree ")) return pages;
    if (line.starts_with("pgalloc_"))
      pages += parse_integer<std::uint64_t>(line.substr(line.find(' ') + 1)).value_or(0);
  }
  return 0;
}

}  // namespace

Odometer::Odometer(std::string disk) : disk_(std::move(disk)) {
  auto counters = open_at(AT_FDCWD, "/proc/vmstat", O_RDONLY);
  if (counters && pages_allocated(counters->get()) != 0) counters_ = counters.take();
}

// With no count to go by, the worst is assumed.
std::uint64_t Odometer::memory_taken() const {
  if (!counters_) return static_cast<std::uint64_t>((monotonic_now() - started_) * kFastestGrowth);
  return pages_allocated(counters_.get()) * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
}

std::uint64_t Odometer::read() {
  const std::uint64_t free = free_space(disk_).bytes;
  if (free != FreeSpace().bytes)
    disk_taken_ += std::max(std::exchange(disk_free_, free), free) - free;
  return memory_taken() + disk_taken_;
}

}  // namespace sbx::limits
