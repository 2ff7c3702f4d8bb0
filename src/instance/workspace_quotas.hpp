// A tenant's `workspaces` and `workspace_storage`, as a claim of a named workspace meets them.
#pragma once

#include "instance/claim.hpp"

namespace sbx::instance {

// On a worker, once the claim has taken its workspace. Lowers the claim's `disk` to the room that
// the tenant's other workspaces leave, and sets `workspace_quota`, which follows them as they grow.
// A new workspace past either quota is QuotaExceeded. One that exists is never refused, so that its
// files can be read and deleted.
Status apply_workspace_quotas(Services& services, Claim& claim);

}  // namespace sbx::instance
