#include "limits/limiter.hpp"

#include <algorithm>
#include <csignal>

#include "base/clock.hpp"

namespace sbx::limits {
namespace {

// Between samples, while a sandbox computes, and once it has long been quiet.
constexpr double kBusyInterval = 0.02;
constexpr double kQuietInterval = 0.25;
// The same, at the least, when it has little disk left.
constexpr double kShortestInterval = 0.002;
// RLIMIT_NPROC also counts the daemon, the nursery and a keeper or two.
constexpr std::uint64_t kOwnProcesses = 4;
// How long a sandbox may run on while the host has no descriptors to watch it with.
constexpr double kLongestUnwatched = 5;

}  // namespace

Status Limiter::apply(const Limits& limits) {
  if (limits.cpus != limits_.cpus) processors_ = choose_processors(limits.cpus);
  limits_ = limits;
  return parts_.cgroup.apply(limits);
}

void Limiter::watch(const std::vector<WatchedDirectory>& directories) {
  disk_.start(limits_.disk, directories);
  watching_ = true;
}

void Limiter::stop() {
  watching_ = false;
  first_sample_.stop();
  disk_.stop();
  keep_sampler(nullptr);
}

// With room for the keeper and the command that end a flood.
std::uint64_t Limiter::most_processes(const Limits& limits) {
  return limits.processes ? *limits.processes + 2 * kOwnProcesses : 0;
}

wire::ProcessLimits Limiter::process_limits(bool long_lived) const {
  wire::ProcessLimits limits{.cpus = processors_};
  if (limits_.processes) limits.processes = *limits_.processes + kOwnProcesses;
  // Once the disk is full, a command can still delete, but not write.
  if (disk_.full() && !long_lived) limits.file_size = 0;
  return limits;
}

void Limiter::schedule(double seconds) {
  parts_.watcher.schedule(this, seconds, [weak = weak_from_this()] {
    const auto self = weak.lock();
    return self ? self->sample() : -1;
  });
}

double Limiter::busy_interval() const {
  return std::clamp(disk_.seconds_to_fill(), kShortestInterval, kBusyInterval);
}

void Limiter::notice_change() {
  if (!watching_) return;
  disk_.note_change();
  if (!begun_.exchange(true)) schedule(kBusyInterval);
}

void Limiter::notice_restore() {
  if (watching_ && disk_.full()) (void)survey([](const Shares&) { return false; });
  notice_change();
}

// As notice_change, but the watcher's thread is not woken just as a command starts or ends.
void Limiter::notice_work() {
  if (!watching_) return;
  disk_.note_change();
  if (begun_.exchange(true) || first_sample_.pending()) return;
  const double half = busy_interval() / 2;
  first_sample_.start(parts_.loop, half, [this, half] { schedule(half); });
}

std::uint64_t Limiter::begin() {
  notice_work();
  return std::uint64_t{parts_.cgroup.memory_kills()} << 32 | disk_.overflows();
}

void Limiter::judge(std::uint64_t begun, loop::Ending ending,
                    std::function<void(loop::Ending)> done) {
  const bool by_itself = ending.reason == "exited" || ending.reason == "signaled";
  // What it wrote between the last survey and its death must not be blamed on the next command.
  const bool punished = ending.reason == "disk_full";
  if (!watching_ || !(by_itself || punished)) return done(std::move(ending));
  notice_work();
  if (by_itself && ending.exit_code != 0 && parts_.cgroup.memory_kills() > begun >> 32) {
    ending.reason = "out_of_memory";
    parts_.daemon->call(wire::Sweep{.scope = wire::Sweep::Scope::Segments}, [](const auto&) {});
    return done(std::move(ending));
  }
  if (ending.signal == SIGXFSZ && disk_.full()) ending.reason = "disk_full";
  if (!disk_.full() && !disk_.may_be_full()) return done(std::move(ending));

  const auto conclude = [self = shared_from_this(), begun, ending, done = std::move(done)] {
    loop::Ending judged = ending;
    // Of the commands that were running then, the first to end is told.
    const std::uint32_t overflows = self->disk_.overflows();
    if (overflows != static_cast<std::uint32_t>(begun) &&
        std::exchange(self->overflows_told_, overflows) != overflows)
      judged.reason = "disk_full";
    done(std::move(judged));
  };
  // It may have filled the disk between two surveys, or have made room.
  const Status posted = parts_.watcher.surveyors().post([self = shared_from_this(), conclude] {
    (void)self->survey([](const Shares&) { return false; });
    self->parts_.loop.post(conclude);
  });
  if (!posted) parts_.loop.post(conclude);
}

void Limiter::keep_sampler(std::shared_ptr<ProcessSampler> sampler) {
  const std::lock_guard lock(sampler_mutex_);
  sampler_ = watching_ ? std::move(sampler) : nullptr;
}

void Limiter::request_sampler() {
  parts_.daemon->call(
      wire::Inspect{}, [self = shared_from_this()](link::Daemon::Answer<wire::Inspect> answer) {
        auto sampler = answer ? ProcessSampler::adopt(std::move(answer->fds)) : answer.error();
        if (sampler) {
          self->keep_sampler(std::make_shared<ProcessSampler>(sampler.take()));
          self->schedule(0);
        } else if (sampler.error().code == Code::Corrupt) {
          self->parts_.daemon->condemn(sampler.error().message);
        }
        self->inspecting_ = false;
      });
}

double Limiter::sample() {
  const bool begun = begun_.exchange(false);
  const bool busy = busy_;
  if (!watching_) return -1;
  // Once more after the last command too, for the shared memory that it left.
  const bool active = (busy || begun) && sample_processes(monotonic_now());
  if (active) disk_.note_change();
  const auto survey_in = disk_.due_in();
  if (survey_in && *survey_in <= 0) start_survey();

  if (busy || begun) {
    const double longest = std::clamp(disk_.seconds_to_fill(), kBusyInterval, kQuietInterval);
    interval_ = active || begun ? busy_interval() : std::min(interval_ * 1.25, longest);
    return interval_;
  }
  keep_sampler(nullptr);
  unsampled_since_ = 0;
  return survey_in ? std::max(kBusyInterval, *survey_in) : -1;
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

// Holds the processes to the memory limit, and gives their processor ticks; nothing if it cannot
// see them.
std::optional<Shares> Limiter::inspect_processes() {
  // To read a process's /proc files is to hold its memory. If the kernel kills it just then, the
  // cgroup stays full, and a second process is killed.
  if (parts_.cgroup.controls("memory")) {
    const auto ticks = parts_.cgroup.cpu_ticks();
    return ticks ? std::optional(Shares{{0, *ticks}}) : std::nullopt;
  }
  std::unique_lock lock(sampler_mutex_);
  const auto sampler = sampler_;
  lock.unlock();
  if (!sampler && !inspecting_.exchange(true))
    parts_.loop.post([self = shared_from_this()] { self->request_sampler(); });
  if (!sampler || !sampler->refresh()) return std::nullopt;
  const auto check = [&] {
    check_memory(*sampler);
    return Status();
  };
  if (limits_.memory && !killing_ && !parts_.as_owner(check)) return std::nullopt;
  return sampler->cpu_ticks();
}

// Says whether anything may have run since the last time.
bool Limiter::sample_processes(double now) {
  const auto ticks = inspect_processes();
  if (!ticks) return tolerate_failed_sample(unsampled_since_);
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
  if (sampler.memory(false).total <= *limits_.memory) return;
  ProcessSampler::Memory memory = sampler.memory(true);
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

Status Limiter::survey(const std::function<bool(const Shares&)>& punish) {
  return parts_.as_owner([&] { return disk_.survey(*parts_.daemon, punish); });
}

void Limiter::start_survey() {
  if (surveying_.exchange(true)) return;
  const Status posted = parts_.watcher.surveyors().post([self = shared_from_this()] {
    loop::contain([&] {
      const Status seen = self->survey([&](const Shares& suspects) {
        bool killed = false;
        self->parts_.loop.call([&] { killed = self->kill_largest(suspects, "disk_full"); });
        return killed;
      });
      if (seen || !self->busy_) {
        self->unsurveyed_since_ = 0;
      } else {
        self->tolerate_failed_sample(self->unsurveyed_since_);
      }
    });
    self->surveying_ = false;
  });
  if (!posted) surveying_ = false;
}

Status Limiter::set_frozen(bool frozen) {
  if (parts_.cgroup) return parts_.cgroup.set_frozen(frozen);
  SBX_TRY(parts_.daemon->call_blocking(wire::Freeze{frozen}));
  return {};
}

Result<std::map<FileId, std::string>> Limiter::shared_mappings() {
  ProcessSampler sampler = SBX_TRY(ProcessSampler::open(*parts_.daemon));
  SBX_TRY(sampler.refresh());
  return sampler.shared_mappings();
}

}  // namespace sbx::limits
