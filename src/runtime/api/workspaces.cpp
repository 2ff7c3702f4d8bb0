// A tenant's named workspaces.
#include "base/text.hpp"
#include "runtime/api/methods.hpp"
#include "runtime/api/store_calls.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {

Status list_workspaces(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  return answer_on(call.runtime.workers(), call, [](const Call& running) -> Result<Json> {
    const auto rows =
        SBX_TRY(running.runtime.checkpoints().workspaces_of(tenant_of(running)).list());
    Json list = Json::array();
    for (const auto& row : rows) {
      list.push_back({{"name", row.name}, {"created", row.created}, {"busy", row.busy}});
    }
    return list;
  });
}

Status delete_workspace(const Call& call, Fields& arguments) {
  const std::string name = required_text(arguments, "name");
  SBX_TRY(arguments.finish());
  return answer_on(call.runtime.long_workers(), call, [name](const Call& running) -> Result<Json> {
    const auto workspace =
        SBX_TRY(running.runtime.checkpoints().workspaces_of(tenant_of(running)).take(name));
    if (!workspace->exists()) return Error{Code::NotFound, "there is no workspace " + quote(name)};
    SBX_TRY(workspace->remove());
    running.caller->tenant().record_workspace(name, 0);
    return Json();
  });
}

}  // namespace sbx::runtime
