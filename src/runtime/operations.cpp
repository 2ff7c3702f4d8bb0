#include "runtime/operations.hpp"

#include "base/text.hpp"
#include "runtime/api/methods.hpp"
#include "runtime/gate.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace table {

using control::Scope;
using On = Method::On;
using enum Operation::Audit;
using enum Operation::Metric;

constexpr auto kMethods = std::to_array<Method>({
    {On::Runtime, {"wait_ready", Scope::Operator}, wait_ready},
    {On::Runtime, {"pools.add", Scope::Operator, Outcome}, add_pool},
    {On::Runtime, {"pools.remove", Scope::Operator, Outcome}, remove_pool},
    {On::Runtime, {"pools.list", Scope::Operator}, list_pools},
    {On::Runtime, {"sandboxes", Scope::Any}, list_sandboxes},
    {On::Sandbox, {"info", Scope::Any}, describe_sandbox},
    {On::Sandbox, {"fork", Scope::Checkpoints, Outcome, kTime}, fork_sandbox},
    {On::Sandbox, {"update", Scope::Run, ByHandler}, update_sandbox},
    {On::Sandbox, {"pause", Scope::Run, Outcome}, pause_sandbox},
    {On::Sandbox, {"resume", Scope::Run, Outcome}, resume_sandbox},
    {On::Sandbox, {"usage", Scope::Run}, report_usage},
    {On::Sandbox, {"interrupt", Scope::Run}, interrupt_cell},
    {On::Sandbox, {"files.link", Scope::Files, ByHandler}, link_file},
    {On::Sandbox, {"files.metadata", Scope::Files, ByHandler}, get_file_metadata},
    {On::Sandbox, {"files.set_metadata", Scope::Files, ByHandler}, set_file_metadata},
    {On::Sandbox, {"files.watch", Scope::Files, Outcome}, watch_files},
    {On::Sandbox, {"watch.read", Scope::Files}, read_watch},
    {On::Sandbox, {"watch.close", Scope::Files}, close_watch},
    {On::Sandbox, {"processes", Scope::Run}, list_processes},
    {On::Sandbox, {"connect", Scope::Run, ByHandler}, connect_to_port},
    {On::Sandbox, {"expose", Scope::Host, Outcome}, expose_port},
    {On::Sandbox, {"unexpose", Scope::Host, Outcome}, unexpose_port},
    {On::Sandbox,
     {"checkpoint", Scope::Checkpoints, Outcome, kTime | kNewCheckpoint},
     checkpoint_sandbox},
    {On::Sandbox, {"restore", Scope::Checkpoints, Outcome, kTime}, restore_sandbox},
    {On::Sandbox, {"diff", Scope::Checkpoints}, diff_sandbox},
    {On::Sandbox, {"patch", Scope::Checkpoints, Outcome}, patch_sandbox},
    {On::Sandbox, {"commit", Scope::Images, Outcome}, commit_sandbox},
    {On::Runtime, {"checkpoints.list", Scope::Checkpoints}, list_checkpoints},
    {On::Runtime, {"checkpoints.get", Scope::Checkpoints}, get_checkpoint},
    {On::Runtime, {"checkpoints.delete", Scope::Checkpoints, Outcome}, delete_checkpoint},
    {On::Runtime, {"checkpoints.diff", Scope::Checkpoints}, diff_checkpoints},
    {On::Runtime, {"checkpoints.patch", Scope::Checkpoints, Outcome}, patch_checkpoints},
    {On::Runtime, {"checkpoints.read", Scope::Checkpoints, Outcome}, read_checkpoint},
    {On::Runtime, {"checkpoints.export", Scope::Checkpoints, Outcome}, export_checkpoint},
    {On::Runtime,
     {"checkpoints.import", Scope::Checkpoints, Outcome, kNewCheckpoint},
     import_checkpoint},
    {On::Runtime, {"checkpoints.verify", Scope::Checkpoints}, verify_checkpoints},
    {On::Runtime, {"checkpoints.gc", Scope::Checkpoints, Outcome}, collect_checkpoints},
    {On::Runtime, {"images.pull", Scope::Run, ByHandler}, pull_image},
    {On::Runtime, {"images.import", Scope::Images, Outcome}, import_image},
    {On::Runtime, {"images.create", Scope::Images, Outcome}, create_image},
    {On::Runtime, {"images.list", Scope::Run}, list_images},
    {On::Runtime, {"images.get", Scope::Run}, get_image},
    {On::Runtime, {"images.export", Scope::Images, Outcome}, export_image},
    {On::Runtime, {"images.delete", Scope::Images, Outcome}, delete_image},
    {On::Runtime, {"images.gc", Scope::Images, Outcome}, collect_images},
    {On::Runtime, {"workspaces.list", Scope::Files}, list_workspaces},
    {On::Runtime, {"workspaces.delete", Scope::Files, Outcome}, delete_workspace},
    {On::Runtime, {"identity", Scope::Any}, describe_caller},
    {On::Runtime, {"tenants.create", Scope::Operator, ByHandler}, create_tenant},
    {On::Runtime, {"tenants.update", Scope::Operator, ByHandler}, update_tenant},
    {On::Runtime, {"tenants.list", Scope::Operator}, list_tenants},
    {On::Runtime, {"tenants.delete", Scope::Operator, ByHandler}, delete_tenant},
    {On::Runtime, {"tokens.issue", Scope::Operator, ByHandler}, issue_token},
    {On::Runtime, {"tokens.revoke", Scope::Operator, ByHandler}, revoke_token},
    {On::Runtime, {"policy.check", Scope::Operator}, check_policy},
    {On::Runtime, {"audit.events", Scope::Audit}, list_audit_events},
    {On::Runtime, {"audit.verify", Scope::Operator}, verify_audit_log},
    {On::Runtime, {"metrics", Scope::Operator}, report_metrics},
    {On::Runtime, {"stats", Scope::Operator}, report_stats},
    {On::Runtime, {"doctor", Scope::Operator}, report_host},
});

}  // namespace table

Result<const Method*> find_method(Method::On on, std::string_view name) {
  for (const Method& method : table::kMethods) {
    if (method.on == on && method.operation.name == name) return &method;
  }
  std::vector<std::string> names;
  for (const Method& method : table::kMethods) {
    if (method.on == on) names.emplace_back(method.operation.name);
  }
  return invalid("unknown method " + quote(name) + "; " + suggest("method", name, names));
}

Status call_method(const Method& method, const Call& call, const Json& arguments) {
  if (call.operation.audit == Operation::Audit::Outcome)
    call.runtime.gate().log_method(call, arguments);
  Fields fields(arguments);
  return method.handler(call, fields);
}

}  // namespace sbx::runtime
