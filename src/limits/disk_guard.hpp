// Keeps account of one sandbox's disk. For any thread; only `survey` blocks.
#pragma once

#include <atomic>
#include <mutex>

#include "limits/disk.hpp"
#include "limits/process_sampler.hpp"

namespace sbx::limits {

// A directory that the sandbox can fill.
struct WatchedDirectory {
  std::string path;
  // For one of the host's: when the claim began. Only files changed since then count.
  double since = 0;
};

// A quota that one of the sandbox's directories shares with others. Neither function may block.
struct SharedQuota {
  std::string path;
  std::uint64_t used = 0;                     // by that directory, at the claim
  std::function<std::uint64_t()> room;        // that the others leave now
  std::function<void(std::uint64_t)> record;  // is told what the directory takes, by each survey
};

// A process that may not write can still make empty files, as `>file` does before it fails. A full
// disk may grow by this much in all before anybody is ended for it.
inline constexpr std::uint64_t kCrumbs = 256 << 10;

class DiskGuard {
 public:
  // `floor` is the free bytes to keep for the host.
  DiskGuard(std::uint64_t floor, LockedOpener open_locked)
      : floor_(floor), open_locked_(std::move(open_locked)) {}
  // Before `start`. The limit is then never above the quota's room.
  void share(SharedQuota quota) { quota_ = std::move(quota); }
  // Before any other call. The first directory is the scratch directory.
  void start(std::optional<std::uint64_t> limit, const std::vector<WatchedDirectory>& directories);

  // Files that it shares with other sandboxes, and that no survey sees, count as this much.
  void set_shared(std::uint64_t bytes) { used_ = shared_ = bytes; }
  // Cuts short a survey that is under way.
  void stop() { stopped_ = true; }
  void note_change() { changed_ = true; }
  [[nodiscard]] bool full() const { return full_; }
  // Cheap: it blames the sandbox for all that its file systems have lost. A neighbour that frees
  // space at the same time can hide a loss, so a no is not proof.
  [[nodiscard]] bool may_be_full() const;
  // Whether the scratch directory's disk is beneath the floor, divided by `divisor`, just now.
  [[nodiscard]] bool scratch_is_short(unsigned divisor = 1) const;
  // Whether work that took so long had the time to fill it, and a survey would add little to that.
  [[nodiscard]] bool worth_a_survey_after(double seconds) const;
  // Whether a survey could find more room. Where the library has seen no change, it says so only
  // now and then, so that refusals stay cheap.
  [[nodiscard]] bool may_be_stale() const;
  // What it admits counts as used until the first survey that begins after `end_write`. Without
  // `on_scratch` it is for another disk, whose free space is the caller's concern.
  [[nodiscard]] Status admit_write(std::uint64_t bytes, bool on_scratch);
  void end_write(std::uint64_t bytes);
  [[nodiscard]] std::uint64_t used() const { return used_; }
  // Under the limit and above the floor, as of the last survey.
  [[nodiscard]] std::uint64_t room() const;
  // How soon a fast writer could reach the limit, from the last survey on.
  [[nodiscard]] double seconds_to_fill() const;
  // Seconds until a survey is due; nothing if none is needed.
  [[nodiscard]] std::optional<double> due_in() const;

  // Measures. If the disk is full and has grown by more than crumbs, `punish`, if any, gets the
  // suspects, and says whether it ended one. Fails if it cannot see the sandbox's processes.
  Status survey(link::Daemon& daemon, const std::function<bool(const Shares&)>& punish);
  // Times that it was full and had grown, and nobody was ended for it.
  [[nodiscard]] std::uint32_t overflows() const { return overflows_; }

 private:
  struct Measurement {
    WatchedDirectory directory;
    FreeSpace free;  // when it was last measured
  };
  [[nodiscard]] bool is_short(const FreeSpace& free, unsigned divisor = 1) const;
  [[nodiscard]] std::uint64_t limit() const;  // UINT64_MAX for none

  const std::uint64_t floor_;
  const LockedOpener open_locked_;
  std::optional<std::uint64_t> limit_;
  std::optional<SharedQuota> quota_;
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> changed_ = false;
  std::atomic<bool> full_ = false;
  std::atomic<std::uint64_t> used_ = 0;
  std::atomic<std::uint64_t> shared_ = 0;
  std::atomic<std::uint32_t> overflows_ = 0;
  std::atomic<double> measured_at_ = 0;
  std::atomic<double> cost_ = 0;
  mutable std::mutex measured_mutex_;
  std::vector<Measurement> measured_;
  std::uint64_t writing_ = 0;
  std::uint64_t admitted_ = 0;  // and written, but not surveyed

  std::mutex survey_mutex_;
  std::uint64_t crumbs_ = 0;  // since it became full
  Shares ticks_;
  Shares written_;
};

}  // namespace sbx::limits
