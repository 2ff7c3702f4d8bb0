// The cgroup that holds one sandbox's commands. The daemon is outside it.
#pragma once

#include <string>
#include <vector>

#include "base/result.hpp"
#include "limits/limits.hpp"

namespace sbx::limits {

class Cgroup {
 public:
  // An empty path stands for a host without cgroups.
  Cgroup(std::string path, std::vector<std::string> controllers)
      : path_(std::move(path)), controllers_(std::move(controllers)) {}

  explicit operator bool() const { return !path_.empty(); }
  [[nodiscard]] bool controls(std::string_view controller) const;
  [[nodiscard]] Status apply(const Limits& limits) const;
  // How many of its processes the kernel has killed for memory.
  [[nodiscard]] std::uint32_t memory_kills() const;
  // Less the caches, which the kernel can take back.
  [[nodiscard]] std::uint64_t memory_in_use() const;
  // The processor time that its processes have ever used.
  [[nodiscard]] Result<std::uint64_t> cpu_micros() const;
  // Freezing waits until it has taken effect.
  [[nodiscard]] Status set_frozen(bool frozen) const;
  void remove() const;

 private:
  [[nodiscard]] Status write(const char* file, const std::string& value) const;
  [[nodiscard]] std::uint64_t counter(const char* file, std::string_view key) const;

  std::string path_;
  std::vector<std::string> controllers_;
};

}  // namespace sbx::limits
