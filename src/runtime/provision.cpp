// How a sandbox is made, and unmade.
#include "base/text.hpp"
#include "base/tree.hpp"
#include "runtime/checkpoints/checkpoints.hpp"
#include "runtime/control/gate.hpp"
#include "runtime/network/network.hpp"
#include "runtime/runtime.hpp"
#include "runtime/sessions/sessions.hpp"
#include "volumes/entries.hpp"
#include "volumes/java.hpp"
#include "volumes/own_files.hpp"
#include "volumes/startup_files.hpp"

namespace sbx::runtime {
namespace {

class LimiterHooks : public exec::LimitHooks {
 public:
  explicit LimiterHooks(std::shared_ptr<limits::Limiter> limiter) : limiter_(std::move(limiter)) {}
  wire::ProcessLimits limits(bool long_lived) override {
    return limiter_->process_limits(long_lived);
  }
  std::uint64_t begin() override { return limiter_->begin(); }
  void judge(std::uint64_t begun, loop::Ending ending,
             std::function<void(loop::Ending)> done) override {
    limiter_->judge(begun, std::move(ending), std::move(done));
  }
  void set_busy(bool busy) override { limiter_->set_busy(busy); }

 private:
  std::shared_ptr<limits::Limiter> limiter_;
};

}  // namespace

Sandbox::Sandbox(Runtime& of, std::shared_ptr<Profile> from, std::string name)
    : runtime(of),
      profile(std::move(from)),
      id(std::move(name)),
      scratch(of.state().scratch() + "/" + id) {}

void Sandbox::provide(Runtime& runtime, const std::shared_ptr<Profile>& profile,
                      pool::Pool::Provided done) {
  const auto name = random_hex(8);
  const auto sandbox = std::make_shared<Sandbox>(runtime, profile, "sb-" + (name ? *name : ""));
  runtime.adopt(sandbox);
  // The hold keeps a runtime that closes meanwhile from tearing down what is half made.
  const auto finish = [sandbox, done = std::move(done), hold = sandbox->hold()](Status made) {
    if (made && sandbox->runtime.closing()) made = runtime_closed();
    if (made) made = sandbox->connect();
    if (!made) {
      sandbox->discard();
      return done(made.error());
    }
    prestart_sessions(*sandbox, [sandbox, done](Status started) {
      if (started && sandbox->close_reason() != nullptr) started = sandbox->closed_error();
      if (!started) sandbox->discard();
      done(started ? Result<std::shared_ptr<pool::Member>>(sandbox) : started.error());
    });
    sandbox->runner->prepare();
  };
  runtime.offload(
      runtime.starters(),
      [sandbox, name]() -> Status {
        SBX_TRY(name);
        return sandbox->make();
      },
      finish);
}

Status Sandbox::fill_writable(const Tree& tree, const isolation::Entry& machine_id) {
  const std::string& rootfs = profile->config.rootfs;
  // A copy of the host's own would hold all that its administrator wrote.
  if (rootfs.empty() && tree.inside == "/etc")
    return volumes::write_entries(tree.path, tree.inside, SBX_TRY(runtime.etc().entries()),
                                  runtime.identity());
  SBX_TRY(runtime.checkpoints().copy_writable(rootfs + tree.inside, tree));
  // The copy covers these, so it has to hold them.
  std::vector<isolation::Entry> own = profile->own_entries;
  own.push_back(machine_id);
  return volumes::write_entries(tree.path, tree.inside, own, runtime.identity());
}

Status Sandbox::make_scratch(const isolation::Entry& machine_id) {
  SBX_TRY(check(::mkdir(scratch.c_str(), 0700), "mkdir", scratch));
  for (const Tree& tree : trees) SBX_TRY(runtime.make_sandbox_directory(tree.path, 0755));
  for (const char* name : {"/tmp", "/var-tmp"})
    SBX_TRY(runtime.make_sandbox_directory(scratch + name, 01777));
  const PoolConfig& config = profile->config;
  auto further = trees.begin() + 2;
  for (const std::string& path : config.writable) {
    const Tree& tree = path == config.settings.workdir ? trees.front() : *further++;
    SBX_TRY(fill_writable(tree, machine_id));
  }
  volumes::add_startup_files(trees[1].path, runtime.identity());
  return {};
}

Status Sandbox::make() {
  const PoolConfig& config = profile->config;
  trees = {{"workspace", config.settings.workdir, scratch + "/workspace"},
           {"home", isolation::kHome, scratch + "/home"}};
  for (const std::string& path : config.writable) {
    // A writable path that is also the workdir is the workspace's first content.
    if (path != config.settings.workdir)
      trees.push_back({path, path, scratch + "/writable-" + std::to_string(trees.size())});
  }
  mounts = arrange_mounts(runtime, scratch, trees, profile->mounts);
  if (config.rootfs.empty()) {
    isolation::add_package_data(mounts);
    SBX_TRY(runtime.etc().refresh());
  }
  isolation::Recipe recipe = profile->recipe;
  const isolation::Entry machine_id = SBX_TRY(volumes::new_machine_id());
  recipe.entries.push_back(machine_id);
  // Looked for each time, since the host may add or remove a JDK.
  volumes::JavaWrapper java(runtime.state().scratch(), profile->shell);
  SBX_TRY(java.add_system(config.rootfs));
  java.apply(recipe.entries, recipe.mounts);
  recipe.mounts.insert(recipe.mounts.end(), mounts.begin(), mounts.end());

  link::Launcher& launcher = runtime.launcher();
  // Empty directories are made while the daemon starts, but copies would hold up the launcher.
  const bool copies = !config.writable.empty();
  if (copies) SBX_TRY(make_scratch(machine_id));
  link::Started started = SBX_TRY(
      launcher.create(recipe, id, [&] { return copies ? Status() : make_scratch(machine_id); }));
  first_keeper_ = std::move(started.keeper);
  daemon =
      std::make_shared<link::Daemon>(runtime.loop(), std::move(started.socket),
                                     std::move(started.pidfd), runtime.config().daemon_patience);
  limiter = std::make_shared<limits::Limiter>(
      limits::Limiter::Parts{runtime.loop(), runtime.watcher(), daemon,
                             limits::Cgroup(started.cgroup, launcher.abilities().controllers),
                             [&launcher](int dir, const std::string& name, int flags) {
                               return launcher.open_locked(dir, name, flags);
                             },
                             runtime.config().disk_floor.value_or(0),
                             [weak = weak_from_this()](pid_t keeper, const char* reason) {
                               const auto self = weak.lock();
                               return self && self->runner->kill_command(keeper, reason);
                             }});
  return limiter->apply(config.settings.limits);
}

Status Sandbox::write_temporary_links() const {
  for (const isolation::Mount& mount : mounts) {
    if (isolation::is_temporary(mount))
      SBX_TRY(volumes::write_entries(mount.source, mount.target, links, runtime.identity()));
  }
  return {};
}

Status Sandbox::connect() {
  runner = std::make_shared<exec::Runner>(runtime.loop(), daemon,
                                          std::make_shared<LimiterHooks>(limiter));
  const SandboxSettings& defaults = profile->config.settings;
  runner->setting = {compose_environment(*profile, defaults, {}), defaults.workdir, profile->shell};
  SBX_TRY(runner->adopt_keeper(std::move(first_keeper_)));
  return daemon->listen([this](const Error& why) {
    crash_ = why.message;
    if (stage_ == Stage::Ready) profile->pool->forget(*this);
    close("crashed");
  });
}

void Sandbox::tear_down() {
  tearing_down_ = true;
  const auto self = shared_from_this();
  const auto remove = [self]() -> Status {
    close_network(*self);
    if (self->daemon) {
      // Pid 1 ends last. A process stuck in the kernel may outlast this wait; its files then stay.
      if (!link::kill_and_wait(self->daemon->pidfd(), 60)) return {};
      self->limiter->cgroup().remove();
    }
    self->runtime.checkpoints().release(*self);
    return remove_tree(AT_FDCWD, self->scratch);
  };
  runtime.offload(runtime.cleaners(), remove, [self](const Status&) {
    if (self->daemon) self->daemon->release_pidfd();
    if (self->stage_ == Stage::Open) self->runtime.gate().closed(*self);
    self->record.reset();
    if (self->stage_ != Stage::Ready) self->profile->pool->release();
    self->gone_ = true;
    for (const loop::Task& task : std::exchange(self->after_gone_, {})) task();
    self->runtime.forget(*self);
  });
}

}  // namespace sbx::runtime
