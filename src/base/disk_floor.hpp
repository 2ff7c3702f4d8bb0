// Keeps what the host itself writes from taking the last of a disk.
//
//   DiskShare share(&floor, directory);
//   SBX_TRY(share.reserve(total));   // refuses before anything is written
//   SBX_TRY(share.take(size));       // before each write; refuses if others have filled the disk
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>

#include "base/result.hpp"

namespace sbx {

// One for a runtime. For any thread; its calls block.
class DiskFloor {
 public:
  // `bytes` are to stay free. `drop_caches` frees what nothing is using, before it returns.
  DiskFloor(std::uint64_t bytes, std::function<void()> drop_caches)
      : bytes_(bytes), drop_caches_(std::move(drop_caches)) {}

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  // Returns once the caches are gone, even if another thread is the one that drops them.
  void drop_caches();

 private:
  friend class DiskShare;

  const std::uint64_t bytes_;
  const std::function<void()> drop_caches_;
  std::mutex dropping_;
  std::mutex mutex_;
  std::map<dev_t, std::uint64_t> promised_;  // to shares, and not yet written
};

// The space that one piece of work is promised, which no other share of that floor can have. Its
// threads may share it. A refusal is ENOSPC, and comes only after the caches have been dropped.
class DiskShare {
 public:
  // On the file system of `fd`, which it borrows. With no floor, it allows everything.
  DiskShare(DiskFloor* floor, int fd);
  DiskShare(const DiskShare&) = delete;
  DiskShare& operator=(const DiskShare&) = delete;
  ~DiskShare();

  // The work will write `bytes` and make `entries`. It will also free `freed` bytes, so that much
  // is allowed even on a disk that is below its floor.
  Status reserve(std::uint64_t bytes, std::uint64_t entries = 0, std::uint64_t freed = 0);
  // Reserves more if it has to.
  Status take(std::uint64_t bytes);

 private:
  Status promise(std::uint64_t bytes, std::uint64_t entries);
  bool try_to_promise(std::uint64_t bytes, std::uint64_t entries);

  DiskFloor* const floor_;
  const int fd_;
  dev_t device_ = 0;
  std::mutex mutex_;
  std::uint64_t credit_ = 0;
  // A new file is written beside the one that it replaces, so this much may not have come back yet.
  std::uint64_t credit_spent_ = 0;
  std::uint64_t promised_ = 0;
  std::uint64_t unchecked_ = 0;  // taken since the disk was last looked at
};

}  // namespace sbx
