// Holds one sandbox to its limits.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "limits/census.hpp"
#include "limits/cgroup.hpp"
#include "limits/disk.hpp"
#include "limits/watcher.hpp"
#include "link/operation.hpp"

namespace sbx::limits {

// A directory that the sandbox can fill.
struct Territory {
  std::string path;
  // For one of the host's: when the claim began. Only files changed since then count.
  double since = 0;
};

class Limiter : public std::enable_shared_from_this<Limiter> {
 public:
  struct Parts {
    link::Loop& loop;
    Watcher& watcher;
    std::shared_ptr<link::Daemon> daemon;
    Cgroup cgroup;
    LockedOpener open_locked;
    std::uint64_t disk_floor;  // free bytes to keep for the host
    // On the loop: ends the command of this keeper, and says whether there was one.
    std::function<bool(pid_t keeper, const char* reason)> kill;
  };
  explicit Limiter(Parts parts) : parts_(std::move(parts)) {}

  // Before the claim completes. With a cgroup it blocks briefly.
  Status apply(const Limits& limits);
  // On the loop, as the claim completes.
  void watch(const std::vector<Territory>& territories);
  // On the loop. No more samples are taken.
  void stop();

  // On the loop; these four serve exec::Overseer.
  [[nodiscard]] wire::ProcessLimits process_limits(bool long_lived) const;
  std::uint64_t begin();
  void judge(std::uint64_t begun, link::Ending ending, std::function<void(link::Ending)> done);
  void set_busy(bool busy) { busy_ = busy; }

  // From any thread: files have changed, though no command ran.
  void notice_change();
  // From any thread: whether the host may write this much more on the sandbox's behalf.
  [[nodiscard]] Status admit_write(std::uint64_t bytes) const;

  // These block, so not on the loop.
  Status set_frozen(bool frozen);
  Result<std::set<FileId>> shared_mappings();
  [[nodiscard]] const Cgroup& cgroup() const { return parts_.cgroup; }

 private:
  struct Ground {
    Territory territory;
    FreeSpace free;  // when it was last measured
  };

  [[nodiscard]] bool disk_may_be_full() const;
  // On the watcher's thread.
  double sample();
  Status take_census();
  void check_memory();
  void check_processors(std::uint64_t ticks, double elapsed);
  void check_disk(bool blame);
  bool kill_largest(const Shares& shares, const char* reason);

  Parts parts_;
  Limits limits_;
  std::vector<std::uint16_t> processors_;
  std::atomic<bool> watching_ = false;
  std::atomic<bool> sampled_ = false;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> changed_ = false;  // since the disk was measured
  std::atomic<bool> begun_ = false;    // since the last sample
  std::atomic<bool> full_ = false;
  std::atomic<std::uint64_t> used_ = 0;
  std::atomic<std::uint32_t> overflows_ = 0;  // times that the disk filled, and nobody was killed
  mutable std::mutex grounds_mutex_;
  std::vector<Ground> grounds_;

  // The watcher's own.
  std::optional<Census> census_;
  Shares ticks_;
  Shares ticks_at_measure_;
  Shares written_;
  double sampled_at_ = 0;
  bool dropped_segments_ = false;
  double blind_since_ = 0;
  double interval_ = 0;
  double measured_at_ = 0;
  double measure_cost_ = 0;
};

}  // namespace sbx::limits
