#include "limits/limiter.hpp"

#include <csignal>

namespace sbx::limits {
namespace {

// RLIMIT_NPROC also counts the daemon, the nursery and a keeper or two.
constexpr std::uint64_t kOwnProcesses = 4;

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
  // They hold what holds this, and the sandbox's end answers their callers.
  surveyed_for_.clear();
  next_surveyed_for_.clear();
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

std::optional<std::uint64_t> Limiter::full_disk() const {
  return disk_.full() ? std::optional(disk_.used()) : std::nullopt;
}

// Room can be made in ways that the library does not see, as by the host in one of its directories.
bool Limiter::recount(loop::Task done) {
  if (!watching_ || !disk_.full()) return false;
  survey_then(std::move(done));
  return true;
}

Result<Admission> Limiter::admit_write(std::uint64_t bytes, bool on_scratch) {
  if (!disk_.admit_write(bytes, on_scratch)) {
    if (watching_ && disk_.may_be_stale()) (void)survey();
    SBX_TRY(disk_.admit_write(bytes, on_scratch));
  }
  return Admission(nullptr,
                   [self = shared_from_this(), bytes](void*) { self->disk_.end_write(bytes); });
}

void Limiter::notice_change() {
  if (!watching_) return;
  disk_.note_change();
  if (!begun_.exchange(true)) schedule({busy_interval()});
}

// As notice_change, but the watcher's thread is not woken just as a command starts or ends.
void Limiter::notice_work() {
  if (!watching_) return;
  disk_.note_change();
  if (begun_.exchange(true) || first_sample_.pending()) return;
  const double half = busy_interval() / 2;
  first_sample_.start(parts_.loop, half, [this, half] { schedule({half}); });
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
  if (ending.exit_code == 128 + SIGXFSZ && disk_.full()) ending.reason = "disk_full";
  if (!disk_.full() && !disk_.worth_a_survey_after(ending.duration) && !disk_.may_be_full())
    return done(std::move(ending));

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
  survey_then(conclude);
}

// One at a time, however many commands ask, so that one sandbox cannot take every surveyor.
void Limiter::survey_then(loop::Task done) {
  next_surveyed_for_.push_back(std::move(done));
  if (surveyed_for_.empty()) survey_for_waiters();
}

void Limiter::survey_for_waiters() {
  surveyed_for_ = std::exchange(next_surveyed_for_, {});
  if (surveyed_for_.empty()) return;
  parts_.watcher.post_survey([self = shared_from_this()] {
    loop::contain([&] {
      self->make_room();
      (void)self->survey();
    });
    self->parts_.loop.post([self] {
      const auto served = std::exchange(self->surveyed_for_, {});
      if (self->watching_) self->survey_for_waiters();
      for (const loop::Task& done : served) loop::contain(done);
    });
  });
}

// Nobody is held to the floor while caches could give way. But removing them can take long, and a
// writer runs on meanwhile, so it gets only half of the floor.
void Limiter::make_room() {
  if (!disk_.scratch_is_short()) return;
  const std::future<void> dropped = parts_.drop_caches();
  while (!disk_.scratch_is_short(2) &&
         dropped.wait_for(std::chrono::milliseconds(2)) == std::future_status::timeout)
    continue;
}

Status Limiter::survey(const std::function<bool(const Shares&)>& punish) {
  return parts_.as_owner([&] { return disk_.survey(*parts_.daemon, punish); });
}

Status Limiter::survey_and_punish() {
  return survey([this](const Shares& suspects) {
    bool killed = false;
    parts_.loop.call([&] { killed = kill_largest(suspects, "disk_full"); });
    return killed;
  });
}

Status Limiter::set_frozen(bool frozen) {
  if (parts_.cgroup) return parts_.cgroup.set_frozen(frozen);
  SBX_TRY(parts_.daemon->call_blocking(wire::Freeze{frozen}));
  return {};
}

Result<Usage> Limiter::usage() {
  // It puts off the watcher's next survey, so it has to do that one's work.
  if (disk_.may_be_stale()) SBX_TRY(survey_and_punish());
  ProcessSampler sampler = SBX_TRY(ProcessSampler::open(*parts_.daemon));
  SBX_TRY(sampler.refresh());
  Usage used{.cpu_time = parts_.cgroup
                             ? static_cast<double>(SBX_TRY(parts_.cgroup.cpu_micros())) / 1e6
                             : sampler.cpu_seconds(),
             .disk = disk_.used(),
             .processes = sampler.commands()};
  SBX_TRY(parts_.as_owner([&]() -> Status {
    // With a cgroup, for the reason given in inspect_processes.
    used.memory = parts_.cgroup.controls("memory") ? parts_.cgroup.memory_in_use()
                                                   : sampler.memory(true).total;
    return {};
  }));
  return used;
}

Result<std::map<FileId, std::string>> Limiter::shared_mappings() {
  ProcessSampler sampler = SBX_TRY(ProcessSampler::open(*parts_.daemon));
  SBX_TRY(sampler.refresh());
  return sampler.shared_mappings();
}

}  // namespace sbx::limits
