// limits owns what a sandbox may use, and holds it to that: with cgroup controllers where they are
// delegated, and with a watcher elsewhere. It also freezes sandboxes. It may include link, wire,
// isolation and base.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sbx {
class Fields;
}

namespace sbx::limits {

struct Limits {
  std::optional<std::uint64_t> memory = std::uint64_t{2} << 30;
  std::optional<double> cpus;
  std::optional<std::uint64_t> processes = 512;
  std::optional<std::uint64_t> disk = std::uint64_t{10} << 30;

  void read(Fields& fields);
  bool operator==(const Limits&) const = default;

  // Half the memory, so that a full /dev/shm leaves room to run the command that empties it.
  [[nodiscard]] std::uint64_t shm_size() const;
  // The variables by which runtimes size their thread pools and heaps.
  [[nodiscard]] std::map<std::string, std::string> environment() const;
};

// Processors for a sandbox with this limit; empty for all. Successive calls spread over the host's.
std::vector<std::uint16_t> choose_processors(std::optional<double> cpus);

}  // namespace sbx::limits
