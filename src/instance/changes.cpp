// How a sandbox changes while it runs: its options, and its pause.
#include "instance/sandbox.hpp"
#include "instance/trust.hpp"

namespace sbx::instance {

std::shared_ptr<const config::ClaimOptions> Sandbox::options() const {
  const std::lock_guard lock(options_mutex_);
  return options_;
}

void Sandbox::set_options(config::ClaimOptions options) {
  auto shared = std::make_shared<const config::ClaimOptions>(std::move(options));
  const std::lock_guard lock(options_mutex_);
  options_.swap(shared);
}

Status Sandbox::open_network() { return set_access(options()->access); }

// Only its last step changes what the sandbox can reach.
Status Sandbox::set_access(const net::Access& access) {
  if (access.empty() && !network_.get()) return {};
  net::Network* opened = SBX_TRY(network());
  if (!access.secrets.empty() && !has_authority_) {
    trust_ = SBX_TRY(install_authority(*this, SBX_TRY(opened->certificate())));
    has_authority_ = true;
  }
  const Status set = opened->set_access(access);
  return set ? set : set.error().within("open the sandbox's network");
}

Status Sandbox::renew_trust() {
  const std::lock_guard lock(updating_);
  if (!has_authority_ || volumes_.image() == nullptr) return {};
  exec::Environment renewed =
      SBX_TRY(install_authority(*this, SBX_TRY(SBX_TRY(network())->certificate())));
  trust_.swap(renewed);
  if (trust_ != renewed) services_.loop->call([this] { compose_environment(); });
  return {};
}

Status Sandbox::update(const config::ClaimOptions& changes) {
  const std::lock_guard lock(updating_);
  config::ClaimOptions next = SBX_TRY(options()->updated(changes));
  const bool has_secrets = changes.given.contains("secrets");
  if (has_secrets || changes.given.contains("allow")) SBX_TRY(set_access(next.access));
  services_.loop->call([&] {
    set_options(std::move(next));
    if (has_secrets) compose_environment();
    start_timers();
  });
  return {};
}

void Sandbox::compose_environment() {
  const config::SandboxSettings& claimed = options_->settings;
  exec::Environment env = pool_->environment(claimed, volumes_);
  for (const auto& [name, value] : trust_) {
    if (!claimed.env.contains(name) && !pool_->config.settings.env.contains(name))
      env[name] = value;
  }
  for (const auto& [name, secret] : options_->access.secrets.by_name())
    env[name] = secret.placeholder;
  runner_->setting.env = std::move(env);
}

Status Sandbox::set_paused(bool paused) {
  if (paused == paused_) return {};
  if (const Status set = limiter_->set_frozen(paused); !set) {
    if (paused) (void)limiter_->set_frozen(false);
    return set;
  }
  services_.loop->call([&] {
    paused_ = paused;
    runner_->clock()->set_stopped(paused);
    for (loop::Task& task : std::exchange(after_pause_, {})) take_running_turn(std::move(task));
  });
  return {};
}

void Sandbox::take_running_turn(loop::Task task) {
  const loop::Reply nobody(std::make_shared<loop::Operation>(services_.loop));
  submit(nobody, Turn::Shared, [this, task = std::move(task)](const Hold&) {
    paused_ ? after_pause_.push_back(task) : task();
  });
}

}  // namespace sbx::instance
