#include "config/tenant_limits.hpp"

#include "base/text.hpp"

namespace sbx::config {

Status bound_limits(const control::Tenant& tenant, ClaimOptions& options) {
  const auto bound = [&](const std::string& key, auto& limit, const auto& most,
                         const auto& show) -> Status {
    if (!most || (limit && *limit <= *most)) return {};
    if (!options.given.contains(key)) {
      limit = most;
      return {};
    }
    return Error{Code::QuotaExceeded,
                 "tenant " + quote(tenant.name()) + " has a max_" + key + " of " + show(*most) +
                     ", and this sandbox asks for " + (limit ? show(*limit) : "no limit") +
                     "; lower the " + key + " option",
                 0, "max_" + key};
  };
  const auto as_number = [](auto number) { return dump_json(number); };
  const auto settings = tenant.settings();
  limits::Limits& limits = options.settings.limits;
  SBX_TRY(bound("memory", limits.memory, settings->max_memory, format_size));
  SBX_TRY(bound("cpus", limits.cpus, settings->max_cpus, as_number));
  SBX_TRY(bound("processes", limits.processes, settings->max_processes, as_number));
  return bound("disk", limits.disk, settings->max_disk, format_size);
}

Status check_limit_bounds(const control::TenantSettings& settings) {
  Json asked = Json::object();
  if (settings.max_memory) asked["memory"] = *settings.max_memory;
  if (settings.max_cpus) asked["cpus"] = *settings.max_cpus;
  if (settings.max_disk) asked["disk"] = *settings.max_disk;
  Fields fields(asked);
  limits::Limits().read(fields);
  // A fault's message opens with the limit's key.
  const Status read = fields.finish();
  return read ? read : invalid("max_" + read.error().message);
}

}  // namespace sbx::config
