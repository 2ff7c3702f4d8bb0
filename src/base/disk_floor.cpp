#include "base/disk_floor.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "base/text.hpp"

namespace sbx {
namespace {

constexpr std::uint64_t kBytesBetweenLooks = 1 << 20;
constexpr std::uint64_t kLeastPromise = 256 << 10;
constexpr std::uint64_t kSpareInodes = 4096;

}  // namespace

void DiskFloor::drop_caches() {
  const std::lock_guard lock(dropping_);
  drop_caches_();
}

DiskShare::DiskShare(DiskFloor* floor, int fd) : floor_(floor), fd_(fd) {
  if (struct stat status{}; floor_ != nullptr && ::fstat(fd, &status) == 0) device_ = status.st_dev;
}

DiskShare::~DiskShare() {
  if (promised_ == 0) return;
  const std::lock_guard lock(floor_->mutex_);
  floor_->promised_[device_] -= promised_;
}

bool DiskShare::try_to_promise(std::uint64_t bytes, std::uint64_t entries) {
  const std::lock_guard lock(floor_->mutex_);
  std::uint64_t& all = floor_->promised_[device_];
  // Some file systems state no size, or no number of inodes.
  if (struct statvfs disk{}; ::fstatvfs(fd_, &disk) == 0) {
    // What is promised already has the first right to the space.
    const std::uint64_t wanted = bytes > 0 ? all + bytes : 0;
    const std::uint64_t free = std::uint64_t{disk.f_bavail} * disk.f_frsize;
    if (disk.f_blocks != 0 && (free < wanted || free - wanted + credit_spent_ < floor_->bytes_))
      return false;
    const std::uint64_t spare = floor_->bytes_ > 0 ? kSpareInodes : 0;
    if (disk.f_files != 0 && entries > 0 && disk.f_favail < entries + spare) return false;
  }
  all += bytes;
  promised_ += bytes;
  unchecked_ = 0;
  return true;
}

Status DiskShare::promise(std::uint64_t bytes, std::uint64_t entries) {
  if (try_to_promise(bytes, entries)) return {};
  floor_->drop_caches();
  if (try_to_promise(bytes, entries)) return {};
  if (floor_->bytes_ == 0) return system_error("write", {}, ENOSPC);
  return Error{Code::System,
               "it would leave the host less than " + format_size(floor_->bytes_) +
                   " of disk (`disk_floor`), or too few inodes: close sandboxes, or delete "
                   "checkpoints or images and run their gc",
               ENOSPC, "write"};
}

Status DiskShare::reserve(std::uint64_t bytes, std::uint64_t entries, std::uint64_t freed) {
  if (floor_ == nullptr) return {};
  const std::lock_guard lock(mutex_);
  credit_ += freed;
  const bool grows = bytes > freed || (entries > 0 && freed == 0);
  return grows ? promise(bytes - freed, entries) : Status();
}

Status DiskShare::take(std::uint64_t bytes) {
  if (floor_ == nullptr) return {};
  const std::lock_guard lock(mutex_);
  const std::uint64_t credited = std::min(credit_, bytes);
  credit_ -= credited;
  credit_spent_ += credited;
  bytes -= credited;
  if (bytes == 0) return {};
  if (bytes > promised_) SBX_TRY(promise(std::max(bytes - promised_, kLeastPromise), 0));
  if (unchecked_ >= kBytesBetweenLooks) SBX_TRY(promise(0, 0));
  unchecked_ += bytes;
  promised_ -= bytes;
  const std::lock_guard shared(floor_->mutex_);
  floor_->promised_[device_] -= bytes;
  return {};
}

}  // namespace sbx
