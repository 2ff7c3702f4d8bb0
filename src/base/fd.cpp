#include "base/fd.hpp"

#include <dirent.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>

#include "base/clock.hpp"

namespace sbx {

Result<Fd> own(long fd, std::string_view step, std::string_view subject) {
  if (fd < 0) return system_error(step, subject);
  return Fd(static_cast<int>(fd));
}

Result<Fd> open_at(int dir, const std::string& path, int flags, mode_t mode) {
  const DelayForks delay;
  return own(TEMP_FAILURE_RETRY(::openat(dir, path.c_str(), flags | O_CLOEXEC, mode)), "open",
             path);
}

Result<Fd> open_resolving(int dir, const std::string& path, int flags, std::uint64_t resolve) {
  open_how how{};
  how.flags = static_cast<unsigned>(flags | O_CLOEXEC);
  how.resolve = resolve;
  const DelayForks delay;
  return own(TEMP_FAILURE_RETRY(::syscall(SYS_openat2, dir, path.c_str(), &how, sizeof how)),
             "open", path);
}

Result<Fd> duplicate(int fd) {
  return own([&] { return ::fcntl(fd, F_DUPFD_CLOEXEC, 3); }, "dup");
}

Result<FdPair> make_pipe() {
  std::array<int, 2> ends{};
  const DelayForks delay;
  SBX_TRY(check(::pipe2(ends.data(), O_CLOEXEC), "pipe"));
  return FdPair{Fd(ends[0]), Fd(ends[1])};
}

Result<FdPair> make_socket_pair(int type) {
  std::array<int, 2> ends{};
  const DelayForks delay;
  SBX_TRY(check(::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()), "socketpair"));
  return FdPair{Fd(ends[0]), Fd(ends[1])};
}

namespace {

// Since Linux 6.3, `use` says whether it may be run. Earlier kernels refuse to be told.
Result<Fd> make_sealed_file(const char* name, std::string_view data, unsigned use,
                            const char* step) {
  const auto make = [&] {
    const int made = ::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING | use);
    return made < 0 && errno == EINVAL ? ::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING)
                                       : made;
  };
  Fd file = SBX_TRY(own(make, step, name));
  SBX_TRY(write_all(file.get(), data));
  const int seals = F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL;
  SBX_TRY(check(::fcntl(file.get(), F_ADD_SEALS, seals), "seal", name));
  SBX_TRY(check(::lseek(file.get(), 0, SEEK_SET), "seek", name));
  return file;
}

}  // namespace

Result<Fd> make_memory_file(const char* name, std::string_view data) {
  constexpr unsigned kNoExecSeal = 8;
  return make_sealed_file(name, data, kNoExecSeal, "memfd_create");
}

Result<Fd> make_memory_program(const char* name, std::string_view data) {
  constexpr unsigned kExec = 16;
  return make_sealed_file(name, data, kExec, "exec");
}

Status set_nonblocking(int fd) {
  return check(::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) | O_NONBLOCK), "fcntl");
}

Result<struct stat> stat_of(int fd) {
  struct stat status{};
  SBX_TRY(check(::fstat(fd, &status), "stat"));
  return status;
}

bool wait_readable(int fd, double seconds) {
  const double deadline = monotonic_now() + seconds;
  for (;;) {
    pollfd wanted{fd, POLLIN, 0};
    const double left = std::clamp(deadline - monotonic_now(), 0.0, 3600.0);
    if (::poll(&wanted, 1, static_cast<int>(std::ceil(left * 1000))) > 0) return true;
    if (monotonic_now() >= deadline) return false;
  }
}

Status write_all(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(fd, data.data(), data.size()));
    if (written < 0) return system_error("write");
    data.remove_prefix(static_cast<std::size_t>(written));
  }
  return {};
}

Result<std::string> read_all(int fd, std::size_t limit) {
  std::string data;
  std::size_t used = 0;
  while (used < limit) {
    if (used == data.size()) data.resize(std::min(limit, std::max<std::size_t>(2048, used * 2)));
    const ssize_t got = TEMP_FAILURE_RETRY(::read(fd, data.data() + used, data.size() - used));
    if (got < 0) return system_error("read");
    if (got == 0) break;
    used += static_cast<std::size_t>(got);
  }
  data.resize(used);
  return data;
}

Result<std::string> read_file(int dir, const std::string& path, std::size_t limit) {
  const Fd file = SBX_TRY(open_at(dir, path, O_RDONLY));
  auto data = read_all(file.get(), limit);
  if (!data) return system_error("read", path, data.error().number);
  return data;
}

Status write_file(int dir, const std::string& path, std::string_view data, mode_t mode) {
  const Fd file = SBX_TRY(open_at(dir, path, O_WRONLY | O_CREAT | O_TRUNC, mode));
  const Status written = write_all(file.get(), data);
  if (!written) return system_error("write", path, written.error().number);
  return {};
}

Result<std::string> read_link(int dir, const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = ::readlinkat(dir, path.c_str(), target.data(), target.size());
  if (size < 0) return system_error("readlink", path);
  return std::string(target.data(), static_cast<std::size_t>(size));
}

Status make_directories(int dir, const std::string& path, mode_t mode) {
  if (::mkdirat(dir, path.c_str(), mode) == 0) return {};
  const std::size_t slash = path.find_last_of('/', path.find_last_not_of('/'));
  if (errno == ENOENT && slash != std::string::npos && slash > 0) {
    SBX_TRY(make_directories(dir, path.substr(0, slash), mode));
    if (::mkdirat(dir, path.c_str(), mode) == 0) return {};
  }
  const int number = errno;
  struct stat status{};
  if (::fstatat(dir, path.c_str(), &status, 0) == 0 && S_ISDIR(status.st_mode)) return {};
  return system_error("mkdir", path, number);
}

Result<std::vector<DirectoryEntry>> list_directory(int dir, std::size_t most) {
  SBX_TRY(check(::lseek(dir, 0, SEEK_SET), "list"));
  std::vector<DirectoryEntry> entries;
  alignas(dirent64) std::array<char, 8192> buffer;
  for (;;) {
    const ssize_t size = ::syscall(SYS_getdents64, dir, buffer.data(), buffer.size());
    if (size < 0) return system_error("list");
    if (entries.size() > most) return system_error("list", {}, EOVERFLOW);
    if (size == 0) return entries;
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer.data() + at);
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") entries.push_back({std::string(name), entry->d_type});
      at += entry->d_reclen;
    }
  }
}

}  // namespace sbx
