#include "instance/claim.hpp"

#include <algorithm>

#include "instance/checkpoints.hpp"
#include "isolation/filter.hpp"

namespace sbx::instance {
namespace {

using enum config::ClaimStep;

// Each step runs on the loop, and sends what would block to a worker. A plain claim never leaves
// the loop.
class Claiming : public std::enable_shared_from_this<Claiming> {
 public:
  Claiming(Services& services, std::shared_ptr<Claim> claim)
      : services_(services),
        claim_(std::move(claim)),
        plan_(claim_->plan),
        wanted_(claim_->options.settings) {}

  void begin() {
    if (!plan_.has(kHostPaths | kStoredFiles)) return acquire();
    on_worker([this] { return prepare(); }, [this] { acquire(); });
  }

 private:
  [[nodiscard]] const limits::Limits& pools_limits() const {
    return claim_->pool->config.settings.limits;
  }

  void on_worker(std::function<Status()> work, loop::Task next) {
    loop::offload(
        *services_.loop, plan_.has(kStoredFiles) ? services_.long_workers : services_.starters,
        std::move(work), [self = shared_from_this(), next = std::move(next)](const Status& status) {
          status ? next() : self->fail(status.error());
        });
  }

  // The claim may have waited, while its tenant's name passed to another.
  Status check_not_revoked() {
    return claim_->caller->revoked() ? claim_->caller->check(control::Scope::Any) : Status();
  }

  // What can fail without costing the pool a member.
  Status prepare() {
    SBX_TRY(check_not_revoked());
    paths_ = SBX_TRY(
        volumes::ClaimedPaths::resolve(claim_->options.directory, wanted_.workdir, wanted_.mounts));
    return plan_.has(kStoredFiles) ? services_.checkpoints->prepare(*claim_) : Status();
  }

  void acquire() {
    const auto& pool = claim_->pool->pool;
    const std::uint64_t number =
        pool->acquire(claim_->caller->tenant().name(), claim_->options.wait, granter());
    claim_->reply.on_cancel([weak = std::weak_ptr(pool), number] {
      if (const auto alive = weak.lock()) alive->withdraw(number);
    });
  }

  pool::Pool::Granted granter() {
    return [self = shared_from_this()](Result<pool::Grant> grant) {
      grant ? self->bind(*grant) : self->fail(grant.error());
    };
  }

  void bind(const pool::Grant& grant) {
    sandbox_ = std::static_pointer_cast<Sandbox>(grant.member);
    sandbox_->assign(claim_->caller, claim_->options, grant.warm);
    hold_ = sandbox_->hold();
    // One that was started for this claim has only just answered.
    if (plan_.is_plain() && (!grant.warm || sandbox_->daemon()->known_alive())) return open();
    // The round trip proves that it lives, before anything is put into it.
    sandbox_->daemon()->call(wire::Bind{}, [self = shared_from_this()](const auto& answer) {
      if (!answer) return self->replace_or_fail(answer.error());
      if (self->plan_.is_plain()) return self->open();
      const auto proceed = [self](const Status& status) {
        if (!status) return self->fail(status.error());
        self->on_worker([raw = self.get()] { return raw->equip(); },
                        [raw = self.get()] { raw->renew_processes(); });
      };
      self->claim_->before_fill ? self->claim_->before_fill(proceed) : proceed({});
    });
  }

  void replace_or_fail(const Error& error) {
    // Any number of ready members may have died together, but a new one that dies gets one more
    // try.
    if (services_.closing || (!sandbox_->warm() && std::exchange(retried_, true)))
      return fail(error);
    std::exchange(sandbox_, nullptr)->give_up_place();
    hold_.reset();
    claim_->pool->pool->replace(granter());
  }

  Status equip() {
    SBX_TRY(check_not_revoked());
    const Sandbox* parent = claim_->files ? claim_->files->parent.get() : nullptr;
    sandbox_->volumes().place_workspace(wanted_.workdir, paths_,
                                        parent != nullptr ? &parent->volumes() : nullptr);
    if (plan_.has(kStoredFiles)) SBX_TRY(fill());
    if (plan_.has(kMounts)) SBX_TRY(change_mounts());
    if (plan_.has(kLimits)) SBX_TRY(change_limits());
    if (plan_.has(kNetwork)) SBX_TRY(sandbox_->network());
    return {};
  }

  Status fill() {
    sandbox_->adopt_stored_files(claim_->files);
    return sandbox_->volumes().refill(
        [this] { return services_.checkpoints->fill(*claim_, *sandbox_); });
  }

  Status change_mounts() {
    volumes::Volumes& volumes = sandbox_->volumes();
    const bool wrote_to_host = volumes::writes_to_host(volumes.mounts());
    isolation::Changes changes = SBX_TRY(volumes.rearrange(paths_, wanted_.tools));
    changes.switches = services_.config.switches;
    if (wanted_.limits.shm_size() != pools_limits().shm_size())
      changes.shm_size = wanted_.limits.shm_size();
    rules_.rearm = std::ranges::any_of(changes.mounts, &isolation::Mount::writable);
    if (volumes::writes_to_host(volumes.mounts()) && !wrote_to_host)
      rules_.filter = SBX_TRY(services_.filters.get(Filters::Kind::SetId));
    if (!changes.mounts.empty() || !changes.entries.empty() || changes.shm_size != 0)
      SBX_TRY(services_.launcher->attach(sandbox_->daemon()->pidfd(), changes));
    return volumes.write_unsaved_files();
  }

  Status change_limits() {
    rules_.rearm = rules_.rearm || wanted_.limits.disk != pools_limits().disk;
    return sandbox_->limiter().apply(wanted_.limits);
  }

  // A process that was started ahead has the pool's limits, tools, filter and Landlock rules.
  void renew_processes() {
    if (rules_.rearm || plan_.has(kNewProcesses))
      sandbox_->close_sessions({Code::Closed, "the claim needs another interpreter"});
    if (!rules_.rearm) return open();
    rules_.writable = isolation::writable_paths(sandbox_->volumes().mounts(), false);
    rules_.command_filter = isolation::compile_allocation_filter(wanted_.limits.disk);
    sandbox_->runner().drop_keepers();
    sandbox_->daemon()->call(rules_, [self = shared_from_this()](const auto& answer) {
      answer ? self->open() : self->fail(answer.error());
    });
    sandbox_->runner().prepare();
  }

  void open() {
    if (sandbox_->close_reason() != nullptr) return fail(sandbox_->closed_error());
    if (claim_->reply.cancelled()) return fail(loop::cancelled_error());
    exec::Setting& setting = sandbox_->runner().setting;
    setting.workdir = wanted_.workdir;
    if (plan_.has(kEnvironment))
      setting.env = claim_->pool->environment(wanted_, sandbox_->volumes().tools());
    claim_->files.reset();
    sandbox_->open(std::move(claim_->account));
    claim_->on_opened(*claim_, *sandbox_);
    hold_.reset();
    const auto unwanted = [sandbox = sandbox_, loop = services_.loop] {
      loop->post([sandbox] { sandbox->close("requested"); });
    };
    claim_->reply.done({.delivery = std::make_shared<loop::Delivery>(loop::Delivery::Kind::Sandbox,
                                                                     sandbox_, unwanted)});
  }

  // Only once all is given back, so that the caller can try again at once.
  void fail(const Error& error) {
    claim_->account.reset();
    claim_->files.reset();
    hold_.reset();
    const auto tell = [reply = claim_->reply, error] { reply.fail(error); };
    sandbox_ ? sandbox_->close("requested", tell) : tell();
  }

  Services& services_;
  std::shared_ptr<Claim> claim_;
  const config::ClaimPlan& plan_;
  const config::SandboxSettings& wanted_;
  volumes::ClaimedPaths paths_;
  wire::Bind rules_;
  std::shared_ptr<Sandbox> sandbox_;
  Hold hold_;
  bool retried_ = false;
};

}  // namespace

void carry_out(Services& services, std::shared_ptr<Claim> claim) {
  services.loop->dispatch(
      [claiming = std::make_shared<Claiming>(services, std::move(claim))] { claiming->begin(); });
}

}  // namespace sbx::instance
