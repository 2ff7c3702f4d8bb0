// Tenants and their tokens.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "config/tenant_limits.hpp"
#include "control/registry.hpp"
#include "image/reference.hpp"
#include "runtime/api/methods.hpp"
#include "runtime/gate.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

void log_for_tenant(const Call& call, const std::string& tenant, const control::Detail& detail) {
  call.runtime.gate().control().audit().record({.tenant = tenant, .action = call.operation.name},
                                               detail);
}

// Runs `change` on a worker, and `then` on the loop once the sandboxes that it revoked are gone.
Status revoking(const Call& call, std::function<Status()> change, loop::Task then) {
  return work_on(call, call.runtime.workers(),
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
                       if (!sandbox->owner()->revoked()) continue;
                       ++*left;
                       sandbox->close("revoked", one_gone);
                     }
                     one_gone();
                   });
                   return {};
                 });
}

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
  for (const std::string& pattern : settings.images) {
    if (const Status checked = image::check_pattern(pattern); !checked) {
      arguments.fail("images", checked.error().message);
    }
  }
  SBX_TRY(arguments.finish());
  SBX_TRY(config::check_limit_bounds(settings));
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

}  // namespace

Status describe_caller(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  const control::Principal& caller = *call.caller;
  call.answer({{"tenant", caller.tenant().name()},
               {"scopes", caller.scopes().names()},
               {"token_id", caller.is_operator() ? Json() : Json(caller.token_id())},
               {"expires", std::isinf(caller.expires()) ? Json() : Json(caller.expires())}});
  return {};
}

Status create_tenant(const Call& call, Fields& arguments) {
  control::TenantSettings settings;
  const std::string name = SBX_TRY(read_tenant(arguments, settings));
  return work_on(call, call.runtime.workers(), [call, name, settings]() -> Status {
    // A deletion may have been cut short, or another process may have written after it.
    const auto clear = [&] { return set_tenant_files_aside(call.runtime, name); };
    answer_tenant(call,
                  *SBX_TRY(call.runtime.gate().control().registry().create(name, settings, clear)));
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
  return work_on(call, call.runtime.workers(), [call, name, changes]() -> Status {
    const auto change = [&](control::TenantSettings& settings) {
      Fields fields(changes);
      settings.read(fields);
      return fields.finish();
    };
    answer_tenant(call, *SBX_TRY(call.runtime.gate().control().registry().update(name, change)));
    return {};
  });
}

Status list_tenants(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  return work_on(call, call.runtime.workers(), [call]() -> Status {
    Json list = Json::array();
    const auto tenants = SBX_TRY(call.runtime.gate().control().registry().list());
    for (const auto& tenant : tenants) list.push_back(describe_tenant(*tenant));
    call.answer(list);
    return {};
  });
}

Status delete_tenant(const Call& call, Fields& arguments) {
  const std::string name = required_text(arguments, "name");
  SBX_TRY(arguments.finish());
  const auto remove = [call, name]() -> Status {
    SBX_TRY(call.runtime.gate().control().registry().remove(name));
    log_for_tenant(call, name, {});
    return {};
  };
  return revoking(call, remove, [call, name] {
    loop::offload(
        call.runtime.loop(), call.runtime.workers(),
        [call, name] {
          return call.runtime.gate().control().registry().if_absent(
              name, [&] { return set_tenant_files_aside(call.runtime, name); });
        },
        [reply = call.reply](const Status& status) { reply.settle(status); });
  });
}

Status issue_token(const Call& call, Fields& arguments) {
  const std::string tenant = required_text(arguments, "tenant");
  std::vector<std::string> scopes = {"run", "files"};
  std::optional<double> ttl = 86400;
  arguments.texts("scopes", scopes);
  arguments.amount("ttl", ttl);
  SBX_TRY(arguments.finish());
  return work_on(call, call.runtime.workers(), [call, tenant, scopes, ttl]() -> Status {
    const std::string token =
        SBX_TRY(call.runtime.gate().control().registry().issue(tenant, scopes, ttl));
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
    const control::TokenInfo info = SBX_TRY(call.runtime.gate().control().registry().revoke(token));
    log_for_tenant(call, info.tenant, control::Detail().text("token_id", info.id));
    return {};
  };
  return revoking(call, revoke, [reply = call.reply] { reply.done(); });
}

}  // namespace sbx::runtime
