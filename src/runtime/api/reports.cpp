// What the runtime tells of itself: its policy, audit log, metrics and host.
#include <algorithm>

#include "runtime/api/methods.hpp"
#include "runtime/doctor.hpp"
#include "runtime/gate.hpp"
#include "runtime/image_trial.hpp"
#include "runtime/runtime.hpp"
#include "runtime/scrape.hpp"

namespace sbx::runtime {

Status check_policy(const Call& call, Fields& arguments) {
  arguments.require("cmd");
  const Json* command = arguments.raw("cmd");
  std::string script;
  std::vector<std::string> argv;
  if (command != nullptr && command->is_array()) {
    arguments.texts("cmd", argv);
    if (argv.empty()) arguments.fail("cmd", "the argv is empty");
  } else {
    arguments.text("cmd", script);
  }
  SBX_TRY(arguments.finish());
  const control::Policy& policy = call.runtime.gate().control().policy();
  const control::Verdict verdict =
      argv.empty() ? policy.check_script(script) : policy.check_argv(argv);
  const bool matched = verdict.action != control::Action::Allow;
  call.answer({{"action", name_of(verdict.action)},
               {"rule", matched ? Json(verdict.rule) : Json()},
               {"reason", matched ? Json(verdict.reason) : Json()}});
  return {};
}

Status list_audit_events(const Call& call, Fields& arguments) {
  control::AuditFilter filter;
  for (const auto& [key, wanted] : {std::pair{"tenant", &filter.tenant},
                                    {"sandbox", &filter.sandbox},
                                    {"action", &filter.action}}) {
    if (std::string text; arguments.text(key, text)) *wanted = std::move(text);
  }
  arguments.wait("since", filter.since);
  if (std::int64_t after = 0; arguments.integer("after", after, 0, INT64_MAX))
    filter.after = static_cast<std::uint64_t>(after);
  arguments.count("limit", filter.limit);
  SBX_TRY(arguments.finish());
  if (!call.caller->is_operator()) {
    const control::Tenant& tenant = call.caller->tenant();
    if (filter.tenant.value_or(tenant.name()) != tenant.name()) {
      call.answer(Json::array());
      return {};
    }
    filter.tenant = tenant.name();
    // What came before was a deleted namesake's.
    filter.since = std::max(filter.since.value_or(0), tenant.created());
  }
  return work_on(call, call.runtime.long_workers(), [call, filter]() -> Status {
    // The call may have waited, while its tenant's name passed to another.
    if (call.caller->revoked()) return call.caller->check(control::Scope::Any);
    call.reply.done({.json = SBX_TRY(call.runtime.gate().control().audit().events(filter))});
    return {};
  });
}

Status verify_audit_log(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  return work_on(call, call.runtime.long_workers(), [call]() -> Status {
    call.answer(SBX_TRY(call.runtime.gate().control().audit().verify()));
    return {};
  });
}

Status report_metrics(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  call.runtime.loop().post([call] { call.answer(scrape(call.runtime).text()); });
  return {};
}

Status report_stats(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  call.runtime.loop().post([call] { call.answer(scrape(call.runtime).json()); });
  return {};
}

Status report_host(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  return work_on(call, call.runtime.workers(), [call]() -> Status {
    const volumes::State& state = call.runtime.state();
    call.answer(SBX_TRY(report_on(call.runtime.launcher(), call.runtime.config(),
                                  state.path().c_str(), state.scratch())));
    return {};
  });
}

}  // namespace sbx::runtime
