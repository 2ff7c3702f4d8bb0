#include "instance/workspace_quotas.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "instance/checkpoints.hpp"
#include "limits/disk.hpp"

namespace sbx::instance {
namespace {

// The least that the option `disk` may be.
constexpr std::uint64_t kLeastWorkspaceRoom = 64 << 10;

using WorkspaceSizes = std::map<std::string, std::uint64_t>;

Result<WorkspaceSizes> measure_workspaces(Services& services, const Claim& claim) {
  link::Launcher& launcher = *services.launcher;
  const limits::LockedOpener open_locked = [&](int dir, const std::string& name, int flags) {
    return launcher.open_locked(dir, name, flags);
  };
  const auto rows = SBX_TRY(services.checkpoints->workspaces_of(claim.caller->tenant()).list());
  WorkspaceSizes sizes;
  SBX_TRY(launcher.as_owner([&] {
    for (const volumes::Workspaces::Row& row : rows) {
      for (const char* tree : {"/workspace", "/home"})
        sizes[row.name] += limits::measure_tree(row.path + tree, 0, open_locked, claim.abandoned);
    }
    return Status();
  }));
  if (claim.abandoned()) return loop::cancelled_error();
  return sizes;
}

}  // namespace

Status apply_workspace_quotas(Services& services, Claim& claim) {
  control::Tenant& tenant = claim.caller->tenant();
  const auto settings = tenant.settings();
  volumes::Workspace& workspace = *claim.files->workspace;
  if (settings->workspaces) SBX_TRY(workspace.limit_count(*settings->workspaces));
  if (!settings->workspace_storage) return {};

  const std::string& name = claim.options.workspace;
  WorkspaceSizes sizes = SBX_TRY(measure_workspaces(services, claim));
  const std::uint64_t own = sizes[name];
  std::uint64_t used = 0;
  for (const auto& [each, size] : sizes) used += size;
  tenant.record_workspaces(std::move(sizes));
  const std::uint64_t most = *settings->workspace_storage;
  const std::uint64_t room = most - std::min(most, used - own);
  if (room < kLeastWorkspaceRoom && !workspace.exists()) {
    return Error{Code::QuotaExceeded,
                 "tenant " + quote(tenant.name()) +
                     " is at its workspace_storage quota: " + format_size(used) + " of " +
                     format_size(most) + " in use; delete a workspace, or some of its files",
                 0, "workspace_storage"};
  }
  std::optional<std::uint64_t>& disk = claim.options.settings.limits.disk;
  disk = std::min(disk.value_or(UINT64_MAX), std::max(room, kLeastWorkspaceRoom));
  claim.plan = config::plan_claim(claim.options, claim.pool->config.settings,
                                  claim.files->parent != nullptr);
  claim.workspace_quota = limits::SharedQuota{
      .path = workspace.path(),
      .used = own,
      .room = [caller = claim.caller, name] { return caller->tenant().room_for_workspace(name); },
      .record = [caller = claim.caller,
                 name](std::uint64_t size) { caller->tenant().record_workspace(name, size); }};
  return {};
}

}  // namespace sbx::instance
