// How a sandbox is made, and unmade.
#include "base/descriptor_room.hpp"
#include "base/text.hpp"
#include "base/tree.hpp"
#include "instance/checkpoints.hpp"
#include "instance/roots.hpp"
#include "instance/sandbox.hpp"
#include "instance/snapshots.hpp"

namespace sbx::instance {
namespace {

constexpr std::uint64_t kLastOfTheDisk = 4 << 20;
constexpr std::size_t kMostLateDirectories = 64;

class LimiterHooks : public exec::LimitHooks {
 public:
  explicit LimiterHooks(std::shared_ptr<limits::Limiter> limiter) : limiter_(std::move(limiter)) {}
  wire::ProcessLimits limits(bool long_lived) override {
    return limiter_->process_limits(long_lived);
  }
  bool recount(loop::Task done) override { return limiter_->recount(std::move(done)); }
  std::optional<std::uint64_t> full_disk() override { return limiter_->full_disk(); }
  std::uint64_t begin() override { return limiter_->begin(); }
  void judge(std::uint64_t begun, loop::Ending ending,
             std::function<void(loop::Ending)> done) override {
    limiter_->judge(begun, std::move(ending), std::move(done));
  }
  void set_busy(bool busy) override { limiter_->set_busy(busy); }

 private:
  std::shared_ptr<limits::Limiter> limiter_;
};

// An empty sandbox takes little, so it may start beneath the floor, where it cannot write but can
// delete. It may not take the very last of the disk, which the store needs to free itself.
Status admit_to_disk(const Services& services) {
  const std::uint64_t last = std::min(services.config.disk_floor.value_or(0), kLastOfTheDisk);
  if (limits::free_space(services.state.scratch()).bytes >= last) return {};
  return Error{Code::System,
               "no room for another sandbox: the disk of the state directory has less than " +
                   format_size(last) + " free. Close sandboxes, or delete checkpoints or images",
               ENOSPC, "admit"};
}

// A pool takes turns on the workers as a tenant does, under a name that none can have.
std::string turn_of(const PoolTemplate& pool) { return "pool " + pool.config.name; }

// A root's upper layer has a directory for each one on the way to a change, and removing one can
// wait for the disk. So once the files are gone, a few empty ones go in a later turn.
Status remove_scratch(Services& services, const volumes::Volumes& volumes,
                      const std::string& turn) {
  const auto remove = [&services, path = volumes.scratch()] {
    return services.launcher->remove_tree(path);
  };
  const bool later = volumes.image() != nullptr &&
                     leave_only_directories(volumes.scratch(), kMostLateDirectories) &&
                     services.cleaners.post([remove] { (void)remove(); }, turn);
  return later ? Status() : remove();
}

}  // namespace

void Sandbox::provide(Services& services, const std::shared_ptr<PoolTemplate>& pool,
                      std::optional<volumes::ImageStart> own, pool::Pool::Provided done) {
  const auto name = random_hex(8);
  const auto sandbox = std::make_shared<Sandbox>(services, pool, "sb-" + (name ? *name : ""));
  services.observer.on_started(sandbox);
  const auto offer = [sandbox, done] {
    if (sandbox->state_ != State::Starting) return done(sandbox->closed_error());
    sandbox->state_ = State::Ready;
    done(std::shared_ptr<pool::Member>(sandbox));
  };
  // The hold keeps a runtime that closes meanwhile from tearing down what is half made.
  const auto finish = [sandbox, offer, ahead = !own, done = std::move(done),
                       hold = sandbox->hold()](Status made) {
    if (made && sandbox->services_.closing) made = runtime_closed();
    if (made) made = sandbox->connect();
    if (!made) {
      sandbox->discard();
      return done(made.error());
    }
    ahead && !sandbox->pool_->config.interpreters.empty() ? sandbox->sessions().warm(offer)
                                                          : offer();
    sandbox->runner_->prepare();
  };
  // A pull, or the writing of a checkpoint, must not hold up other pools.
  const bool slow = !own && pool->config.may_have_image() && !(pool->found_image && pool->image);
  loop::offload(
      *services.loop, slow ? services.image_workers : services.starters,
      [sandbox, name, own = std::move(own)]() -> Status {
        SBX_TRY(name);
        return sandbox->make(own);
      },
      finish, turn_of(*pool));
}

Status Sandbox::make(std::optional<volumes::ImageStart> own) {
  SBX_TRY(admit_descriptors(Demand::Newcomer, "another sandbox"));
  SBX_TRY(admit_to_disk(services_));
  if (!own) {
    const store::Job job{.cancelled = [this] { return services_.closing.load(); }};
    if (const auto* pools = SBX_TRY(services_.roots->of_pool(*pool_, job))) own = *pools;
  }
  const bool has_image = own.has_value();
  if (has_image) volumes_.use_image(std::move(*own));
  isolation::Recipe recipe = SBX_TRY(volumes_.describe());
  if (has_image && !services_.launcher->images().ids.has_others())
    recipe.filters.push_back(SBX_TRY(services_.filters.get(Filters::Kind::OneUser)));
  const auto create_directories = [this] {
    return volumes_.create([this](const std::string& source, const volumes::Directory& empty) {
      return services_.checkpoints->copy_writable(source, empty);
    });
  };
  link::Launcher& launcher = *services_.launcher;
  // Empty directories are made while the daemon starts, but copies would hold up the launcher.
  const bool prefilled = !has_image && !pool_->config.checkpoint.empty();
  const bool copies = prefilled || (!has_image && !pool_->config.writable.empty());
  if (copies) SBX_TRY(create_directories());
  if (prefilled) SBX_TRY(services_.checkpoints->prefill(*this));
  auto made =
      launcher.create(recipe, id_, [&] { return copies ? Status() : create_directories(); });
  if (!made && made.error().step == "user") return invalid(made.error().message);
  link::Started started = SBX_TRY(std::move(made));
  first_keeper_ = std::move(started.keeper);
  daemon_ =
      std::make_shared<link::Daemon>(*services_.loop, std::move(started.socket),
                                     std::move(started.pidfd), services_.config.daemon_patience);
  limiter_ = std::make_shared<limits::Limiter>(limits::Limiter::Parts{
      *services_.loop, *services_.watcher, daemon_,
      limits::Cgroup(started.cgroup, launcher.abilities().controllers),
      [&launcher](int dir, const std::string& name, int flags) {
        return launcher.open_locked(dir, name, flags);
      },
      services_.config.disk_floor.value_or(0),
      [&services = services_] { return services.checkpoints->start_dropping_caches(); },
      [weak = weak_from_this()](pid_t keeper, const char* reason) {
        const auto self = weak.lock();
        return self && self->runner_->kill_command(keeper, reason);
      },
      [&services = services_, others = has_image && launcher.images().ids.has_others()](
          const auto& work) { return as_owner_if(services, others, work); }});
  return limiter_->apply(pool_->config.settings.limits);
}

Status Sandbox::connect() {
  runner_ = std::make_shared<exec::Runner>(*services_.loop, daemon_,
                                           std::make_shared<LimiterHooks>(limiter_));
  const config::SandboxSettings& defaults = pool_->config.settings;
  runner_->setting = {pool_->environment(defaults, volumes_), defaults.workdir, pool_->root.shell};
  if (volumes_.image() != nullptr) {
    runner_->setting.workdir = volumes_.start().workdir;
    runner_->setting.shell = volumes_.stack().own.shell;
    runner_->setting.user = volumes_.start().user;
  }
  SBX_TRY(runner_->adopt_keeper(std::move(first_keeper_)));
  return daemon_->listen([this](const Error& why) {
    crash_ = why.message;
    if (state_ == State::Ready) pool_->pool->forget(*this);
    close("crashed");
  });
}

void Sandbox::tear_down() {
  const auto self = shared_from_this();
  const std::string turn = owner_ ? owner_->tenant().name() : turn_of(*pool_);
  const auto remove = [self, turn]() -> Status {
    self->network_.close();
    if (self->daemon_) {
      // Pid 1 ends last. A process stuck in the kernel may outlast this wait; its files then stay.
      if (!link::kill_and_wait(self->daemon_->pidfd(), 60)) return {};
      self->limiter_->cgroup().remove();
    }
    if (self->stored_files_) self->services_.checkpoints->release(*self);
    self->volumes_.release();
    return remove_scratch(self->services_, self->volumes_, turn);
  };
  loop::offload(
      *services_.loop, services_.cleaners, remove,
      [self](const Status&) {
        if (self->daemon_) self->daemon_->release_pidfd();
        self->services_.observer.on_ended(*self);
        self->account_.reset();
        if (self->has_place_) self->pool_->pool->release();
        self->state_ = State::Gone;
        for (const loop::Task& task : std::exchange(self->after_gone_, {})) task();
        self->services_.observer.on_gone(*self);
      },
      turn);
}

}  // namespace sbx::instance
