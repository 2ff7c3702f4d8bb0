// Holds one sandbox to its limits.
#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <mutex>

#include "limits/cgroup.hpp"
#include "limits/cpu_clocks.hpp"
#include "limits/disk_guard.hpp"
#include "limits/memory_meter.hpp"
#include "limits/watcher.hpp"
#include "loop/operation.hpp"

namespace sbx::limits {

// To be kept until the write that it admits has ended.
using Admission = std::shared_ptr<void>;

struct Usage {
  std::uint64_t memory = 0;
  double cpu_time = 0;  // of all the processes that it has ever had
  std::uint64_t disk = 0;
  std::size_t processes = 0;
};

class Limiter : public std::enable_shared_from_this<Limiter> {
 public:
  struct Parts {
    loop::Loop& loop;
    Watcher& watcher;
    std::shared_ptr<link::Daemon> daemon;
    Cgroup cgroup;
    LockedOpener open_locked;
    std::uint64_t disk_floor;  // free bytes to keep for the host
    // Starts to free the disk that the runtime holds only to save time.
    std::function<std::future<void>()> drop_caches;
    // On the loop: ends the command of this keeper, and says whether there was one.
    std::function<bool(pid_t keeper, const char* reason)> kill;
    // Runs work that reads the files and processes of all the sandbox's users.
    std::function<Status(const std::function<Status()>&)> as_owner;
  };
  explicit Limiter(Parts parts)
      : parts_(std::move(parts)), disk_(parts_.disk_floor, parts_.open_locked) {}

  // Before the claim completes. With a cgroup it blocks briefly.
  Status apply(const Limits& limits);
  void share_disk(SharedQuota quota) { disk_.share(std::move(quota)); }
  // On the loop, as the claim completes.
  void watch(const std::vector<WatchedDirectory>& directories);
  // On the loop. No more samples are taken.
  void stop();

  // How many processes a sandbox with these limits may have in all, or 0 for any.
  static std::uint64_t most_processes(const Limits& limits);

  // On the loop; these serve exec::LimitHooks.
  [[nodiscard]] wire::ProcessLimits process_limits(bool long_lived) const;
  bool recount(loop::Task done);
  [[nodiscard]] std::optional<std::uint64_t> full_disk() const;
  std::uint64_t begin();
  void judge(std::uint64_t begun, loop::Ending ending, std::function<void(loop::Ending)> done);
  void set_busy(bool busy) { busy_ = busy; }

  // From any thread: files have changed, though no command ran.
  void notice_change();
  // From any thread: see DiskGuard::set_shared.
  void set_shared(std::uint64_t bytes) { disk_.set_shared(bytes); }

  // These block, so not on the loop.
  // Lets the host write this much more on the sandbox's behalf: see DiskGuard::admit_write.
  Result<Admission> admit_write(std::uint64_t bytes, bool on_scratch);
  Status set_frozen(bool frozen);
  Result<Usage> usage();
  Result<std::map<FileId, std::string>> shared_mappings();
  [[nodiscard]] const Cgroup& cgroup() const { return parts_.cgroup; }

 private:
  // limiter.cpp
  void notice_work();
  // On a surveyor, and then `done` on the loop. It ends nobody.
  void survey_then(loop::Task done);
  void survey_for_waiters();
  // Only on a surveyor: it posts to a worker, which nothing under `as_owner` may do.
  void make_room();
  Status survey(const std::function<bool(const Shares&)>& punish = {});
  Status survey_and_punish();

  // looks.cpp: on the watcher's thread, which serves every sandbox, and so waits for none.
  void schedule(const Respite& respite);
  void take_turn();
  [[nodiscard]] bool still_asleep() const;
  std::optional<double> survey_if_due();
  [[nodiscard]] Respite respite(double seconds) const;
  [[nodiscard]] double busy_interval() const;
  // On a looker.
  std::optional<Respite> look();
  void find_clocks();
  std::optional<bool> sample_processes();
  Result<Shares> inspect_processes();
  void check_memory(const ProcessSampler& sampler);
  bool tolerate_failed_sample(double& since);
  void keep_sampler(std::shared_ptr<ProcessSampler> sampler);
  // On the loop.
  bool kill_largest(const Shares& shares, const char* reason);

  Parts parts_;
  Limits limits_;
  DiskGuard disk_;
  std::vector<std::uint16_t> processors_;
  std::atomic<bool> watching_ = false;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> begun_ = false;  // since the last sample
  // Each is set while what it names is under way.
  std::atomic<bool> looking_ = false;
  std::atomic<bool> killing_ = false;
  std::atomic<bool> pinning_ = false;
  std::atomic<bool> surveying_ = false;
  std::uint32_t overflows_told_ = 0;  // on the loop
  loop::Timer first_sample_;          // on the loop, and only while it is watching
  // On the loop: those who wait for the survey that is under way, and for the one after it.
  std::vector<loop::Task> surveyed_for_;
  std::vector<loop::Task> next_surveyed_for_;
  double unsurveyed_since_ = 0;  // of whoever set `surveying_`
  std::mutex sampler_mutex_;
  std::shared_ptr<ProcessSampler>
      sampler_;  // not for long into a sleep, since it holds descriptors

  // Of whoever set `looking_`.
  MemoryMeter memory_;
  std::uint64_t memory_room_ = UINT64_MAX;
  std::size_t processes_ = 0;
  int quiet_looks_ = 0;      // in a row
  double asleep_until_ = 0;  // when it is looked at even so
  bool memory_certain_ = true;
  std::uint64_t cgroup_micros_ = 0;
  pid_t daemon_pid_ = 0;
  std::optional<CpuClocks> clocks_;
  Shares ticks_;
  double sampled_at_ = 0;
  double unsampled_since_ = 0;
  double interval_ = 0;
  bool dropped_segments_ = false;
};

}  // namespace sbx::limits
