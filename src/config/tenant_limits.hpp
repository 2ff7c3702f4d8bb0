// A tenant's bounds on the limits of one sandbox: `max_memory`, `max_cpus` and so on.
#pragma once

#include "config/config.hpp"
#include "control/tenant.hpp"

namespace sbx::config {

// Lowers the limits that came from the pool. One that the claim asked for, and that is above its
// bound or is none, is QuotaExceeded, with the setting as its step.
Status bound_limits(const control::Tenant& tenant, ClaimOptions& options);

// Refuses a bound that no sandbox could have as its limit.
Status check_limit_bounds(const control::TenantSettings& settings);

}  // namespace sbx::config
