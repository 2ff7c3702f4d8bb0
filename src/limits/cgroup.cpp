#include "limits/cgroup.hpp"

#include <algorithm>
#include <cmath>

#include "base/clock.hpp"
#include "base/fd.hpp"
#include "base/text.hpp"

namespace sbx::limits {

bool Cgroup::controls(std::string_view controller) const {
  return !path_.empty() && std::ranges::find(controllers_, controller) != controllers_.end();
}

Status Cgroup::write(const char* file, const std::string& value) const {
  const Fd control = SBX_TRY(open_at(AT_FDCWD, path_ + "/" + file, O_WRONLY));
  const Status written = write_all(control.get(), value);
  return written ? written : system_error("set", file, written.error().number);
}

std::uint64_t Cgroup::counter(const char* file, std::string_view key) const {
  const auto text = read_file(AT_FDCWD, path_ + "/" + file);
  return text ? number_after(*text, key) : 0;
}

Status Cgroup::apply(const Limits& limits) const {
  const auto text = [](std::optional<std::uint64_t> value) {
    return value ? std::to_string(*value) : "max";
  };
  if (controls("memory")) {
    SBX_TRY(write("memory.max", text(limits.memory)));
    // Swap would stretch the limit. The file is absent where the kernel has none to account.
    const Status swap = write("memory.swap.max", limits.memory ? "0" : "max");
    if (!swap && swap.error().number != ENOENT) return swap;
  }
  if (controls("pids")) {
    // RLIMIT_NPROC stops commands first. The margin lets the caller still start one, to clean up.
    constexpr std::uint64_t kMargin = 64;
    const bool bounded = limits.processes && *limits.processes < 1'000'000;
    SBX_TRY(write("pids.max", bounded ? text(*limits.processes + kMargin) : "max"));
  }
  if (!controls("cpu")) return {};
  const bool bounded = limits.cpus && *limits.cpus < 10'000;
  return write("cpu.max",
               (bounded ? std::to_string(std::lround(*limits.cpus * 100'000)) : "max") + " 100000");
}

std::uint32_t Cgroup::memory_kills() const {
  return controls("memory") ? static_cast<std::uint32_t>(counter("memory.events", "oom_kill ")) : 0;
}

std::uint64_t Cgroup::memory_in_use() const {
  return counter("memory.stat", "anon ") + counter("memory.stat", "shmem ") +
         counter("memory.stat", "pagetables ");
}

Result<std::uint64_t> Cgroup::cpu_micros() const {
  const std::string report = SBX_TRY(read_file(AT_FDCWD, path_ + "/cpu.stat"));
  return number_after(report, "usage_usec ");
}

Status Cgroup::set_frozen(bool frozen) const {
  SBX_TRY(write("cgroup.freeze", frozen ? "1" : "0"));
  // Read, not polled: the kernel holds back notifications for some milliseconds.
  for (const double deadline = monotonic_now() + 30;
       frozen && counter("cgroup.events", "frozen ") == 0;) {
    if (monotonic_now() > deadline) {
      SBX_TRY(write("cgroup.freeze", "0"));
      return Error{Code::Busy, "the sandbox's processes did not freeze in time"};
    }
    ::usleep(100);
  }
  return {};
}

void Cgroup::remove() const {
  if (!path_.empty()) ::rmdir(path_.c_str());
}

}  // namespace sbx::limits
