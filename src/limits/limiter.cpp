#include "limits/limiter.hpp"

#include <algorithm>
#include <csignal>

#include "base/clock.hpp"
#include "base/text.hpp"

namespace sbx::limits {
namespace {

// Between samples, while a sandbox computes, and once it has long been quiet.
constexpr double kBusyInterval = 0.02;
constexpr double kQuietInterval = 0.25;
// RLIMIT_NPROC also counts the daemon, the nursery and a keeper or two.
constexpr std::uint64_t kOwnProcesses = 4;
constexpr std::uint64_t kInodeFloor = 4096;

std::uint64_t above(std::uint64_t value, std::uint64_t base) {
  return value - std::min(value, base);
}

// What each has gained since `before`, for those that have.
Shares gains(const Shares& now, const Shares& before) {
  Shares gained;
  for (const auto& [keeper, amount] : now) {
    const auto earlier = before.find(keeper);
    const std::uint64_t gain = above(amount, earlier == before.end() ? 0 : earlier->second);
    if (gain > 0) gained[keeper] = gain;
  }
  return gained;
}

}  // namespace

Status Limiter::apply(const Limits& limits) {
  if (limits.cpus != limits_.cpus) processors_ = choose_processors(limits.cpus);
  limits_ = limits;
  return parts_.cgroup.apply(limits);
}

void Limiter::watch(const std::vector<Territory>& territories) {
  const std::lock_guard lock(grounds_mutex_);
  for (const Territory& territory : territories)
    grounds_.push_back({territory, free_space(territory.path)});
  // The first is the scratch directory. If there is no other, nothing needs measuring yet.
  if (territories.size() == 1) measured_at_ = monotonic_now();
  watching_ = true;
}

void Limiter::stop() {
  watching_ = false;
  // Only one that was sampled holds descriptors, and they are the watcher's to close.
  if (sampled_) parts_.watcher.post([self = shared_from_this()] { self->census_.reset(); });
}

wire::ProcessLimits Limiter::process_limits(bool long_lived) const {
  wire::ProcessLimits limits{.cpus = processors_};
  if (limits_.processes) limits.processes = *limits_.processes + kOwnProcesses;
  // No single write can outrun the watcher by more than the limit. Once the disk is full, a command
  // can still delete, but not write.
  if (limits_.disk) limits.file_size = *limits_.disk;
  if (full_ && !long_lived) limits.file_size = 0;
  return limits;
}

void Limiter::notice_change() {
  if (!watching_) return;
  changed_ = true;
  if (begun_.exchange(true)) return;
  parts_.watcher.schedule(this, kBusyInterval, [weak = weak_from_this()] {
    const auto self = weak.lock();
    return self ? self->sample() : -1;
  });
}

std::uint64_t Limiter::begin() {
  notice_change();
  return std::uint64_t{parts_.cgroup.memory_kills()} << 32 | overflows_;
}

Status Limiter::admit_write(std::uint64_t bytes) const {
  const std::lock_guard lock(grounds_mutex_);
  const bool over_limit = limits_.disk && bytes > 0 && used_ + bytes > *limits_.disk;
  const bool over_floor =
      !grounds_.empty() && free_space(grounds_[0].territory.path).bytes < parts_.disk_floor + bytes;
  if (!over_limit && !over_floor) return {};
  return Error{
      Code::System,
      over_limit ? "write: it would pass the sandbox's disk limit of " + format_size(*limits_.disk)
                 : "write: it would leave the host less than " + format_size(parts_.disk_floor) +
                       " of disk",
      ENOSPC, "write"};
}

// Cheap, and errs towards yes: it blames the sandbox for all that its file systems have lost.
bool Limiter::disk_may_be_full() const {
  const std::lock_guard lock(grounds_mutex_);
  return std::ranges::any_of(grounds_, [&](const Ground& ground) {
    const FreeSpace now = free_space(ground.territory.path);
    const std::uint64_t lost = above(ground.free.bytes, now.bytes) +
                               above(ground.free.inodes, now.inodes) * kLeastFileCost;
    const bool host_short = now.bytes < parts_.disk_floor || now.inodes < kInodeFloor;
    return lost > 0 && (host_short || (limits_.disk && used_ + lost >= *limits_.disk / 8 * 7));
  });
}

void Limiter::judge(std::uint64_t begun, link::Ending ending,
                    std::function<void(link::Ending)> done) {
  const bool by_itself = ending.reason == "exited" || ending.reason == "signaled";
  if (!watching_ || !by_itself) return done(std::move(ending));
  if (ending.exit_code != 0 && parts_.cgroup.memory_kills() > begun >> 32) {
    ending.reason = "out_of_memory";
    parts_.daemon->call(wire::Sweep{.scope = wire::Sweep::Scope::Segments}, [](const auto&) {});
    return done(std::move(ending));
  }
  if (ending.signal == SIGXFSZ && (limits_.disk || full_)) ending.reason = "disk_full";
  if (!full_ && !disk_may_be_full()) return done(std::move(ending));

  // It may have filled the disk between two samples, or have made room.
  sampled_ = true;
  parts_.watcher.post([self = shared_from_this(), begun, ending, done = std::move(done)]() mutable {
    if (self->watching_ && self->take_census()) self->check_disk(false);
    if (self->overflows_ != static_cast<std::uint32_t>(begun)) ending.reason = "disk_full";
    self->parts_.loop.post([ending, done = std::move(done)] { done(ending); });
  });
}

Status Limiter::take_census() {
  if (!census_) {
    auto opened = Census::open(*parts_.daemon);
    if (!opened && opened.error().code == Code::Corrupt) {
      parts_.loop.call([&] { parts_.daemon->condemn(opened.error().message); });
    }
    census_ = SBX_TRY(std::move(opened));
  }
  return census_->refresh();
}

double Limiter::sample() {
  sampled_ = true;
  const bool begun = begun_.exchange(false);
  const bool busy = busy_;
  const double now = monotonic_now();
  if (!watching_) return -1;
  if (const Status counted = take_census(); !counted) {
    // Most likely the host is out of descriptors. What cannot be watched does not run on for long.
    if (blind_since_ == 0) blind_since_ = now;
    if (now - blind_since_ < 1 || !busy) return busy ? kBusyInterval : -1;
    parts_.loop.call([&] {
      parts_.daemon->condemn("its limits could not be watched: " + counted.error().message);
    });
    return -1;
  }
  blind_since_ = 0;

  Shares ticks = census_->cpu_ticks();
  std::uint64_t spent = 0;
  for (const auto& [keeper, gain] : gains(ticks, ticks_)) spent += gain;
  const bool active = begun || ticks != ticks_;
  ticks_ = std::move(ticks);
  if (limits_.memory && !parts_.cgroup.controls("memory")) check_memory();
  check_processors(spent, now - std::exchange(sampled_at_, now));

  // A walk is due soon after the file system has lost much, and otherwise takes 2% of the time.
  if (active) changed_ = true;
  const double since = now - measured_at_;
  const double unhurried = std::max(0.5, 50 * measure_cost_);
  if ((since >= measure_cost_ && disk_may_be_full()) || (changed_ && since >= unhurried))
    check_disk(true);

  if (busy || begun) {
    interval_ = active ? kBusyInterval : std::min(interval_ * 1.25, kQuietInterval);
    return interval_;
  }
  census_.reset();
  return changed_ ? std::max(kBusyInterval, measured_at_ + unhurried - now) : -1;
}

bool Limiter::kill_largest(const Shares& shares, const char* reason) {
  std::multimap<std::uint64_t, pid_t, std::greater<>> largest_first;
  for (const auto& [keeper, amount] : shares) largest_first.emplace(amount, keeper);
  const auto largest =
      std::ranges::find_if(largest_first, [](const auto& share) { return share.second > 0; });
  bool killed = false;
  if (largest != largest_first.end())
    parts_.loop.call([&] { killed = parts_.kill(largest->second, reason); });
  // Answers come in order, so after this one it is dead, and the next sample does not count it.
  if (killed) (void)parts_.daemon->call_blocking(wire::Bind{});
  return killed;
}

void Limiter::check_memory() {
  const bool tried_dropping = std::exchange(dropped_segments_, false);
  if (census_->memory(false).total <= *limits_.memory) return;
  Census::Memory memory = census_->memory(true);
  if (memory.total <= *limits_.memory) return;
  // SysV segments outlive their creators. If dropping those is enough, nobody need die.
  dropped_segments_ = !tried_dropping && memory.total - memory.shares[0] <= *limits_.memory;
  if (!dropped_segments_) kill_largest(memory.shares, "out_of_memory");
  if (memory.segments > 0)
    (void)parts_.daemon->call_blocking(wire::Sweep{.scope = wire::Sweep::Scope::Segments});
}

// A process can widen its own affinity again, and that shows in what it spends.
void Limiter::check_processors(std::uint64_t ticks, double elapsed) {
  if (processors_.empty() || parts_.cgroup.controls("cpu")) return;
  const double spent = static_cast<double>(ticks) / static_cast<double>(::sysconf(_SC_CLK_TCK));
  if (spent > elapsed * static_cast<double>(processors_.size()) / 2) {
    (void)parts_.daemon->call_blocking(wire::Pin{processors_});
  }
}

void Limiter::check_disk(bool blame) {
  changed_ = false;
  const double started = monotonic_now();
  std::vector<Ground> grounds = grounds_;  // which only this thread changes
  std::uint64_t used = census_->nameless_bytes();
  bool host_short = false;
  for (Ground& ground : grounds) {
    ground.free = free_space(ground.territory.path);
    host_short |= ground.free.bytes < parts_.disk_floor || ground.free.inodes < kInodeFloor;
    used += measure_tree(ground.territory.path, ground.territory.since, parts_.open_locked);
  }
  measured_at_ = monotonic_now();
  measure_cost_ = measured_at_ - started;
  {
    const std::lock_guard lock(grounds_mutex_);
    grounds_ = std::move(grounds);
  }
  const bool grew = used > used_.exchange(used);
  full_ = host_short || (limits_.disk && used >= *limits_.disk);

  // Whoever wrote most since the last measure; for a flood of empty files, whoever worked most.
  Shares written = census_->bytes_written();
  Shares suspects = gains(written, written_);
  written_ = std::move(written);
  if (suspects.empty()) suspects = gains(ticks_, ticks_at_measure_);
  ticks_at_measure_ = ticks_;
  if (!full_ || !grew) return;
  if (suspects.empty() && overflows_ != 0) suspects = ticks_;
  if (!blame || !kill_largest(suspects, "disk_full")) ++overflows_;
}

Status Limiter::set_frozen(bool frozen) {
  if (parts_.cgroup) return parts_.cgroup.set_frozen(frozen);
  SBX_TRY(parts_.daemon->call_blocking(wire::Freeze{frozen}));
  return {};
}

Result<std::set<FileId>> Limiter::shared_mappings() {
  Census census = SBX_TRY(Census::open(*parts_.daemon));
  SBX_TRY(census.refresh());
  return census.shared_mappings();
}

}  // namespace sbx::limits
