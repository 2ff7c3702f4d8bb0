#include "runtime/gate.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "config/tenant_limits.hpp"
#include "control/registry.hpp"
#include "runtime/operations.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {

struct CommandTicket {
  std::shared_ptr<control::Control> control;
  control::Caller caller;
  std::string sandbox_id;
  std::weak_ptr<Sandbox> sandbox;
  std::string_view kind;
  std::int64_t number;
  double began;
  control::Permit permit;
};

namespace {

using control::Metric;

// Only these of a method's arguments are logged: others, such as `env`, may hold secrets.
constexpr const char* kLoggedArguments[] = {"name",  "id",   "checkpoint", "a",        "b",
                                            "label", "path", "port",       "host_port"};

control::Attempt attempt_of(const Call& call) {
  return {*call.caller, call.operation.name,
          call.sandbox ? call.sandbox->id() : std::string_view()};
}

// `pool` is empty for a sandbox that is open already.
Status check_tenant_bounds(const control::Principal& caller, const std::string& pool,
                           const net::Allowlist& allow) {
  const control::Tenant& tenant = caller.tenant();
  if (caller.is_operator()) return {};
  const auto forbidden = [&](const char* setting, const std::string& what) {
    return Error{Code::Forbidden,
                 "tenant " + quote(tenant.name()) + " may not use " + quote(what) +
                     ", which its setting `" + setting + "` does not include",
                 0, setting};
  };
  if (!pool.empty() && !Gate::may_use_pool(caller, pool)) return forbidden("pools", pool);
  if (allow.empty()) return {};
  const net::Allowlist bound = SBX_TRY(net::Allowlist::parse(tenant.settings()->allow));
  const std::optional<std::string> outside = allow.first_outside(bound);
  return outside ? forbidden("allow", *outside) : Status();
}

// Of a secret, only its name.
void add_options(control::Detail& detail, const config::ClaimOptions& options) {
  const auto text_of = [](const Json& value) {
    return value.is_string() ? value.get<std::string>() : dump_json(value);
  };
  for (const char* key : {"allow", "host_ports", "mounts", "tools"}) {
    const auto given = options.given.find(key);
    if (given == options.given.end() || !given->is_array()) continue;
    std::vector<std::string> items;
    std::ranges::transform(*given, std::back_inserter(items), text_of);
    detail.texts(key, items);
  }
  std::vector<std::string> secrets;
  for (const auto& [name, secret] : options.access.secrets.by_name()) secrets.push_back(name);
  if (!secrets.empty()) detail.texts("secrets", secrets);
  std::map<std::string, std::string> metadata;
  for (const auto& [key, value] : options.metadata.items()) metadata[key] = text_of(value);
  if (!metadata.empty()) detail.text_map("metadata", metadata);
}

control::Detail claim_detail(const Call& call, const instance::Claim& claim,
                             const Sandbox& sandbox) {
  const config::ClaimOptions& options = claim.options;
  control::Detail detail = attempt_of(call).detail();
  detail.text("pool", claim.pool->config.name);
  const auto optional = [&](const char* key, const std::string& value) {
    if (!value.empty()) detail.text(key, value);
  };
  optional("workspace", options.workspace);
  optional("checkpoint", options.checkpoint);
  optional("directory", options.directory);
  if (const image::Image* image = sandbox.volumes().image())
    detail.text("image", image->name)
        .text("image_digest", image->digest)
        .text("user", sandbox.volumes().start().user);
  if (call.sandbox) optional("parent", call.sandbox->id());
  add_options(detail, options);
  detail.flag("warm", sandbox.warm());
  return detail;
}

// Whether it is of a quota on the state directory, which only a worker can check.
bool is_stored_quota(const Error& error) {
  return error.code == Code::QuotaExceeded &&
         (error.step == "storage" || error.step == "workspaces" ||
          error.step == "workspace_storage");
}

// Whether the gate made this error, and so has logged it.
bool refused_by_gate(const Error& error) {
  return error.code == Code::Unauthenticated || error.code == Code::Forbidden ||
         (error.code == Code::QuotaExceeded && !is_stored_quota(error));
}

// For a checkpoint that was just made or imported.
void note_new_checkpoint(control::Control& control, const std::string& answer,
                         control::Detail& detail) {
  const Result<Json> checkpoint = parse_json(answer);
  if (!checkpoint || !checkpoint->is_object()) return;
  const auto added = checkpoint->value("bytes_added", std::int64_t{0});
  detail.text("checkpoint", checkpoint->value("id", "")).integer("bytes_added", added);
  control.metrics().add(Metric::CheckpointBytes, {}, static_cast<double>(added));
}

}  // namespace

Result<std::unique_ptr<Gate>> Gate::open(Runtime& runtime) {
  const auto close_revoked = [&runtime] {
    for (const auto& sandbox : runtime.sandboxes()) {
      if (sandbox->owner()->revoked()) sandbox->close("revoked");
    }
  };
  auto gate = std::make_unique<Gate>();
  gate->control_ = SBX_TRY(
      control::Control::open(runtime.state().path(), runtime.config().control,
                             [&runtime, close_revoked] { runtime.loop().post(close_revoked); }));
  for (const char* reason : {"requested", "idle", "lifetime", "revoked", "crashed"}) {
    gate->control_->metrics().add(Metric::SandboxesClosed, {reason}, 0);
  }
  return gate;
}

void Gate::stop() {
  control_->registry().stop();
  (void)control_->audit().flush();  // nobody is left to tell
}

control::Caller Gate::operator_caller() const { return control_->operator_principal(); }

Result<control::Caller> Gate::authenticate(std::string_view token) {
  return control_->authenticate(token);
}

Status Gate::admit(const Call& call, control::Scope scope) {
  return control_->authorise(attempt_of(call), scope);
}

void Gate::check_again_later(const Call& call) {
  if (call.caller->is_operator()) return;
  call.reply.require([control = control_, caller = call.caller, operation = call.operation.name,
                      sandbox = std::string(attempt_of(call).sandbox)] {
    return control->authorise({*caller, operation, sandbox}, control::Scope::Any);
  });
}

bool Gate::may_use_pool(const control::Principal& caller, const std::string& pool) {
  const auto settings = caller.tenant().settings();
  return std::ranges::any_of(settings->pools,
                             [&](const std::string& name) { return name == pool || name == "*"; });
}

Status Gate::admit_claim(const Call& call, instance::Claim& claim) {
  const config::ClaimOptions& options = claim.options;
  SBX_TRY(admit(call, control::Scope::Run));  // a fork came in under another scope
  for (const control::Scope scope : claim.plan.scopes) SBX_TRY(admit(call, scope));
  if (const Status within =
          check_tenant_bounds(*claim.caller, claim.pool->config.name, options.access.allow);
      !within) {
    return control_->refuse(attempt_of(call), within.error());
  }
  const limits::Limits unbounded = options.settings.limits;
  if (const Status bounded = config::bound_limits(call.caller->tenant(), claim.options); !bounded) {
    return control_->refuse(attempt_of(call), bounded.error());
  }
  if (options.settings.limits != unbounded)
    claim.plan = config::plan_claim(options, claim.pool->config.settings, claim.files != nullptr);
  auto permit = call.caller->tenant().take_sandbox(options.settings.limits.memory);
  if (!permit) return control_->refuse(attempt_of(call), permit.error());
  claim.account = std::make_shared<instance::Account>(instance::Account{.permit = permit.take()});

  if (call.sandbox) return {};  // a fork's failure is logged as a method's
  call.reply.on_done([control = control_, caller = call.caller,
                      pool = claim.pool->config.name](const loop::Event& event) {
    if (!event.error || refused_by_gate(*event.error)) return;
    const control::Attempt attempt{*caller, operations::kClaim.name};
    if (is_stored_quota(*event.error)) {
      (void)control->refuse(attempt, *event.error);
      return;
    }
    control->audit().record(
        {caller->tenant().name(), {}, attempt.operation, "error"},
        attempt.detail().text("pool", pool).text("message", event.error->message));
  });
  return {};
}

Status Gate::admit_update(const Call& call, const config::ClaimOptions& changes) {
  const Sandbox& sandbox = *call.sandbox;
  const config::ClaimPlan plan = config::plan_claim(changes, sandbox.pool().config.settings, false);
  for (const control::Scope scope : plan.scopes) SBX_TRY(admit(call, scope));
  if (const Status within = check_tenant_bounds(*sandbox.owner(), {}, changes.access.allow);
      !within)
    return control_->refuse(attempt_of(call), within.error());
  control::Detail detail = attempt_of(call).detail();
  std::vector<std::string> changed;
  for (const auto& item : changes.given.items()) changed.push_back(item.key());
  add_options(detail.texts("changed", changed), changes);
  if (changes.idle_timeout) detail.real("idle_timeout", *changes.idle_timeout);
  if (changes.max_lifetime) detail.real("max_lifetime", *changes.max_lifetime);
  log_outcome(call, std::move(detail));
  return {};
}

void Gate::opened(const Call& call, const instance::Claim& claim, Sandbox& sandbox) {
  const double seconds = monotonic_now() - claim.began;
  sandbox.account()->allocation = seconds;
  control_->metrics().observe(
      Metric::Allocation, {sandbox.pool().config.name, sandbox.warm() ? "warm" : "cold"}, seconds);
  control_->audit().record(
      {sandbox.owner()->tenant().name(), sandbox.id(), operations::kClaim.name},
      claim_detail(call, claim, sandbox));
  // The token went while the claim waited, when there was no sandbox to close.
  if (!sandbox.owner()->revoked()) return;
  sandbox.close("revoked");
  call.reply.settle(admit(call, control::Scope::Any));
}

void Gate::closed(Sandbox& sandbox) {
  control_->metrics().add(Metric::SandboxesClosed, {sandbox.close_reason()});
  control_->audit().record(
      {sandbox.owner()->tenant().name(), sandbox.id(), operations::kClose.name},
      control::Detail().text("reason", sandbox.close_reason()));
}

net::Observer Gate::network_observer(const Sandbox& sandbox) const {
  return [&control = *control_, tenant = sandbox.owner()->tenant().name(),
          id = sandbox.id()](const net::Event& event) {
    control::Detail detail;
    detail.text("destination", event.destination)
        .integer("count", static_cast<std::int64_t>(event.count));
    if (event.kind == net::Event::Kind::SecretUsed)
      return control.audit().record({tenant, id, "secret.use"}, detail.text("name", event.reason));
    if (!event.reason.empty()) detail.text("reason", event.reason);
    if (event.kind == net::Event::Kind::Refused) {
      control.metrics().add(control::Metric::Blocked, {"network"},
                            static_cast<double>(event.count));
      control.audit().record({tenant, id, "network.refuse", "denied"}, detail);
      return;
    }
    detail.flag("inbound", event.kind == net::Event::Kind::Inbound)
        .integer("bytes_sent", static_cast<std::int64_t>(event.bytes_sent))
        .integer("bytes_received", static_cast<std::int64_t>(event.bytes_received));
    const auto bytes = control::Metric::NetworkBytes;
    control.metrics().add(bytes, {"sent"}, static_cast<double>(event.bytes_sent));
    control.metrics().add(bytes, {"received"}, static_cast<double>(event.bytes_received));
    control.audit().record({tenant, id, "network.connect", event.reason.empty() ? "ok" : "error"},
                           detail);
  };
}

Result<Ticket> Gate::admit_command(const Call& call, const exec::Command& command,
                                   bool shell_code) {
  const double began = monotonic_now();
  const control::CommandText text{.script = command.script ? *command.script : std::string_view(),
                                  .argv = command.script ? nullptr : &command.argv,
                                  .inspected = shell_code,
                                  .number = ++commands_,
                                  .user = command.user};
  control::Permit permit = SBX_TRY(control_->admit_command(attempt_of(call), text));
  return std::make_shared<CommandTicket>(
      CommandTicket{control_, call.caller, call.sandbox->id(), call.sandbox,
                    shell_code ? call.operation.command_kind : operations::kRunCode.command_kind,
                    text.number, began, std::move(permit)});
}

void Gate::command_ended(CommandTicket& ticket, const loop::Outcome* outcome, const Error* error) {
  ticket.permit.reset();
  control::Metrics& metrics = ticket.control->metrics();
  control::Event event{ticket.caller->tenant().name(), ticket.sandbox_id, "exit"};
  control::Detail detail;
  detail.integer("number", ticket.number);
  if (outcome == nullptr) {
    event.outcome = "error";
    if (error != nullptr) detail.text("message", error->message);
    metrics.add(Metric::Commands, {ticket.kind, "error"});
    return ticket.control->audit().record(event, detail);
  }

  const loop::Ending& ending = outcome->ending;
  detail.text("reason", ending.reason).integer("exit_code", ending.exit_code);
  ticket.control->audit().record(event, detail.real("duration", ending.duration));
  metrics.add(Metric::Commands, {ticket.kind, ending.reason});
  const double overhead = std::max(0.0, monotonic_now() - ticket.began - ending.duration);
  metrics.observe(Metric::CommandOverhead, {}, overhead);
  // Outcomes are made on the loop, where the account may be touched.
  const auto sandbox = ticket.sandbox.lock();
  if (!sandbox || !sandbox->account() || !sandbox->account()->allocation) return;
  metrics.observe(Metric::FirstCommand, {sandbox->pool().config.name},
                  *std::exchange(sandbox->account()->allocation, std::nullopt) + overhead);
}

Status Gate::admit_file(const Call& call, const FileRequest& request) {
  using enum FileRequest::Action;
  control::Detail detail = attempt_of(call).detail();
  detail.text("path", request.path);
  if (!request.user.empty()) detail.text("user", request.user);
  if (request.action == Upload || request.action == Download) {
    SBX_TRY(admit(call, control::Scope::Host));
    detail.text("host_path", request.other);
  }
  if (request.action == Rename || request.action == Link || request.action == HardLink)
    detail.text("to", request.other);
  if (request.action == Write)
    detail.integer("size", static_cast<std::int64_t>(request.size.value_or(request.data.size())));
  if (request.append) detail.flag("append", true);
  if (request.action == HardLink) detail.flag("hard", true);
  for (const auto& [key, value] :
       {std::pair{"mode", request.mode}, {"uid", request.uid}, {"gid", request.gid}}) {
    if (request.action == SetMetadata && value) detail.integer(key, *value);
  }
  log_outcome(call, std::move(detail));
  return {};
}

void Gate::log_method(const Call& call, const Json& arguments) {
  control::Detail detail = attempt_of(call).detail();
  for (const char* key : kLoggedArguments) {
    const auto value = arguments.find(key);
    if (value == arguments.end()) continue;
    if (value->is_number_integer()) detail.integer(key, value->get<std::int64_t>());
    if (const auto bytes = bytes_from_json(*value)) detail.text(key, *bytes);
  }
  if (std::vector<std::string> paths; Fields(arguments).texts("paths", paths))
    detail.texts("paths", paths);
  log_outcome(call, std::move(detail));
}

void Gate::log_outcome(const Call& call, control::Detail detail) {
  call.reply.on_done([control = control_, caller = call.caller, operation = call.operation.name,
                      sandbox = std::string(attempt_of(call).sandbox), detail = std::move(detail),
                      metrics = call.operation.metrics,
                      began = monotonic_now()](const loop::Event& event) mutable {
    if (event.error && refused_by_gate(*event.error)) return;
    if (event.error && event.error->code == Code::QuotaExceeded) {
      (void)control->refuse({*caller, operation, sandbox}, *event.error);
      return;
    }
    if (event.error) {
      detail.text("message", event.error->message);
    } else if ((metrics & Operation::kNewCheckpoint) != 0) {
      note_new_checkpoint(*control, event.json, detail);
    }
    if (!event.error && (metrics & Operation::kTime) != 0)
      control->metrics().observe(Metric::CheckpointTime, {operation}, monotonic_now() - began);
    control->audit().record(
        {caller->tenant().name(), sandbox, operation, event.error ? "error" : "ok"}, detail);
  });
}

}  // namespace sbx::runtime
