#include "instance/claim.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "instance/checkpoints.hpp"
#include "instance/images.hpp"
#include "instance/roots.hpp"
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
    // A pool's image has a workdir of its own, and a fixed bound on its processes.
    const bool may_differ =
        claim_->pool->config.may_have_image() &&
        (!plan_.is_plain() || wanted_.has_workdir != claim_->pool->config.settings.has_workdir);
    if (!plan_.has(kHostPaths | kStoredFiles | kImage) && !may_differ) return acquire();
    if (!forks_image()) return prepare_on(usual_workers(), true);
    // Its root cannot start before it has the parent's files.
    claim_->take_parents_turn([self = shared_from_this()](const Status& status) {
      status ? self->prepare_on(self->usual_workers(), false) : self->fail(status.error());
    });
  }

 private:
  [[nodiscard]] const limits::Limits& pools_limits() const {
    return claim_->pool->config.settings.limits;
  }

  [[nodiscard]] bool forks_image() const {
    const Sandbox* parent = claim_->files ? claim_->files->parent.get() : nullptr;
    return parent != nullptr && parent->volumes().image() != nullptr;
  }

  loop::Workers& usual_workers() {
    return plan_.has(kStoredFiles) ? services_.long_workers : services_.starters;
  }

  void on_worker(std::function<Status()> work, loop::Task next) {
    loop::offload(
        *services_.loop, usual_workers(), std::move(work),
        [self = shared_from_this(), next = std::move(next)](const Status& status) {
          status ? next() : self->fail(status.error());
        },
        claim_->caller->tenant().name());
  }

  // A pull has workers of its own, so that it holds up no other claim.
  void prepare_on(loop::Workers& workers, bool in_a_hurry) {
    loop::offload(
        *services_.loop, workers, [this, in_a_hurry] { return prepare(in_a_hurry); },
        [self = shared_from_this()](const Status& status) {
          if (status) return self->acquire();
          const std::string& step = status.error().step;
          if (step != kImageNotReady && step != kTooManyPulls) return self->fail(status.error());
          self->prepare_on(self->services_.image_workers, false);
        },
        claim_->caller->tenant().name());
  }

  // The claim may have waited, while its tenant's name passed to another.
  Status check_not_revoked() {
    return claim_->caller->revoked() ? claim_->caller->check(control::Scope::Any) : Status();
  }

  // What can fail without costing the pool a member.
  Status prepare(bool in_a_hurry) {
    SBX_TRY(check_not_revoked());
    if (plan_.has(kStoredFiles)) SBX_TRY(services_.checkpoints->prepare(*claim_));
    auto start = services_.roots->of_claim(*claim_, in_a_hurry);
    // It goes to the back of the workers' queue, so that other tenants' pulls are not kept waiting.
    if (!start && start.error().step == kTooManyPulls) {
      if (claim_->abandoned()) return loop::cancelled_error();
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    own_ = SBX_TRY(std::move(start));
    const std::string& workdir = own_ ? own_->workdir : wanted_.workdir;
    paths_ =
        SBX_TRY(volumes::ClaimedPaths::resolve(claim_->options.directory, workdir, wanted_.mounts));
    if (claim_->pool->found_image && own_ == claim_->pool->image) own_.reset();
    return {};
  }

  // Empty if one of the pool's members will do.
  pool::Pool::Provider own_provider() {
    if (!own_) return {};
    return [self = shared_from_this()](pool::Pool::Provided done) {
      Sandbox::provide(self->services_, self->claim_->pool, self->own_, std::move(done));
    };
  }

  void acquire() {
    if (forks_image()) claim_->files->parents_turn.reset();
    const auto& pool = claim_->pool->pool;
    const std::uint64_t number = pool->acquire(claim_->caller->tenant().name(),
                                               claim_->options.wait, granter(), own_provider());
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
    if (const volumes::Volumes& volumes = sandbox_->volumes(); volumes.image() != nullptr)
      claim_->options.settings.workdir = volumes.start().workdir;
    sandbox_->assign(claim_->caller, claim_->options, grant.warm);
    hold_ = sandbox_->hold();
    // One that was started for this claim has only just answered.
    if (plan_.leaves_member() && (!grant.warm || sandbox_->daemon()->known_alive())) return open();
    // The round trip proves that it lives, before anything is put into it.
    sandbox_->daemon()->call(wire::Bind{}, [self = shared_from_this()](const auto& answer) {
      if (!answer) return self->replace_or_fail(answer.error());
      if (self->plan_.leaves_member()) return self->open();
      const auto proceed = [self](const Status& status) {
        if (!status) return self->fail(status.error());
        self->on_worker([raw = self.get()] { return raw->equip(); },
                        [raw = self.get()] { raw->renew_processes(); });
      };
      const auto& take_turn = self->claim_->take_parents_turn;
      take_turn && !self->forks_image() ? take_turn(proceed) : proceed({});
    });
  }

  void replace_or_fail(const Error& error) {
    // Any number of ready members may have died together, but a new one that dies gets one more
    // try.
    if (services_.closing || (!sandbox_->warm() && std::exchange(retried_, true)))
      return fail(error);
    std::exchange(sandbox_, nullptr)->give_up_place();
    hold_.reset();
    claim_->pool->pool->replace(granter(), own_provider());
  }

  Status equip() {
    SBX_TRY(check_not_revoked());
    const Sandbox* parent = claim_->files ? claim_->files->parent.get() : nullptr;
    if (sandbox_->volumes().image() != nullptr && claim_->covers_workdir())
      SBX_TRY(sandbox_->volumes().add_workspace());
    sandbox_->volumes().place_workspace(wanted_.workdir, paths_,
                                        parent != nullptr ? &parent->volumes() : nullptr);
    if (plan_.has(kStoredFiles)) SBX_TRY(fill());
    if (plan_.has(kMounts)) SBX_TRY(change_mounts());
    if (plan_.has(kLimits)) SBX_TRY(change_limits());
    if (plan_.has(kNetwork)) SBX_TRY(sandbox_->open_network());
    return {};
  }

  Status fill() {
    const StoredFiles& files = *claim_->files;
    rules_.give_workdir = files.workspace && !files.workspace->exists() && !files.has_workspace &&
                          paths_.directory.empty();
    if (claim_->workspace_quota) sandbox_->limiter().share_disk(*claim_->workspace_quota);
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
    SBX_TRY(volumes.open_shared(sandbox_->daemon()->pidfd()));
    if (!claim_->pool->config.checkpoint.empty() && volumes.image() == nullptr)
      volumes.remove_replaced();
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
    rules_.writable = isolation::writable_paths(sandbox_->volumes().mounts(),
                                                sandbox_->volumes().image() != nullptr);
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
    sandbox_->runner().setting.workdir = wanted_.workdir;
    if (plan_.has(kEnvironment)) sandbox_->compose_environment();
    claim_->files.reset();
    own_.reset();
    sandbox_->open(std::move(claim_->account));
    claim_->on_opened(*claim_, *sandbox_);
    hold_.reset();
    const auto unwanted = [sandbox = sandbox_, loop = services_.loop] {
      loop->post([sandbox] { sandbox->close("requested"); });
    };
    claim_->reply.done({.delivery = std::make_shared<loop::Delivery>(loop::Delivery::Kind::Sandbox,
                                                                     sandbox_, unwanted)});
  }

  // A step whose sandbox was closed under it fails with whatever it met then.
  [[nodiscard]] Error cause_of(const Error& error) const {
    if (services_.closing) return runtime_closed();
    const bool was_closed = sandbox_ && sandbox_->close_reason() != nullptr;
    return was_closed && error.number == ESRCH ? sandbox_->closed_error() : error;
  }

  // Only once all is given back, so that the caller can try again at once.
  void fail(const Error& error) {
    claim_->account.reset();
    claim_->files.reset();
    own_.reset();
    hold_.reset();
    const auto tell = [reply = claim_->reply, cause = cause_of(error)] { reply.fail(cause); };
    sandbox_ ? sandbox_->close("requested", tell) : tell();
  }

  Services& services_;
  std::shared_ptr<Claim> claim_;
  const config::ClaimPlan& plan_;
  const config::SandboxSettings& wanted_;
  volumes::ClaimedPaths paths_;
  std::optional<volumes::ImageStart> own_;  // if its root is not that of the pool's members
  wire::Bind rules_;
  std::shared_ptr<Sandbox> sandbox_;
  Hold hold_;
  bool retried_ = false;
};

}  // namespace

bool Claim::covers_workdir() const {
  return !options.directory.empty() || !options.workspace.empty() ||
         (files && files->has_workspace);
}

void carry_out(Services& services, std::shared_ptr<Claim> claim) {
  services.loop->dispatch(
      [claiming = std::make_shared<Claiming>(services, std::move(claim))] { claiming->begin(); });
}

}  // namespace sbx::instance
