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

// With `draft`, if it is not empty, as the claim's own.
Result<WorkspaceSizes> measure_workspaces(Services& services, const Claim& claim,
                                          const std::string& draft = {}) {
  link::Launcher& launcher = *services.launcher;
  const limits::LockedOpener open_locked = [&](int dir, const std::string& name, int flags) {
    return launcher.open_locked(dir, name, flags);
  };
  const auto rows = SBX_TRY(services.checkpoints->workspaces_of(claim.caller->tenant()).list());
  WorkspaceSizes sizes;
  const auto measure = [&](const std::string& name, const std::string& path) {
    for (const char* tree : {"/workspace", "/home"})
      sizes[name] += limits::measure_tree(path + tree, 0, open_locked, claim.abandoned);
  };
  SBX_TRY(launcher.as_owner([&] {
    for (const volumes::Workspaces::Row& row : rows) measure(row.name, row.path);
    if (!draft.empty()) measure(claim.options.workspace, draft);
    return Status();
  }));
  if (claim.abandoned()) return loop::cancelled_error();
  return sizes;
}

std::uint64_t total_size(const WorkspaceSizes& sizes) {
  std::uint64_t total = 0;
  for (const auto& [name, size] : sizes) total += size;
  return total;
}

Error no_workspace_room(const control::Tenant& tenant, std::uint64_t used, std::uint64_t most) {
  return {Code::QuotaExceeded,
          "tenant " + quote(tenant.name()) +
              " is at its workspace_storage quota: " + format_size(used) + " of " +
              format_size(most) + " in use; delete a workspace, or some of its files",
          0, "workspace_storage"};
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
  const std::uint64_t used = total_size(sizes);
  tenant.record_workspaces(std::move(sizes));
  const std::uint64_t most = *settings->workspace_storage;
  const std::uint64_t room = most - std::min(most, used - own);
  if (room < kLeastWorkspaceRoom && !workspace.exists())
    return no_workspace_room(tenant, used, most);
  // Claims that start with files may be racing for the same room. Only this claim calls `create`.
  if (claim.files->parent || !claim.options.checkpoint.empty()) {
    workspace.limit_size([&services, &claim, most](const std::string& draft) -> Status {
      WorkspaceSizes all = SBX_TRY(measure_workspaces(services, claim, draft));
      const std::uint64_t total = total_size(all);
      control::Tenant& owner = claim.caller->tenant();
      if (total > most) return no_workspace_room(owner, total - all[claim.options.workspace], most);
      owner.record_workspaces(std::move(all));
      return {};
    });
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
