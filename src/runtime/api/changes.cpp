// Changes to a sandbox while it runs, and what it has used.
#include "runtime/api/methods.hpp"
#include "runtime/api/store_calls.hpp"
#include "runtime/gate.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

std::string why_not_live(const std::string& key) {
  const auto options = config::claim_options();
  const bool of_claims = std::ranges::any_of(
      options, [&](const config::ClaimOption& option) { return key == option.key; });
  return of_claims ? "that is fixed at the claim: fork the sandbox with it" : "";
}

Status set_paused(const Call& call, Fields& arguments, bool paused) {
  SBX_TRY(arguments.finish());
  return answer_on(call.runtime.workers(), call, [paused](const Call& running) -> Result<Json> {
    SBX_TRY(running.sandbox->set_paused(paused));
    return Json();
  });
}

}  // namespace

Status update_sandbox(const Call& call, Fields& arguments) {
  arguments.explain_with(why_not_live);
  Json given = Json::object();
  for (const config::ClaimOption& option : config::claim_options()) {
    if (const Json* value = option.live ? arguments.raw(option.key) : nullptr)
      given[option.key] = *value;
  }
  SBX_TRY(arguments.finish());
  // A fork would take null for its pool's list.
  if (given.contains("allow") && given["allow"].is_null()) given["allow"] = Json::array();
  config::ClaimOptions changes;
  SBX_TRY(changes.read_given(std::move(given), call.sandbox->pool().config));
  SBX_TRY(call.runtime.gate().admit_update(call, changes));
  // Only a first secret touches files. Taking something away must not wait for a checkpoint.
  const bool first = !changes.access.secrets.empty() && !call.sandbox->has_authority();
  const Turn turn = first ? Turn::Shared : Turn::Now;
  call.sandbox->submit(call.reply, turn, call.runtime.workers(), [call, changes]() -> Status {
    SBX_TRY(call.sandbox->update(changes));
    call.answer(nullptr);
    return {};
  });
  return {};
}

Status pause_sandbox(const Call& call, Fields& arguments) {
  return set_paused(call, arguments, true);
}

Status resume_sandbox(const Call& call, Fields& arguments) {
  return set_paused(call, arguments, false);
}

Status report_usage(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  // Not submitted as a call, since asking must not keep a sandbox from being idle.
  call.runtime.loop().post([call] {
    if (call.sandbox->close_reason() != nullptr)
      return call.reply.fail(call.sandbox->closed_error());
    call.sandbox->work_on(call.reply, call.runtime.long_workers(), call.sandbox->keep(),
                          [call]() -> Status {
                            const limits::Usage used = SBX_TRY(call.sandbox->limiter().usage());
                            const net::Traffic traffic = SBX_TRY(call.sandbox->traffic());
                            call.answer({{"memory", used.memory},
                                         {"cpu_time", used.cpu_time},
                                         {"disk", used.disk},
                                         {"processes", used.processes},
                                         {"bytes_sent", traffic.sent},
                                         {"bytes_received", traffic.received}});
                            return {};
                          });
  });
  return {};
}

}  // namespace sbx::runtime
