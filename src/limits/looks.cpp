// How a sandbox is looked at while it has processes: often while they compute, less often while
// they are quiet, and not at all while they sleep.
#include <algorithm>
#include <cmath>

#include "base/clock.hpp"
#include "base/descriptor_room.hpp"
#include "limits/limiter.hpp"

namespace sbx::limits {
namespace {

// Between looks, while a sandbox computes, and once it has long been quiet.
constexpr double kBusyInterval = 0.02;
constexpr double kQuietInterval = 0.25;
// The same, at the least, when it has little disk left.
constexpr double kShortestInterval = 0.002;
// Between checks that it still sleeps. They fall on a grid, so that one wake-up serves many.
constexpr double kSleepInterval = 2;
constexpr double kSleepGrid = 0.5;
// Into a sleep, since the next step often comes soon.
constexpr double kSamplerKept = 1.5;
constexpr int kQuietLooksBeforeSleep = 3;
// The kernel can grow a sleeper by itself, as it makes huge pages, by about this many bytes a
// second.
constexpr double kSleepersGrowth = 2e6;
constexpr double kShortestSleep = 30;
// However little room it has, the machine may take this much before it is looked at.
constexpr std::uint64_t kLeastRespite = 16 << 20;
// How long a sandbox may run on while the host has no descriptors to watch it with.
constexpr double kLongestUnwatched = 5;

double sleep_interval() {
  const double now = monotonic_now();
  return (std::floor((now + kSleepInterval) / kSleepGrid) * kSleepGrid) - now;
}

}  // namespace

void Limiter::schedule(const Respite& respite) {
  parts_.watcher.schedule(this, respite, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->take_turn();
  });
}

double Limiter::busy_interval() const {
  return std::clamp(disk_.seconds_to_fill(), kShortestInterval, kBusyInterval);
}

// Half of the room, so that the look comes while some is left.
Respite Limiter::respite(double seconds) const {
  return {seconds, std::max(kLeastRespite, std::min(memory_room_, disk_.room()) / 2)};
}

bool Limiter::still_asleep() const {
  if (!parts_.cgroup.controls("memory")) return clocks_ && !clocks_->moved();
  const auto micros = parts_.cgroup.cpu_micros();
  return micros && *micros == cgroup_micros_;
}

void Limiter::take_turn() {
  if (!watching_) return;
  if (looking_.exchange(true)) return schedule({kBusyInterval});
  const auto carry_out = [](Limiter& self, const auto& work) {
    std::optional<Respite> next = Respite{1};  // if it throws
    loop::contain([&] { next = work(); });
    self.looking_ = false;
    if (next) self.schedule(*next);
  };
  if (monotonic_now() < asleep_until_ && busy_ && !begun_ && still_asleep()) {
    return carry_out(*this, [this] {
      if (monotonic_now() > sampled_at_ + kSamplerKept) keep_sampler(nullptr);
      return respite(std::min(sleep_interval(), survey_if_due().value_or(kSleepInterval)));
    });
  }
  parts_.watcher.post_look(
      [self = shared_from_this(), carry_out] { carry_out(*self, [&] { return self->look(); }); });
}

// Nothing, if no more looks are needed.
std::optional<Respite> Limiter::look() {
  const bool begun = begun_.exchange(false);
  const bool busy = busy_;
  asleep_until_ = 0;
  const bool drowsy = busy && !begun && quiet_looks_ >= kQuietLooksBeforeSleep;
  // Before the sample, so that the clocks vouch for all of it.
  clocks_.reset();
  if (drowsy && !parts_.cgroup.controls("memory")) find_clocks();
  // Once more after the last command too, for the shared memory that it left.
  const std::optional<bool> ran = busy || begun ? sample_processes() : false;
  const bool active = ran ? *ran : tolerate_failed_sample(unsampled_since_);
  if (active || (busy && disk_.may_be_full())) disk_.note_change();
  const auto survey_in = survey_if_due();
  quiet_looks_ = active || begun ? 0 : std::min(quiet_looks_ + 1, kQuietLooksBeforeSleep);

  if (!busy && !begun) {
    keep_sampler(nullptr);
    unsampled_since_ = 0;
    return survey_in ? std::optional(Respite{*survey_in}) : std::nullopt;
  }
  // The daemon has no clock among them, since it runs whenever the sandbox is looked at.
  const bool complete = !clocks_ || clocks_->size() + 1 == processes_;
  if (drowsy && ran && !active && memory_certain_ && complete && still_asleep()) {
    asleep_until_ = monotonic_now() +
                    std::max(kShortestSleep, static_cast<double>(memory_room_) / kSleepersGrowth);
    return respite(std::min(sleep_interval(), survey_in.value_or(kSleepInterval)));
  }
  const double longest = std::clamp(disk_.seconds_to_fill(), kBusyInterval, kQuietInterval);
  interval_ = active || begun ? busy_interval() : std::min(interval_ * 1.25, longest);
  return respite(interval_);
}

// Where they cannot be found, the sandbox never counts as asleep.
void Limiter::find_clocks() {
  if (daemon_pid_ == 0) {
    parts_.loop.call([this] {
      const auto pid = pid_of(parts_.daemon->pidfd());
      if (pid) daemon_pid_ = *pid;
    });
  }
  if (daemon_pid_ == 0) return;
  if (auto clocks = CpuClocks::beneath(daemon_pid_)) clocks_ = clocks.take();
}

// After a look that failed. Ends the sandbox, and says no, once they have failed for too long.
bool Limiter::tolerate_failed_sample(double& since) {
  const double now = monotonic_now();
  if (since == 0) since = now;
  if (now - since < kLongestUnwatched) return true;
  parts_.loop.post([daemon = parts_.daemon] {
    daemon->condemn("its limits could not be watched; is the host out of descriptors?");
  });
  return false;
}

void Limiter::keep_sampler(std::shared_ptr<ProcessSampler> sampler) {
  const std::lock_guard lock(sampler_mutex_);
  sampler_ = watching_ ? std::move(sampler) : nullptr;
}

// Holds the processes to the memory limit, and gives their processor ticks.
Result<Shares> Limiter::inspect_processes() {
  // To read a process's /proc files is to hold its memory. If the kernel kills it just then, the
  // cgroup stays full, and a second process is killed.
  if (parts_.cgroup.controls("memory")) {
    cgroup_micros_ = SBX_TRY(parts_.cgroup.cpu_micros());
    return Shares{
        {0, cgroup_micros_ * static_cast<std::uint64_t>(::sysconf(_SC_CLK_TCK)) / 1'000'000}};
  }
  std::unique_lock lock(sampler_mutex_);
  auto sampler = sampler_;
  lock.unlock();
  if (!sampler) {
    auto opened = ProcessSampler::open(*parts_.daemon);
    if (!opened && opened.error().code == Code::Corrupt) {
      parts_.loop.post(
          [daemon = parts_.daemon, lie = opened.error().message] { daemon->condemn(lie); });
    }
    sampler = std::make_shared<ProcessSampler>(SBX_TRY(std::move(opened)));
  }
  keep_sampler(admit_descriptors(Demand::Cache, "a sampler") ? sampler : nullptr);
  SBX_TRY(sampler->refresh());
  processes_ = sampler->processes();
  memory_certain_ = !limits_.memory;
  if (limits_.memory && !killing_) {
    SBX_TRY(parts_.as_owner([&] {
      check_memory(*sampler);
      return Status();
    }));
  }
  return sampler->cpu_ticks();
}

// Says whether a process has run since the last time; nothing if it cannot see them.
std::optional<bool> Limiter::sample_processes() {
  const double now = monotonic_now();
  const auto ticks = inspect_processes();
  if (!ticks) return std::nullopt;
  unsampled_since_ = 0;

  double spent = 0;
  for (const auto& [keeper, gain] : gains(*ticks, ticks_))
    spent += static_cast<double>(gain) / static_cast<double>(::sysconf(_SC_CLK_TCK));
  // A process can widen its own affinity again, so one that works hard is put back.
  const double allowed =
      (now - std::exchange(sampled_at_, now)) * static_cast<double>(processors_.size());
  if (!processors_.empty() && !parts_.cgroup.controls("cpu") && spent > allowed / 4 &&
      !pinning_.exchange(true)) {
    parts_.loop.post([self = shared_from_this()] {
      self->parts_.daemon->call(wire::Pin{self->processors_},
                                [self](const auto&) { self->pinning_ = false; });
    });
  }
  return std::exchange(ticks_, *ticks) != *ticks;
}

bool Limiter::kill_largest(const Shares& shares, const char* reason) {
  const auto largest =
      std::max_element(shares.upper_bound(0), shares.end(),
                       [](const auto& a, const auto& b) { return a.second < b.second; });
  return largest != shares.end() && parts_.kill(largest->first, reason);
}

void Limiter::check_memory(const ProcessSampler& sampler) {
  const bool tried_dropping = std::exchange(dropped_segments_, false);
  ProcessSampler::Memory memory = memory_.measure(sampler, *limits_.memory);
  memory_room_ = *limits_.memory - std::min(memory.total, *limits_.memory);
  memory_certain_ = memory.total <= *limits_.memory && memory_.certain();
  if (memory.total <= *limits_.memory) return;
  // SysV segments outlive their creators. If dropping those is enough, nobody need die.
  dropped_segments_ = !tried_dropping && memory.total - memory.shares[0] <= *limits_.memory;
  killing_ = true;
  parts_.loop.post(
      [self = shared_from_this(), shares = dropped_segments_ ? Shares() : memory.shares] {
        self->kill_largest(shares, "out_of_memory");
        // Answers come in order, so after this one it is dead, and the next sample does not count
        // it.
        self->parts_.daemon->call(wire::Sweep{.scope = wire::Sweep::Scope::Segments},
                                  [self](const auto&) { self->killing_ = false; });
      });
}

// Gives the seconds until it should be called again; nothing if the disk's count is current.
std::optional<double> Limiter::survey_if_due() {
  const auto due_in = disk_.due_in();
  if (!due_in) return surveying_ ? std::optional(kBusyInterval) : std::nullopt;
  if (*due_in > 0 || surveying_.exchange(true)) return std::max(kBusyInterval, *due_in);
  parts_.watcher.post_survey([self = shared_from_this()] {
    loop::contain([&] {
      self->make_room();
      const Status seen = self->survey_and_punish();
      if (seen || !self->busy_) {
        self->unsurveyed_since_ = 0;
      } else {
        self->tolerate_failed_sample(self->unsurveyed_since_);
      }
    });
    self->surveying_ = false;
  });
  return kBusyInterval;
}

}  // namespace sbx::limits
