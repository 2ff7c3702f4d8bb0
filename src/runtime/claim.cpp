#include "runtime/claim.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "isolation/filter.hpp"
#include "isolation/root.hpp"
#include "runtime/checkpoints/checkpoints.hpp"
#include "runtime/control/gate.hpp"
#include "runtime/network/network.hpp"
#include "runtime/runtime.hpp"
#include "runtime/sessions/sessions.hpp"
#include "volumes/own_files.hpp"
#include "volumes/project.hpp"
#include "volumes/startup_files.hpp"

namespace sbx::runtime {
namespace {

// The fewest changes that turn one arrangement into the other. A mount beneath one that comes or
// goes has to be made again.
isolation::Changes changes_between(const std::vector<isolation::Mount>& before,
                                   const std::vector<isolation::Mount>& after) {
  std::vector<std::string> disturbed;
  for (const auto& [these, those] : {std::pair{&before, &after}, {&after, &before}}) {
    for (const isolation::Mount& mount : *these) {
      if (std::ranges::find(*those, mount) == those->end()) disturbed.push_back(mount.target);
    }
  }
  const auto affected = [&](const isolation::Mount& mount) {
    return std::ranges::any_of(disturbed, [&](const std::string& path) {
      return isolation::is_beneath(mount.target, path);
    });
  };
  isolation::Changes changes;
  for (auto mount = before.rbegin(); mount != before.rend(); ++mount) {
    if (affected(*mount)) changes.unmount.push_back(mount->target);
  }
  std::ranges::copy_if(after, std::back_inserter(changes.mounts), affected);
  return changes;
}

// Each step runs on the loop, and sends what would block to a worker. A claim that changes nothing
// but the environment never leaves the loop.
class Claiming : public std::enable_shared_from_this<Claiming> {
 public:
  explicit Claiming(std::shared_ptr<Claim> claim)
      : claim_(std::move(claim)),
        runtime_(claim_->call.runtime),
        options_(claim_->options),
        wanted_(options_.settings) {}

  void begin() {
    if (!has_stored_files() && !has_host_paths()) return acquire();
    on_worker([this] { return plan(); }, [this] { acquire(); });
  }

 private:
  [[nodiscard]] bool has_stored_files() const {
    return claim_->files || !options_.workspace.empty() || !options_.checkpoint.empty();
  }
  [[nodiscard]] bool has_host_paths() const {
    return !options_.directory.empty() || !wanted_.mounts.empty() || !wanted_.tools.empty();
  }
  [[nodiscard]] const SandboxSettings& defaults() const { return claim_->profile->config.settings; }

  void on_worker(std::function<Status()> work, loop::Task next) {
    runtime_.offload(has_stored_files() ? runtime_.long_workers() : runtime_.starters(),
                     std::move(work),
                     [self = shared_from_this(), next = std::move(next)](const Status& status) {
                       status ? next() : self->fail(status.error());
                     });
  }

  // The claim may have waited, while its tenant's name passed to another.
  Status check_not_revoked() {
    return claim_->call.caller->revoked() ? claim_->call.caller->check(control::Scope::Any)
                                          : Status();
  }

  // What can fail without costing the pool a member.
  Status plan() {
    SBX_TRY(check_not_revoked());
    for (const isolation::Mount& mount : wanted_.mounts)
      further_.push_back(SBX_TRY(volumes::resolve_mount("mount source", mount)));
    if (!options_.directory.empty()) {
      const isolation::Mount mount{
          .source = options_.directory, .target = wanted_.workdir, .writable = true};
      further_.insert(further_.begin(), SBX_TRY(volumes::resolve_mount("directory", mount)));
      directory_ = further_.front().source;
      SBX_TRY(volumes::real_path("directory", directory_ + "/."));
    }
    for (const isolation::Mount& open : further_) {
      for (const isolation::Mount& mount : wanted_.mounts) {
        if (open.writable) SBX_TRY(volumes::check_not_led_out(mount.source, open.source));
      }
    }
    return has_stored_files() ? runtime_.checkpoints().prepare(*claim_) : Status();
  }

  void acquire() {
    const auto& pool = claim_->profile->pool;
    const std::uint64_t number =
        pool->acquire(claim_->call.caller->tenant().name(), options_.wait, granter());
    claim_->call.reply.on_cancel([weak = std::weak_ptr(pool), number] {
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
    sandbox_->leave_pool();
    sandbox_->warm = grant.warm;
    sandbox_->owner = claim_->call.caller;
    sandbox_->options = options_;
    const bool plain = !has_stored_files() && !has_host_paths() && options_.access.empty() &&
                       wanted_.workdir == defaults().workdir && wanted_.limits == defaults().limits;
    hold_ = sandbox_->hold();
    // One that was started for this claim has only just answered.
    if (plain && (!grant.warm || sandbox_->daemon->known_alive())) return open();
    // The round trip proves that it lives, before anything is put into it.
    sandbox_->daemon->call(wire::Bind{}, [self = shared_from_this(), plain](const auto& answer) {
      if (!answer) return self->replace_or_fail(answer.error());
      if (plain) return self->open();
      const auto proceed = [self](const Status& status) {
        if (!status) return self->fail(status.error());
        self->on_worker([raw = self.get()] { return raw->furnish(); },
                        [raw = self.get()] { raw->rearm(); });
      };
      self->claim_->before_fill ? self->claim_->before_fill(proceed) : proceed({});
    });
  }

  void replace_or_fail(const Error& error) {
    // Any number of ready members may have died together, but a new one that dies gets one more
    // try.
    if (runtime_.closing() || (!sandbox_->warm && std::exchange(retried_, true)))
      return fail(error);
    std::exchange(sandbox_, nullptr)->disown();
    hold_.reset();
    claim_->profile->pool->replace(granter());
  }

  Status furnish() {
    SBX_TRY(check_not_revoked());
    Sandbox& sandbox = *sandbox_;
    sandbox.trees.front().inside = wanted_.workdir;
    if (!directory_.empty())
      sandbox.trees.front() = {"workspace", wanted_.workdir, directory_, true};
    sandbox.files = claim_->files;
    const Sandbox* parent = sandbox.files ? sandbox.files->parent.get() : nullptr;
    sandbox.host_path = parent != nullptr ? parent->host_path : directory_;
    if (parent != nullptr) sandbox.project_mounts = parent->project_mounts;
    if (has_stored_files()) {
      volumes::remove_startup_files(sandbox.trees[1].path, sandbox.mounts);
      SBX_TRY(runtime_.checkpoints().fill(*claim_, sandbox));
      volumes::add_startup_files(sandbox.trees[1].path, runtime_.identity());
    }

    std::vector<isolation::Mount> further = claim_->profile->mounts;
    further.insert(further.end(), further_.begin(), further_.end());
    const Profile& pool = *claim_->profile;
    tools_ = SBX_TRY(volumes::resolve_tools(
        wanted_.tools, {sandbox.scratch, !pool.config.rootfs.empty(), pool.shell, further}));
    further.insert(further.end(), tools_.mounts.begin(), tools_.mounts.end());
    if (has_stored_files() || !directory_.empty()) support_project(further);
    auto mounts = arrange_mounts(runtime_, sandbox.scratch, sandbox.trees, std::move(further));
    if (pool.config.rootfs.empty()) isolation::add_package_data(mounts);
    isolation::Changes changes = changes_between(sandbox.mounts, mounts);
    isolation::unshare_sections(claim_->profile->recipe, changes);
    changes.entries.insert(changes.entries.end(), tools_.entries.begin(), tools_.entries.end());
    for (const isolation::Entry& link : sandbox.links) {
      if (volumes::is_covered(mounts, link.path)) continue;
      const std::string parent = link.path.substr(0, link.path.rfind('/'));
      if (!parent.empty()) changes.entries.push_back({isolation::Entry::Kind::Directory, parent});
      changes.entries.push_back(link);
    }
    changes.switches = runtime_.config().switches;
    if (wanted_.limits.shm_size() != defaults().limits.shm_size())
      changes.shm_size = wanted_.limits.shm_size();

    rules_.rearm = std::ranges::any_of(changes.mounts, &isolation::Mount::writable) ||
                   wanted_.limits.disk != defaults().limits.disk;
    rules_.command_filter = isolation::compile_allocation_filter(wanted_.limits.disk);
    rules_.writable = isolation::writable_paths(mounts);
    if (writes_to_host(mounts) && !writes_to_host(sandbox.mounts))
      rules_.filter = SBX_TRY(runtime_.filter("set-id"));
    sandbox.mounts = std::move(mounts);
    if (!changes.mounts.empty() || !changes.entries.empty() || changes.shm_size != 0)
      SBX_TRY(runtime_.launcher().attach(sandbox.daemon->pidfd(), changes));
    SBX_TRY(sandbox.write_temporary_links());
    if (wanted_.limits != defaults().limits) SBX_TRY(sandbox.limiter->apply(wanted_.limits));
    return open_network(sandbox);
  }

  // Adds to `further` what the workspace's files need, and notes what they will lack.
  void support_project(std::vector<isolation::Mount>& further) {
    Sandbox& sandbox = *sandbox_;
    std::erase_if(sandbox.project_mounts, [&](const isolation::Mount& mount) {
      return volumes::is_covered(further, mount.target);
    });
    further.insert(further.end(), sandbox.project_mounts.begin(), sandbox.project_mounts.end());
    const auto mounts = arrange_mounts(runtime_, sandbox.scratch, sandbox.trees, further);
    const bool has_git_lfs = isolation::has_program(claim_->profile->config.rootfs, "git-lfs") ||
                             volumes::is_covered(mounts, volumes::kToolsGitConfig);
    volumes::ProjectSupport support =
        volumes::support_project({sandbox.trees.front().path, wanted_.workdir, sandbox.host_path},
                                 {claim_->profile->recipe, mounts, runtime_.state().blank(),
                                  has_git_lfs, !directory_.empty()});
    further.insert(further.end(), support.mounts.begin(), support.mounts.end());
    if (!directory_.empty()) sandbox.project_mounts = std::move(support.mounts);
    sandbox.links = std::move(support.links);
    sandbox.warnings = std::move(support.warnings);
  }

  void rearm() {
    // A process that was started ahead has the pool's limits, tools and Landlock rules.
    if (rules_.rearm || wanted_.limits != defaults().limits || !wanted_.tools.empty())
      discard_prestarted(*sandbox_);
    if (!rules_.rearm) return open();
    sandbox_->runner->drop_keepers();
    sandbox_->daemon->call(rules_, [self = shared_from_this()](const auto& answer) {
      answer ? self->open() : self->fail(answer.error());
    });
    sandbox_->runner->prepare();
  }

  void open() {
    if (sandbox_->close_reason() != nullptr) return fail(sandbox_->closed_error());
    if (claim_->call.reply.cancelled()) return fail(loop::cancelled_error());
    for (const volumes::Toolset* tools : {&claim_->profile->tools, &tools_})
      sandbox_->warnings.insert(sandbox_->warnings.end(), tools->warnings.begin(),
                                tools->warnings.end());
    exec::Setting& setting = sandbox_->runner->setting;
    setting.workdir = wanted_.workdir;
    if (!wanted_.env.empty() || !wanted_.tools.empty() || wanted_.limits != defaults().limits) {
      setting.env = compose_environment(*claim_->profile, wanted_, std::move(tools_));
    }
    sandbox_->record = std::move(claim_->record);
    claim_->files.reset();
    sandbox_->open();
    runtime_.gate().opened(*claim_, *sandbox_);
    hold_.reset();
    const auto unwanted = [sandbox = sandbox_, loop = runtime_.shared_loop()] {
      loop->post([sandbox] { sandbox->close("requested"); });
    };
    claim_->call.reply.done({.delivery = std::make_shared<loop::Delivery>(
                                 loop::Delivery::Kind::Sandbox, sandbox_, unwanted)});
  }

  // Only once all is given back, so that the caller can try again at once.
  void fail(const Error& error) {
    claim_->record.reset();
    claim_->files.reset();
    hold_.reset();
    const auto tell = [reply = claim_->call.reply, error] { reply.fail(error); };
    sandbox_ ? sandbox_->close("requested", tell) : tell();
  }

  std::shared_ptr<Claim> claim_;
  Runtime& runtime_;
  const ClaimOptions& options_;
  const SandboxSettings& wanted_;
  std::vector<isolation::Mount> further_;
  volumes::Toolset tools_;
  std::string directory_;
  wire::Bind rules_;
  std::shared_ptr<Sandbox> sandbox_;
  Hold hold_;
  bool retried_ = false;
};

Result<std::shared_ptr<Profile>> choose_pool(const Call& call, const ClaimOptions& options) {
  const std::string name =
      options.pool.empty() && options.pool_labels.empty() ? "default" : options.pool;
  std::vector<std::shared_ptr<Profile>> fitting = call.runtime.profiles();
  std::erase_if(fitting, [&](const auto& profile) {
    const auto has = [&](const std::string& label) {
      return std::ranges::count(profile->config.labels, label) != 0;
    };
    return (!name.empty() && profile->config.name != name) ||
           !std::ranges::all_of(options.pool_labels, has);
  });
  if (fitting.empty()) {
    return Error{Code::NotFound,
                 "no pool" + (name.empty() ? "" : " " + quote(name)) +
                     (options.pool_labels.empty()
                          ? ""
                          : " has the labels " + quote(join(options.pool_labels, ", ")))};
  }
  // One that the caller may use, and then the one with the most ready.
  return *std::ranges::max_element(fitting, {}, [&](const auto& profile) {
    return std::pair(Gate::may_use_pool(*call.caller, profile->config.name),
                     profile->pool->ready());
  });
}

}  // namespace

Result<std::shared_ptr<Claim>> read_claim(const Call& call, Json options) {
  auto claim = std::make_shared<Claim>(Claim{.call = call, .began = monotonic_now()});
  ClaimOptions& read = claim->options;
  read.given = std::move(options);
  Fields first(read.given);
  read.read_pool(first);
  claim->profile = SBX_TRY(choose_pool(call, read));
  Fields fields(read.given);
  read.read(fields, claim->profile->config);
  SBX_TRY(fields.finish());
  return claim;
}

Status start_claim(const std::shared_ptr<Claim>& claim) {
  Runtime& runtime = claim->call.runtime;
  SBX_TRY(runtime.gate().admit_claim(*claim));
  runtime.loop().dispatch([claiming = std::make_shared<Claiming>(claim)] { claiming->begin(); });
  return {};
}

}  // namespace sbx::runtime
