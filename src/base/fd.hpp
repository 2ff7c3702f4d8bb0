// The owner of a descriptor, and the plain I/O done on one.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

#include "base/forks.hpp"
#include "base/result.hpp"

namespace sbx {

// A child that the host forks does not keep it: see base/forks.hpp.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) { mark_descriptor(fd); }
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    const int taken = std::exchange(other.fd_, -1);
    reset();
    fd_ = taken;
    return *this;
  }
  ~Fd() { reset(); }

  explicit operator bool() const { return fd_ >= 0; }
  [[nodiscard]] int get() const { return fd_; }
  int release() {
    unmark_descriptor(fd_);
    return std::exchange(fd_, -1);
  }
  // Keeps errno, so that clean-up cannot hide the failure that caused it.
  void reset() {
    if (fd_ < 0) return;
    const int saved = errno;
    const DelayForks delay;
    ::close(release());
    errno = saved;
  }

 private:
  int fd_ = -1;
};

struct FdPair {
  Fd first;   // a pipe's reading end
  Fd second;  // a pipe's writing end
};

// Takes what a system call has returned. In the host, make that call under a DelayForks.
Result<Fd> own(long fd, std::string_view step, std::string_view subject = {});
// The same, for the call that `make` is to do.
template <std::invocable Make>
Result<Fd> own(Make make, std::string_view step, std::string_view subject = {}) {
  const DelayForks delay;
  return own(make(), step, subject);
}

// Every descriptor made here is close-on-exec.
Result<Fd> open_at(int dir, const std::string& path, int flags, mode_t mode = 0);
// openat2, with RESOLVE_* flags.
Result<Fd> open_resolving(int dir, const std::string& path, int flags, std::uint64_t resolve);
Result<Fd> duplicate(int fd);
Result<FdPair> make_pipe();
Result<FdPair> make_socket_pair(int type);
// A sealed file in memory that holds `data`, positioned at its start.
Result<Fd> make_memory_file(const char* name, std::string_view data);
// The same, for a program.
Result<Fd> make_memory_program(const char* name, std::string_view data);
Status set_nonblocking(int fd);
Result<struct stat> stat_of(int fd);
// Whether it is readable, or has ended, within the time. Signals do not cut the wait short.
bool wait_readable(int fd, double seconds);
// A path that names the descriptor itself, for calls that take no descriptor.
inline std::string path_of_fd(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

Status write_all(int fd, std::string_view data);
// Reads to the end, or to `limit` bytes.
Result<std::string> read_all(int fd, std::size_t limit = SIZE_MAX);
Result<std::string> read_file(int dir, const std::string& path, std::size_t limit = SIZE_MAX);
// Creates or truncates.
Status write_file(int dir, const std::string& path, std::string_view data, mode_t mode = 0644);
Result<std::string> read_link(int dir, const std::string& path);
// Like mkdir -p.
Status make_directories(int dir, const std::string& path, mode_t mode = 0755);

struct DirectoryEntry {
  std::string name;
  unsigned char type;  // DT_*
};
// Lists from the start, without "." and "..". Moves the descriptor's position. More than `most`
// entries are the error EOVERFLOW.
Result<std::vector<DirectoryEntry>> list_directory(int dir, std::size_t most = SIZE_MAX);

}  // namespace sbx
