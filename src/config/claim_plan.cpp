#include "config/claim_plan.hpp"

#include <algorithm>
#include <array>

namespace sbx::config {
namespace {

using control::Scope;
using Asked = const ClaimOptions&;
using Pools = const SandboxSettings&;
using enum ClaimOption::Fork;

template <auto kLimit>
bool changes_limit(Asked asked, Pools pool) {
  return asked.settings.limits.*kLimit != pool.limits.*kLimit;
}

constexpr unsigned kLimitSteps = kLimits | kEnvironment | kNewProcesses;

// clang-format off
constexpr auto kClaimOptions = std::to_array<ClaimOption>({
    {.key = "pool", .fork = Resets},
    {.key = "pool_labels", .fork = Resets},
    {"wait"},
    {.key = "metadata", .live = true},
    {.key = "idle_timeout", .live = true},
    {.key = "max_lifetime", .live = true},
    {"env", [](Asked asked, Pools) { return !asked.settings.env.empty(); }, kEnvironment},
    {"workdir", [](Asked asked, Pools pool) { return asked.settings.workdir != pool.workdir; },
     kMounts},
    // The size of /dev/shm follows it.
    {"memory", changes_limit<&limits::Limits::memory>, kLimitSteps | kMounts},
    {"cpus", changes_limit<&limits::Limits::cpus>, kLimitSteps},
    {"processes", changes_limit<&limits::Limits::processes>, kLimitSteps},
    {"disk", changes_limit<&limits::Limits::disk>, kLimitSteps},
    {"directory", [](Asked asked, Pools) { return !asked.directory.empty(); },
     kHostPaths | kMounts, Scope::Host, Refuses},
    {"mounts", [](Asked asked, Pools) { return !asked.settings.mounts.empty(); },
     kHostPaths | kMounts, Scope::Host},
    {"tools", [](Asked asked, Pools) { return !asked.settings.tools.empty(); },
     kHostPaths | kMounts | kEnvironment | kNewProcesses, Scope::Host},
    {"host_ports", [](Asked asked, Pools) { return !asked.access.host_ports.empty(); },
     kNetwork, Scope::Host},
    {"allow", [](Asked asked, Pools) { return !asked.access.allow.empty(); },
     kNetwork, Scope::Network, Inherits, true},
    {"secrets", [](Asked asked, Pools) { return !asked.access.secrets.empty(); },
     kNetwork | kEnvironment, Scope::Network, Inherits, true},
    {"workspace", [](Asked asked, Pools) { return !asked.workspace.empty(); },
     kStoredFiles | kMounts, Scope::Run, Resets},
    {"checkpoint", [](Asked asked, Pools) { return !asked.checkpoint.empty(); },
     kStoredFiles | kMounts, Scope::Checkpoints, Refuses},
    {"copy_on_write", [](Asked asked, Pools) { return asked.copy_on_write; },
     kStoredFiles | kMounts, Scope::Run, Resets},
    {"image", [](Asked asked, Pools) { return !asked.image.empty(); }, kImage, Scope::Run, Refuses},
    {"pull", [](Asked asked, Pools) { return asked.pull != "missing"; }, kImage, Scope::Run, Resets},
    {"user", [](Asked asked, Pools pool) { return asked.settings.user != pool.user; }, kImage},
});
// clang-format on

}  // namespace

std::span<const ClaimOption> claim_options() { return kClaimOptions; }

ClaimPlan plan_claim(const ClaimOptions& options, const SandboxSettings& of_pool, bool is_fork) {
  ClaimPlan plan;
  if (is_fork) plan.steps = kStoredFiles | kMounts;
  for (const ClaimOption& option : kClaimOptions) {
    if (option.is_set == nullptr || !option.is_set(options, of_pool)) continue;
    plan.steps |= option.steps;
    if (option.scope != Scope::Run && std::ranges::count(plan.scopes, option.scope) == 0)
      plan.scopes.push_back(option.scope);
  }
  return plan;
}

}  // namespace sbx::config
