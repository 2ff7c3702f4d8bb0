#include "limits/disk_guard.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "limits/odometer.hpp"

namespace sbx::limits {
namespace {

constexpr std::uint64_t kInodeFloor = 4096;
constexpr double kCheapSurvey = 0.02;           // seconds
constexpr std::uint64_t kSmallTree = 64 << 20;  // in bytes, which bound its files too

std::uint64_t fall(std::uint64_t before, std::uint64_t now) {
  return before - std::min(before, now);
}

}  // namespace

void DiskGuard::start(std::optional<std::uint64_t> limit,
                      const std::vector<WatchedDirectory>& directories) {
  const std::lock_guard lock(measured_mutex_);
  limit_ = limit;
  // What was there already must not be blamed on the first command.
  if (quota_) full_ = (used_ += quota_->used) >= this->limit();
  for (const WatchedDirectory& directory : directories)
    measured_.push_back({directory, free_space(directory.path)});
  // A scratch directory alone needs no measuring yet.
  if (directories.size() == 1) measured_at_ = monotonic_now();
}

std::uint64_t DiskGuard::limit() const {
  return std::min(limit_.value_or(UINT64_MAX), quota_ ? quota_->room() : UINT64_MAX);
}

bool DiskGuard::is_short(const FreeSpace& free, unsigned divisor) const {
  return free.bytes < floor_ / divisor || free.inodes < kInodeFloor / divisor;
}

bool DiskGuard::may_be_full() const {
  const std::lock_guard lock(measured_mutex_);
  return std::ranges::any_of(measured_, [&](const Measurement& each) {
    const FreeSpace now = free_space(each.directory.path);
    const std::uint64_t lost =
        fall(each.free.bytes, now.bytes) + fall(each.free.inodes, now.inodes) * kLeastFileCost;
    return lost > 0 && (is_short(now) || used_ + lost >= limit() / 8 * 7);
  });
}

bool DiskGuard::scratch_is_short(unsigned divisor) const {
  const std::lock_guard lock(measured_mutex_);
  return !measured_.empty() && is_short(free_space(measured_[0].directory.path), divisor);
}

bool DiskGuard::worth_a_survey_after(double seconds) const {
  return seconds >= seconds_to_fill() && (used_ < kSmallTree || 50 * cost_ < seconds);
}

bool DiskGuard::may_be_stale() const {
  const std::lock_guard lock(measured_mutex_);
  return changed_ || admitted_ != 0 || cost_ < kCheapSurvey ||
         monotonic_now() > measured_at_ + (10 * cost_);
}

Status DiskGuard::admit_write(std::uint64_t bytes, bool on_scratch) {
  const std::lock_guard lock(measured_mutex_);
  const bool over_limit = bytes > 0 && used_ + admitted_ + writing_ + bytes > limit();
  const bool over_floor = on_scratch && !measured_.empty() &&
                          free_space(measured_[0].directory.path).bytes < floor_ + bytes;
  if (!over_limit && !over_floor) {
    writing_ += bytes;
    return {};
  }
  return Error{Code::System,
               over_limit
                   ? "write: it would pass the sandbox's disk limit of " + format_size(limit())
                   : "write: it would leave the host less than " + format_size(floor_) + " of disk",
               ENOSPC, "write"};
}

void DiskGuard::end_write(std::uint64_t bytes) {
  const std::lock_guard lock(measured_mutex_);
  writing_ -= bytes;
  admitted_ += bytes;
}

std::uint64_t DiskGuard::room() const {
  const std::lock_guard lock(measured_mutex_);
  std::uint64_t room = fall(limit(), used_);
  for (const Measurement& each : measured_) room = std::min(room, fall(each.free.bytes, floor_));
  return room;
}

double DiskGuard::seconds_to_fill() const {
  return static_cast<double>(fall(limit(), used_)) / kFastestGrowth;
}

// Soon after the file system has lost much. Otherwise so as to take 2% of the time, or up to 10% if
// a fast writer would be past the limit by then.
std::optional<double> DiskGuard::due_in() const {
  if (!changed_) return std::nullopt;
  const double cost = cost_;
  const double rest =
      may_be_full() ? cost : std::clamp(seconds_to_fill(), 10 * cost, std::max(0.5, 50 * cost));
  return measured_at_ + rest - monotonic_now();
}

Status DiskGuard::survey(link::Daemon& daemon, const std::function<bool(const Shares&)>& punish) {
  const std::lock_guard one_at_a_time(survey_mutex_);
  ProcessSampler sampler = SBX_TRY(ProcessSampler::open(daemon));
  SBX_TRY(sampler.refresh());
  changed_ = false;
  const double started = monotonic_now();
  std::vector<Measurement> measured = measured_;  // which only a survey changes
  std::unique_lock lock(measured_mutex_);
  const std::uint64_t admitted = admitted_;
  lock.unlock();
  std::uint64_t used = shared_ + sampler.nameless_bytes();
  std::uint64_t in_quota = 0;
  bool host_short = false;
  for (Measurement& each : measured) {
    each.free = free_space(each.directory.path);
    host_short |= is_short(each.free);
    const std::uint64_t size = measure_tree(each.directory.path, each.directory.since, open_locked_,
                                            [this] { return stopped_.load(); });
    used += size;
    if (quota_ && each.directory.path.starts_with(quota_->path + "/")) in_quota += size;
  }
  if (quota_ && !stopped_) quota_->record(in_quota);
  measured_at_ = monotonic_now();
  cost_ = measured_at_ - started;
  lock.lock();
  measured_ = std::move(measured);
  admitted_ -= admitted;
  const std::uint64_t growth = fall(used, used_.exchange(used));
  lock.unlock();
  const bool grew = growth > 0;
  const bool was_full = full_.exchange(host_short || used >= limit());
  if (!full_) crumbs_ = 0;
  const bool only_crumbs = was_full && crumbs_ + growth <= kCrumbs;
  if (only_crumbs) crumbs_ += growth;
  // A writer may pass the limit within one tick of processor time, which no sample would show.
  if (grew && !full_) changed_ = true;

  // Whoever wrote most since the last survey; failing that, whoever worked most; and if it keeps
  // growing all the same, anyone.
  if (full_) (void)sampler.refresh();
  const Shares written = sampler.bytes_written();
  const Shares ticks = sampler.cpu_ticks();
  Shares suspects = gains(written, std::exchange(written_, written));
  if (suspects.empty()) suspects = gains(ticks, ticks_);
  if (suspects.empty() && overflows_ != 0) suspects = ticks;
  ticks_ = ticks;
  if (full_ && grew && (only_crumbs || !punish || !punish(suspects))) ++overflows_;
  return {};
}

}  // namespace sbx::limits
