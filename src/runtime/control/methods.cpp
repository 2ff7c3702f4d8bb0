// The named methods on tenants, tokens, the policy, the audit log and the metrics.
#include <algorithm>
#include <cstdio>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "control/registry.hpp"
#include "runtime/control/gate.hpp"
#include "runtime/control/scrape.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

control::Control& control_of(const Call& call) { return call.runtime.gate().control(); }

// An error that `work` returns fails the call.
Status control_work(const Call& call, loop::Workers& workers, std::function<Status()> work) {
  return workers.post([reply = call.reply, work = std::move(work)] {
    if (const Status status = work(); !status) reply.fail(status.error());
  });
}

void log_for_tenant(const Call& call, const std::string& tenant, const control::Detail& detail) {
  control_of(call).audit().record({.tenant = tenant, .action = call.operation}, detail);
}

// Runs `change` on a worker, and `then` on the loop once the sandboxes that it revoked are gone.
Status revoking(const Call& call, std::function<Status()> change, loop::Task then) {
  return control_work(call, call.runtime.workers(),
                      [call, change = std::move(change), then = std::move(then)]() -> Status {
                        // Listed first, since a sandbox that has begun to close is listed no more.
                        auto sandboxes = call.runtime.sandboxes();
                        SBX_TRY(change());
                        call.runtime.loop().post([sandboxes = std::move(sandboxes), then] {
                          const auto left = std::make_shared<std::size_t>(1);
                          const auto one_gone = [left, then] {
                            if (--*left == 0) then();
                          };
                          for (const auto& sandbox : sandboxes) {
                            if (!sandbox->owner->revoked()) continue;
                            ++*left;
                            sandbox->close("revoked", one_gone);
                          }
                          one_gone();
                        });
                        return {};
                      });
}

// ---- Tenants

Json describe_tenant(const control::Tenant& tenant) {
  const control::Usage usage = tenant.usage();
  Json json = control::to_json(*tenant.settings());
  json["name"] = tenant.name();
  json["created"] = tenant.created();
  json["usage"] = {
      {"sandboxes", usage.sandboxes}, {"commands", usage.commands}, {"memory", usage.memory}};
  return json;
}

void answer_tenant(const Call& call, const control::Tenant& tenant) {
  const std::string settings = dump_json(control::to_json(*tenant.settings()));
  log_for_tenant(call, tenant.name(), control::Detail().text("settings", settings));
  call.answer(describe_tenant(tenant));
}

Result<std::string> read_tenant(Fields& arguments, control::TenantSettings& settings) {
  std::string name = required_text(arguments, "name");
  settings.read(arguments);
  if (const auto parsed = net::Allowlist::parse(settings.allow); !parsed) {
    arguments.fail("allow", parsed.error().message);
  }
  SBX_TRY(arguments.finish());
  return name;
}

// A deleted tenant's files are neither destroyed nor left for a later tenant of its name.
Status set_tenant_files_aside(const Runtime& runtime, const std::string& name) {
  const std::string files = runtime.state().path() + "/tenants/" + name;
  const std::string aside = runtime.state().path() + "/deleted-tenants";
  if (::access(files.c_str(), F_OK) != 0 && errno == ENOENT) return {};
  SBX_TRY(make_directories(AT_FDCWD, aside, 0700));
  const std::string kept = aside + "/" + name + "." + std::to_string(wall_now());
  return check(std::rename(files.c_str(), kept.c_str()), "set aside", files);
}

Status create_tenant(const Call& call, Fields& arguments) {
  control::TenantSettings settings;
  const std::string name = SBX_TRY(read_tenant(arguments, settings));
  return control_work(call, call.runtime.workers(), [call, name, settings]() -> Status {
    // A deletion may have been cut short, or another process may have written after it.
    const auto clear = [&] { return set_tenant_files_aside(call.runtime, name); };
    answer_tenant(call, *SBX_TRY(control_of(call).registry().create(name, settings, clear)));
    return {};
  });
}

Status update_tenant(const Call& call, Fields& arguments) {
  control::TenantSettings checked;
  const std::string name = SBX_TRY(read_tenant(arguments, checked));
  Json changes = Json::object();
  const Json keys = control::to_json(checked);
  for (const auto& [key, value] : keys.items()) {
    if (const Json* given = arguments.raw(key)) changes[key] = *given;
  }
  return control_work(call, call.runtime.workers(), [call, name, changes]() -> Status {
    const auto change = [&](control::TenantSettings& settings) {
      Fields fields(changes);
      settings.read(fields);
      return fields.finish();
    };
    answer_tenant(call, *SBX_TRY(control_of(call).registry().update(name, change)));
    return {};
  });
}

Status list_tenants(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  return control_work(call, call.runtime.workers(), [call]() -> Status {
    Json list = Json::array();
    const auto tenants = SBX_TRY(control_of(call).registry().list());
    for (const auto& tenant : tenants) list.push_back(describe_tenant(*tenant));
    call.answer(list);
    return {};
  });
}

Status delete_tenant(const Call& call, Fields& arguments) {
  const std::string name = required_text(arguments, "name");
  SBX_TRY(arguments.finish());
  const auto remove = [call, name]() -> Status {
    SBX_TRY(control_of(call).registry().remove(name));
    log_for_tenant(call, name, {});
    return {};
  };
  return revoking(call, remove, [call, name] {
    call.runtime.offload(
        call.runtime.workers(),
        [call, name] {
          return control_of(call).registry().if_absent(
              name, [&] { return set_tenant_files_aside(call.runtime, name); });
        },
        [reply = call.reply](const Status& status) { reply.settle(status); });
  });
}

// ---- Tokens

Status issue_token(const Call& call, Fields& arguments) {
  const std::string tenant = required_text(arguments, "tenant");
  std::vector<std::string> scopes = {"run", "files"};
  std::optional<double> ttl = 86400;
  arguments.texts("scopes", scopes);
  arguments.amount("ttl", ttl);
  SBX_TRY(arguments.finish());
  return control_work(call, call.runtime.workers(), [call, tenant, scopes, ttl]() -> Status {
    const std::string token = SBX_TRY(control_of(call).registry().issue(tenant, scopes, ttl));
    control::Detail detail;
    detail.text("token_id", control::Registry::id_of(token)).texts("scopes", scopes);
    if (ttl) detail.real("ttl", *ttl);
    log_for_tenant(call, tenant, detail);
    call.answer(token);
    return {};
  });
}

Status revoke_token(const Call& call, Fields& arguments) {
  const std::string token = required_text(arguments, "token");
  SBX_TRY(arguments.finish());
  const auto revoke = [call, token]() -> Status {
    const control::TokenInfo info = SBX_TRY(control_of(call).registry().revoke(token));
    log_for_tenant(call, info.tenant, control::Detail().text("token_id", info.id));
    return {};
  };
  return revoking(call, revoke, [reply = call.reply] { reply.done(); });
}

// ---- Policy, audit and metrics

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
  const control::Policy& policy = control_of(call).policy();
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
  return control_work(call, call.runtime.long_workers(), [call, filter]() -> Status {
    // The call may have waited, while its tenant's name passed to another.
    if (call.caller->revoked()) return call.caller->check(control::Scope::Any);
    call.reply.done({.json = SBX_TRY(control_of(call).audit().events(filter))});
    return {};
  });
}

Status verify_audit_log(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  return control_work(call, call.runtime.long_workers(), [call]() -> Status {
    call.answer(SBX_TRY(control_of(call).audit().verify()));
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

}  // namespace

std::vector<Method> control_methods() {
  using control::Scope;
  using On = Method::On;
  return {
      {On::Runtime, {"tenants.create", Scope::Operator}, create_tenant},
      {On::Runtime, {"tenants.update", Scope::Operator}, update_tenant},
      {On::Runtime, {"tenants.list", Scope::Operator}, list_tenants},
      {On::Runtime, {"tenants.delete", Scope::Operator}, delete_tenant},
      {On::Runtime, {"tokens.issue", Scope::Operator}, issue_token},
      {On::Runtime, {"tokens.revoke", Scope::Operator}, revoke_token},
      {On::Runtime, {"policy.check", Scope::Operator}, check_policy},
      {On::Runtime, {"audit.events", Scope::Audit}, list_audit_events},
      {On::Runtime, {"audit.verify", Scope::Operator}, verify_audit_log},
      {On::Runtime, {"metrics", Scope::Operator}, report_metrics},
      {On::Runtime, {"stats", Scope::Operator}, report_stats},
  };
}

}  // namespace sbx::runtime
