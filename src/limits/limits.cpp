#include "limits/limits.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cmath>

#include "base/fields.hpp"
#include "base/forks.hpp"

namespace sbx::limits {
namespace {

const std::vector<std::uint16_t>& host_processors() {
  static const auto processors = [] {
    cpu_set_t allowed{};
    ::sched_getaffinity(::getpid(), sizeof allowed, &allowed);
    std::vector<std::uint16_t> found;
    for (std::uint16_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) found.push_back(cpu);
    }
    return found;
  }();
  return processors;
}

std::uint64_t machine_memory() {
  static const auto bytes =
      static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  return bytes;
}

std::size_t whole_processors(std::optional<double> cpus) {
  const auto all = static_cast<double>(host_processors().size());
  return static_cast<std::size_t>(std::min(all, std::ceil(cpus.value_or(all))));
}

}  // namespace

void Limits::read(Fields& fields) {
  if (fields.size("memory", memory) && memory && *memory < (8 << 20))
    fields.fail("memory", "is below the least, 8M");
  if (fields.amount("cpus", cpus) && cpus && *cpus < 0.01)
    fields.fail("cpus", "is below the least, 0.01");
  fields.count("processes", processes);
  if (fields.size("disk", disk) && disk && *disk < (64 << 10))
    fields.fail("disk", "is below the least, 64K");
}

std::uint64_t Limits::shm_size() const {
  return std::min(memory.value_or(UINT64_MAX), machine_memory()) / 2;
}

std::map<std::string, std::string> Limits::environment() const {
  std::map<std::string, std::string> env;
  // On a large machine, one thread for each core in a few libraries would use up `processes`.
  const std::uint64_t threads = std::min<std::uint64_t>(
      whole_processors(cpus), std::max<std::uint64_t>(1, processes.value_or(UINT64_MAX) / 8));
  if (cpus || threads < host_processors().size()) {
    for (const char* name : {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
                             "NUMEXPR_NUM_THREADS", "RAYON_NUM_THREADS", "GOMAXPROCS"}) {
      env[name] = std::to_string(threads);
    }
  }
  if (memory) {
    const std::string heap = std::to_string(std::max<std::uint64_t>((*memory >> 20) / 4 * 3, 16));
    env["NODE_OPTIONS"] = "--max-old-space-size=" + heap;
    env["GOMEMLIMIT"] = heap + "MiB";
    // Java's own shares of a machine, 25% and a 64th, become 60% and a 64th of the limit.
    const double share = static_cast<double>(std::min(*memory, machine_memory())) /
                         static_cast<double>(machine_memory());
    const auto percent = [&](double of_limit) {
      std::array<char, 32> text{};
      return std::string(text.data(), std::to_chars(text.data(), text.data() + text.size(),
                                                    share * of_limit, std::chars_format::fixed, 6)
                                          .ptr);
    };
    env["STATESANDBOX_JAVA_OPTIONS"] = "-XX:MaxRAMPercentage=" + percent(60) +
                                       " -XX:MinRAMPercentage=" + percent(60) +
                                       " -XX:InitialRAMPercentage=" + percent(100.0 / 64);
  }
  return env;
}

std::vector<std::uint16_t> choose_processors(std::optional<double> cpus) {
  const DelayForks delay;  // sysconf reads /sys
  const auto& all = host_processors();
  const std::size_t count = whole_processors(cpus);
  // All of the host process's may be fewer than the machine's, which a command could take.
  static const auto machine = static_cast<double>(::sysconf(_SC_NPROCESSORS_CONF));
  if (std::ceil(cpus.value_or(machine)) >= machine) return {};
  static std::atomic<std::size_t> next = static_cast<std::size_t>(::getpid());
  const std::size_t first = next.fetch_add(count);
  std::vector<std::uint16_t> chosen(count);
  for (std::size_t i = 0; i < count; ++i) chosen[i] = all[(first + i) % all.size()];
  return chosen;
}

}  // namespace sbx::limits
