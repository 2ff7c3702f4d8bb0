#include "image/host.hpp"

#include <sys/statvfs.h>

#include <algorithm>

#include "base/clock.hpp"
#include "base/text.hpp"

namespace sbx::image {
namespace {

Status check_disk(const std::string& scratch, std::uint64_t disk_floor, std::uint64_t bytes) {
  constexpr std::uint64_t kSpareInodes = 4096;
  struct statvfs disk{};
  SBX_TRY(check(::statvfs(scratch.c_str(), &disk), "statvfs", scratch));
  if (disk.f_files != 0 && disk.f_favail < kSpareInodes) {
    return Error{Code::System, "the state directory's disk is almost out of inodes", ENOSPC};
  }
  const std::uint64_t free = std::uint64_t{disk.f_bavail} * disk.f_frsize;
  if (free >= bytes && free - bytes >= disk_floor) return {};
  return Error{Code::System,
               "it would leave the host less than " + format_size(disk_floor) +
                   " of disk (`disk_floor`): free some space, or run the images' gc",
               ENOSPC};
}

}  // namespace

Status Host::check_space(std::uint64_t bytes) const {
  if (drop_caches && !check_disk(scratch, disk_floor, bytes)) drop_caches();
  return check_disk(scratch, disk_floor, bytes);
}

Status SpaceGuard::take(std::uint64_t bytes) {
  constexpr std::uint64_t kStep = 4 << 20;
  if (bytes > granted_) {
    SBX_TRY(host_->check_space(std::max(bytes, kStep)));
    granted_ = std::max(bytes, kStep);
  }
  granted_ -= bytes;
  return {};
}

Status pause_for(double seconds, const Proceed& proceed) {
  for (const double end = monotonic_now() + seconds; monotonic_now() < end; ::usleep(10'000)) {
    SBX_TRY(proceed());
  }
  return {};
}

}  // namespace sbx::image
