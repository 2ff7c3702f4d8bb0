#include "store/witness.hpp"

#include <sys/file.h>
#include <xxhash.h>

#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "store/bytes.hpp"
#include "store/record.hpp"

namespace sbx::store {
namespace {

constexpr const char* kWitnessName = "witness";
constexpr std::size_t kWitnessSize = 24;

// Held for one read, or a read and a write. Closing would not end it if the host forked meanwhile.
class WitnessLock {
 public:
  WitnessLock(int fd, int how) : fd_(fd) { TEMP_FAILURE_RETRY(::flock(fd, how)); }
  WitnessLock(const WitnessLock&) = delete;
  WitnessLock& operator=(const WitnessLock&) = delete;
  ~WitnessLock() { ::flock(fd_, LOCK_UN); }

 private:
  int fd_;
};

std::string encode_progress(const Progress& progress) {
  std::string bytes;
  put_fixed(bytes, static_cast<std::uint64_t>(progress.store), 8);
  put_fixed(bytes, static_cast<std::uint64_t>(progress.changes), 8);
  put_fixed(bytes, XXH3_64bits(bytes.data(), bytes.size()), 8);
  return bytes;
}

Result<std::optional<Progress>> read_progress(int fd) {
  std::string bytes;
  SBX_TRY(read_range(fd, 0, kWitnessSize, bytes));
  Decoder in(bytes);
  const Progress progress{static_cast<std::int64_t>(in.fixed(8)),
                          static_cast<std::int64_t>(in.fixed(8))};
  return bytes == encode_progress(progress) ? std::optional(progress) : std::nullopt;
}

}  // namespace

Result<std::optional<Progress>> read_witness(int directory) {
  const auto file = open_at(directory, kWitnessName, O_RDONLY);
  if (!file && file.error().number == ENOENT) return std::optional<Progress>();
  if (!file) return file.error();
  const WitnessLock lock(file->get(), LOCK_SH);
  return read_progress(file->get());
}

Status advance_witness(int directory, const Progress& progress) {
  const Fd file = SBX_TRY(open_at(directory, kWitnessName, O_RDWR | O_CREAT, 0600));
  const WitnessLock lock(file.get(), LOCK_EX);
  const auto known = SBX_TRY(read_progress(file.get()));
  if (known && (known->store != progress.store || known->changes >= progress.changes)) return {};
  // In place, which needs no free space.
  return write_all(file.get(), encode_progress(progress));
}

}  // namespace sbx::store
