#include "limits/process_sampler.hpp"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "base/text.hpp"

namespace sbx::limits {
namespace {

constexpr std::size_t kLongestReport = 16 << 20;
constexpr std::size_t kDescriptorsPerSample = 10'000;
constexpr std::size_t kDescriptorsPerSurvey = 200'000;

std::uint64_t page_bytes() { return static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE)); }

// Every memfd is on one internal file system.
dev_t memfd_device() {
  const DelayForks delay;
  const Fd sample(::memfd_create("sample", MFD_CLOEXEC));
  const auto status = stat_of(sample.get());
  return status ? status->st_dev : 0;
}

bool is_on(int fd, long type) {
  struct statfs system{};
  return ::fstatfs(fd, &system) == 0 && system.f_type == type;
}

}  // namespace

Shares gains(const Shares& now, const Shares& before) {
  Shares gained;
  for (const auto& [keeper, amount] : now) {
    const auto earlier = before.find(keeper);
    const std::uint64_t base = earlier == before.end() ? 0 : earlier->second;
    if (amount > base) gained[keeper] = amount - base;
  }
  return gained;
}

Result<ProcessSampler> ProcessSampler::open(link::Daemon& daemon) {
  std::vector<Fd> fds = SBX_TRY(daemon.call_blocking(wire::Inspect{})).fds;
  // Reading anything else could block for ever.
  if (!is_on(fds[0].get(), PROC_SUPER_MAGIC) || !is_on(fds[1].get(), TMPFS_MAGIC) ||
      !(is_on(fds[2].get(), PROC_SUPER_MAGIC) || is_on(fds[2].get(), TMPFS_MAGIC))) {
    return Error{Code::Corrupt, "its daemon sent the wrong kind of descriptor"};
  }
  ProcessSampler sampler;
  sampler.proc_ = std::move(fds[0]);
  sampler.shm_ = std::move(fds[1]);
  sampler.segments_ = std::move(fds[2]);
  return sampler;
}

Status ProcessSampler::refresh() {
  table_ = SBX_TRY(read_processes(proc_.get()));
  commands_.clear();
  for (const auto& [pid, process] : table_) {
    if (!process.is_ours() && !process.dead())
      commands_.emplace_back(process, keeper_of(table_, process));
  }
  return {};
}

// Once the first thread has ended, only another shows the process's memory and files.
std::string ProcessSampler::directory_of(const ProcessInfo& process) const {
  std::string directory = std::to_string(process.pid);
  if (process.state != 'Z') return directory;
  const auto tasks = open_at(proc_.get(), directory + "/task", O_RDONLY | O_DIRECTORY);
  const auto threads = tasks ? list_directory(tasks->get()) : tasks.error();
  return threads && !threads->empty() ? directory + "/task/" + threads->back().name : directory;
}

Result<std::string> ProcessSampler::read(const ProcessInfo& process, const char* file) const {
  return read_file(proc_.get(), directory_of(process) + "/" + file, kLongestReport);
}

// Looks at `most` descriptors in all, since a sandbox can hold millions.
std::map<FileId, ProcessSampler::Nameless> ProcessSampler::nameless_files(std::size_t most) const {
  std::map<FileId, Nameless> files;
  for (const auto& [process, keeper] : commands_) {
    const auto dir = open_at(proc_.get(), directory_of(process) + "/fd", O_RDONLY | O_DIRECTORY);
    const auto fds = dir ? list_directory(dir->get(), most) : dir.error();
    if (!fds && fds.error().number == EOVERFLOW) break;
    if (!fds) continue;
    most -= fds->size();
    for (const DirectoryEntry& fd : *fds) {
      struct stat status{};
      if (::fstatat(dir->get(), fd.name.c_str(), &status, 0) != 0) continue;
      if (!S_ISREG(status.st_mode) || status.st_nlink != 0) continue;
      files[{status.st_dev, status.st_ino}] = {static_cast<std::uint64_t>(status.st_blocks) * 512,
                                               keeper};
    }
  }
  return files;
}

Shares ProcessSampler::segment_bytes() const {
  ::lseek(segments_.get(), 0, SEEK_SET);
  const auto report = read_all(segments_.get(), kLongestReport);
  Shares bytes;
  if (!report) return bytes;
  for (const std::string_view line : split(*report, '\n')) {
    // The fifth column is the creator, and the last two are resident and swapped bytes.
    const auto columns = split(line, ' ');
    if (columns.size() < 16) continue;
    const auto number = [&](std::size_t n) {
      return parse_integer<std::uint64_t>(columns[n]).value_or(0);
    };
    const auto creator = table_.find(static_cast<pid_t>(number(4)));
    bytes[creator == table_.end() ? 0 : keeper_of(table_, creator->second)] +=
        number(14) + number(15);
  }
  return bytes;
}

ProcessSampler::Memory ProcessSampler::memory(bool exact) const {
  Memory memory;
  std::uint64_t mapped = 0;
  for (const auto& [process, keeper] : commands_) {
    const auto status = read(process, "status");
    if (!status) continue;
    std::uint64_t own = number_after(*status, "RssAnon:") + number_after(*status, "VmSwap:");
    std::uint64_t shared = number_after(*status, "RssShmem:");
    if (const auto shares = exact ? read(process, "smaps_rollup") : Result(std::string());
        shares && !shares->empty()) {
      own = number_after(*shares, "Pss_Anon:") + number_after(*shares, "SwapPss:");
      shared = number_after(*shares, "Pss_Shmem:");
    }
    own += number_after(*status, "VmPTE:");
    memory.total += own * 1024;
    mapped += shared * 1024;
    memory.shares[keeper] += (own + shared) * 1024;
    memory.parts[process.pid] = (own + shared) * 1024;
  }

  // Shared memory may be mapped, held as a file, or both, and must not count twice.
  for (const auto& [keeper, bytes] : segment_bytes()) {
    memory.segments += bytes;
    memory.shares[keeper] += bytes;
  }
  std::uint64_t held = memory.segments;
  if (struct statfs shm{}; ::fstatfs(shm_.get(), &shm) == 0)
    held += (shm.f_blocks - shm.f_bfree) * page_bytes();
  const dev_t memfds = memfd_device();
  for (const auto& [id, file] : nameless_files(kDescriptorsPerSample)) {
    if (id.first != memfds) continue;
    held += file.bytes;
    memory.shares[file.keeper] += file.bytes;
  }
  memory.parts[0] = held;
  memory.total += std::max(mapped, held);
  return memory;
}

double ProcessSampler::cpu_seconds() const {
  std::uint64_t ticks = 0;
  for (const auto& [pid, process] : table_) ticks += process.cpu_ticks;
  return static_cast<double>(ticks) / static_cast<double>(::sysconf(_SC_CLK_TCK));
}

Shares ProcessSampler::cpu_ticks() const {
  Shares ticks;
  for (const auto& [process, keeper] : commands_) ticks[keeper] += process.cpu_ticks;
  return ticks;
}

Shares ProcessSampler::bytes_faulted() const {
  Shares faulted;
  for (const auto& [process, keeper] : commands_)
    faulted[process.pid] = process.faults * page_bytes();
  return faulted;
}

Shares ProcessSampler::bytes_written() const {
  Shares written;
  for (const auto& [process, keeper] : commands_) {
    const auto report = read(process, "io");
    written[keeper] += report ? number_after(*report, "write_bytes:") : 0;
  }
  return written;
}

std::uint64_t ProcessSampler::nameless_bytes() const {
  const auto shm = stat_of(shm_.get());
  const dev_t memfds = memfd_device();
  std::uint64_t bytes = 0;
  for (const auto& [id, file] : nameless_files(kDescriptorsPerSurvey)) {
    if (id.first != memfds && shm && id.first != shm->st_dev) bytes += file.bytes;
  }
  return bytes;
}

Result<std::map<FileId, std::string>> ProcessSampler::shared_mappings() const {
  std::map<FileId, std::string> files;
  for (const auto& [process, keeper] : commands_) {
    const auto maps = read(process, "maps");
    if (!maps && (maps.error().number == ENOENT || maps.error().number == ESRCH)) continue;
    if (!maps) return maps.error();
    if (maps->size() >= kLongestReport) return system_error("read", "mappings", EOVERFLOW);
    for (const std::string_view line : split(*maps, '\n')) {
      // address permissions offset major:minor inode path. One that is read-only now can be made
      // writable again, so every shared one counts.
      const auto columns = split(line, ' ');
      if (columns.size() < 5 || !columns[1].ends_with('s')) continue;
      const auto device = split(columns[3], ':');
      const auto part = [&](std::size_t n) {
        return parse_integer<unsigned>(device.at(n), 16).value_or(0);
      };
      const FileId file{makedev(part(0), part(1)), parse_integer<ino_t>(columns[4]).value_or(0)};
      files[file] = line.substr(std::min(line.find('/'), line.size()));
    }
  }
  return files;
}

}  // namespace sbx::limits
