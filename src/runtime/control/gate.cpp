#include "runtime/control/gate.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "control/registry.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {

// On the loop, once the sandbox has it.
struct SandboxRecord {
  control::Permit permit;
  std::optional<double> allocation;  // its seconds, until the first command has ended
};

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

// The methods that only read. Their refusals are logged, but not their answers.
constexpr std::string_view kUnloggedMethods[] = {"wait_ready",
                                                 "sandboxes",
                                                 "info",
                                                 "processes",
                                                 "doctor",
                                                 "stats",
                                                 "metrics",
                                                 "pools.list",
                                                 "policy.check",
                                                 "tenants.list",
                                                 "audit.events",
                                                 "audit.verify",
                                                 "checkpoints.list",
                                                 "checkpoints.get",
                                                 "checkpoints.diff",
                                                 "diff",
                                                 "workspaces.list",
                                                 "checkpoints.verify"};
// These log themselves, under the tenant that they concern.
constexpr std::string_view kSelfLoggedMethods[] = {
    "tenants.create", "tenants.update", "tenants.delete", "tokens.issue", "tokens.revoke"};
// Only these of a method's arguments are logged: others, such as `env`, may hold secrets.
constexpr const char* kLoggedArguments[] = {"name", "id", "checkpoint", "label", "path", "port"};

bool gate_lists(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

control::Attempt attempt_of(const Call& call) {
  return {*call.caller, call.operation, call.sandbox ? call.sandbox->id : std::string_view()};
}

std::string_view command_kind(std::string_view operation) {
  if (operation == operations::kRun.name) return "run";
  return operation.ends_with("spawn") ? "spawn" : "step";
}

Status check_tenant_bounds(const Claim& claim) {
  const control::Principal& caller = *claim.call.caller;
  const control::Tenant& tenant = caller.tenant();
  if (caller.is_operator()) return {};
  const auto forbidden = [&](const char* setting, const std::string& what) {
    return Error{Code::Forbidden,
                 "tenant " + quote(tenant.name()) + " may not use " + quote(what) +
                     ", which its setting `" + setting + "` does not include",
                 0, setting};
  };
  const std::string& pool = claim.profile->config.name;
  if (!Gate::may_use_pool(caller, pool)) return forbidden("pools", pool);
  if (claim.options.access.allow.empty()) return {};
  const net::Allowlist bound = SBX_TRY(net::Allowlist::parse(tenant.settings()->allow));
  const std::optional<std::string> outside = claim.options.access.allow.first_outside(bound);
  return outside ? forbidden("allow", *outside) : Status();
}

control::Detail claim_detail(const Claim& claim) {
  const ClaimOptions& options = claim.options;
  control::Detail detail = attempt_of(claim.call).detail();
  detail.text("pool", claim.profile->config.name);
  const auto optional = [&](const char* key, const std::string& value) {
    if (!value.empty()) detail.text(key, value);
  };
  optional("workspace", options.workspace);
  optional("checkpoint", options.checkpoint);
  optional("directory", options.directory);
  if (claim.call.sandbox) optional("parent", claim.call.sandbox->id);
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
  std::map<std::string, std::string> metadata;
  for (const auto& [key, value] : options.metadata.items()) metadata[key] = text_of(value);
  if (!metadata.empty()) detail.text_map("metadata", metadata);
  return detail;
}

// Whether the gate made this error, and so has logged it.
bool refused_by_gate(const Error& error) {
  return error.code == Code::Unauthenticated || error.code == Code::Forbidden ||
         (error.code == Code::QuotaExceeded && error.step != "storage");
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
      if (sandbox->owner->revoked()) sandbox->close("revoked");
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
  call.reply.require([control = control_, caller = call.caller, operation = call.operation,
                      sandbox = std::string(attempt_of(call).sandbox)] {
    return control->authorise({*caller, operation, sandbox}, control::Scope::Any);
  });
}

bool Gate::may_use_pool(const control::Principal& caller, const std::string& pool) {
  const auto settings = caller.tenant().settings();
  return std::ranges::any_of(settings->pools,
                             [&](const std::string& name) { return name == pool || name == "*"; });
}

Status Gate::admit_claim(Claim& claim) {
  using control::Scope;
  const Call& call = claim.call;
  const ClaimOptions& options = claim.options;
  SBX_TRY(admit(call, Scope::Run));  // a fork came in under another scope
  if (!options.directory.empty() || !options.settings.mounts.empty() ||
      !options.settings.tools.empty() || !options.access.host_ports.empty()) {
    SBX_TRY(admit(call, Scope::Host));
  }
  if (!options.access.allow.empty()) SBX_TRY(admit(call, Scope::Network));
  if (!options.checkpoint.empty()) SBX_TRY(admit(call, Scope::Checkpoints));
  if (const Status within = check_tenant_bounds(claim); !within) {
    return control_->refuse(attempt_of(call), within.error());
  }
  auto permit = call.caller->tenant().take_sandbox(options.settings.limits.memory);
  if (!permit) return control_->refuse(attempt_of(call), permit.error());
  claim.record = std::make_shared<SandboxRecord>(SandboxRecord{.permit = permit.take()});

  if (call.sandbox) return {};  // a fork's failure is logged as a method's
  call.reply.on_done([control = control_, caller = call.caller,
                      pool = claim.profile->config.name](const loop::Event& event) {
    if (!event.error || refused_by_gate(*event.error)) return;
    const control::Attempt attempt{*caller, operations::kClaim.name};
    control->audit().record(
        {caller->tenant().name(), {}, attempt.operation, "error"},
        attempt.detail().text("pool", pool).text("message", event.error->message));
  });
  return {};
}

void Gate::opened(const Claim& claim, Sandbox& sandbox) {
  const double seconds = monotonic_now() - claim.began;
  sandbox.record->allocation = seconds;
  control_->metrics().observe(
      Metric::Allocation, {sandbox.profile->config.name, sandbox.warm ? "warm" : "cold"}, seconds);
  control_->audit().record({sandbox.owner->tenant().name(), sandbox.id, operations::kClaim.name},
                           claim_detail(claim).flag("warm", sandbox.warm));
  // The token went while the claim waited, when there was no sandbox to close.
  if (!sandbox.owner->revoked()) return;
  sandbox.close("revoked");
  claim.call.reply.settle(admit(claim.call, control::Scope::Any));
}

void Gate::closed(Sandbox& sandbox) {
  control_->metrics().add(Metric::SandboxesClosed, {sandbox.close_reason()});
  control_->audit().record({sandbox.owner->tenant().name(), sandbox.id, operations::kClose.name},
                           control::Detail().text("reason", sandbox.close_reason()));
}

Result<Ticket> Gate::admit_command(const Call& call, const exec::Command& command,
                                   bool shell_code) {
  const double began = monotonic_now();
  const control::CommandText text{.script = command.script ? *command.script : std::string_view(),
                                  .argv = command.script ? nullptr : &command.argv,
                                  .inspected = shell_code,
                                  .number = ++commands_};
  control::Permit permit = SBX_TRY(control_->admit_command(attempt_of(call), text));
  return std::make_shared<CommandTicket>(CommandTicket{
      control_, call.caller, call.sandbox->id, call.sandbox,
      shell_code ? command_kind(call.operation) : "cell", text.number, began, std::move(permit)});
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
  // Outcomes are made on the loop, where the record may be touched.
  const auto sandbox = ticket.sandbox.lock();
  if (!sandbox || !sandbox->record || !sandbox->record->allocation) return;
  metrics.observe(Metric::FirstCommand, {sandbox->profile->config.name},
                  *std::exchange(sandbox->record->allocation, std::nullopt) + overhead);
}

Status Gate::admit_file(const Call& call, const FileRequest& request) {
  using enum FileRequest::Action;
  control::Detail detail = attempt_of(call).detail();
  detail.text("path", request.path);
  if (request.action == Upload || request.action == Download) {
    SBX_TRY(admit(call, control::Scope::Host));
    detail.text("host_path", request.other);
  }
  if (request.action == Rename) detail.text("to", request.other);
  if (request.action == Write) detail.integer("size", std::ssize(request.data));
  log_outcome(call, std::move(detail));
  return {};
}

void Gate::log_method(const Call& call, const Json& arguments) {
  if (gate_lists(kUnloggedMethods, call.operation) ||
      gate_lists(kSelfLoggedMethods, call.operation)) {
    return;
  }
  control::Detail detail = attempt_of(call).detail();
  for (const char* key : kLoggedArguments) {
    const auto value = arguments.find(key);
    if (value == arguments.end()) continue;
    if (value->is_number_integer()) detail.integer(key, value->get<std::int64_t>());
    if (const auto bytes = bytes_from_json(*value)) detail.text(key, *bytes);
  }
  log_outcome(call, std::move(detail));
}

void Gate::log_outcome(const Call& call, control::Detail detail) {
  call.reply.on_done([control = control_, caller = call.caller, operation = call.operation,
                      sandbox = std::string(attempt_of(call).sandbox), detail = std::move(detail),
                      began = monotonic_now()](const loop::Event& event) mutable {
    if (event.error && refused_by_gate(*event.error)) return;
    if (event.error && event.error->code == Code::QuotaExceeded) {
      (void)control->refuse({*caller, operation, sandbox}, *event.error);
      return;
    }
    if (event.error) {
      detail.text("message", event.error->message);
    } else if (operation == "checkpoint" || operation == "checkpoints.import") {
      note_new_checkpoint(*control, event.json, detail);
    }
    if (!event.error &&
        (operation == "checkpoint" || operation == "restore" || operation == "fork")) {
      control->metrics().observe(Metric::CheckpointTime, {operation}, monotonic_now() - began);
    }
    control->audit().record(
        {caller->tenant().name(), sandbox, operation, event.error ? "error" : "ok"}, detail);
  });
}

}  // namespace sbx::runtime
