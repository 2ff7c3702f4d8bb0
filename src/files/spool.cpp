#include "files/spool.hpp"

#include <algorithm>

#include "base/fd.hpp"

namespace sbx::files {
namespace {

constexpr std::uint64_t kSpoolStep = 1 << 20;

bool free_step(int spool, std::uint64_t offset) {
  return ::fallocate(spool, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
                     kSpoolStep) == 0;
}

// Its errors do not name it, since a tenant has no business with the host's paths.
Result<Fd> open_spool(const std::string& path, int flags) {
  auto spool = open_at(AT_FDCWD, path, flags | O_NOFOLLOW, 0600);
  if (!spool) return system_error("write", {}, spool.error().number);
  return spool;
}

}  // namespace

Status Spool::create() const {
  SBX_TRY(open_spool(path_, O_WRONLY | O_CREAT | O_EXCL));
  return {};
}

Status Spool::append(std::string_view data) {
  const Fd spool = SBX_TRY(open_spool(path_, O_WRONLY | O_APPEND));
  SBX_TRY(write_all(spool.get(), data));
  size_ += data.size();
  return {};
}

Result<std::uint64_t> Spool::room_to_move() const {
  const Fd spool = SBX_TRY(open_spool(path_, O_WRONLY));
  // Past the end there is nothing to lose.
  return free_step(spool.get(), size_) ? std::min(size_, kSpoolStep) : size_;
}

Status Spool::move_to(int file) const {
  const Fd spool = SBX_TRY(open_spool(path_, O_RDWR));
  std::string part(std::min(size_, kSpoolStep), '\0');
  for (std::uint64_t moved = 0; moved < size_;) {
    const ssize_t got = TEMP_FAILURE_RETRY(::read(spool.get(), part.data(), part.size()));
    if (got <= 0) return system_error("read", {}, got < 0 ? errno : EIO);
    const auto size = static_cast<std::size_t>(got);
    if (size == kSpoolStep) free_step(spool.get(), moved);
    SBX_TRY(write_all(file, std::string_view(part).substr(0, size)));
    moved += size;
  }
  return {};
}

void Spool::remove() const { ::unlink(path_.c_str()); }

}  // namespace sbx::files
