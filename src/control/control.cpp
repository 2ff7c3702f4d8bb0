#include "control/control.hpp"

#include "base/clock.hpp"
#include "base/fields.hpp"
#include "base/text.hpp"
#include "control/registry.hpp"

namespace sbx::control {
namespace {

std::string_view blocked_reason(Code code) {
  switch (code) {
    case Code::Unauthenticated:
      return "unauthenticated";
    case Code::QuotaExceeded:
      return "quota";
    case Code::PolicyDenied:
      return "policy";
    default:
      return "forbidden";
  }
}

}  // namespace

void Config::read(Fields& top) {
  if (top.text("region", region) && region.empty()) top.fail("region", "must not be empty");
  top.object("policy", [this](Fields& section) { policy.read(section); });
  top.object("audit", [this](Fields& section) { audit.read(section); });
}

Detail Attempt::detail() const {
  Detail detail;
  if (!caller.is_operator()) detail.text("token_id", caller.token_id());
  return detail;
}

Control::Control(Config config) : config_(std::move(config)), metrics_(config_.region) {}
Control::~Control() = default;

Result<std::unique_ptr<Control>> Control::open(const std::string& state_dir, Config config,
                                               std::function<void()> on_revoked) {
  std::unique_ptr<Control> control(new Control(std::move(config)));
  control->audit_ = SBX_TRY(Audit::open(state_dir + "/audit", control->config_.audit));
  control->registry_ = std::make_unique<Registry>(state_dir + "/control.db", std::move(on_revoked));
  return control;
}

const Caller& Control::operator_principal() const { return registry_->operator_principal(); }

Result<Caller> Control::authenticate(std::string_view token) {
  Result<Caller> caller = registry_->authenticate(token);
  if (caller) {
    audit_->record({.tenant = (*caller)->tenant().name(), .action = "authenticate"},
                   Detail().text("token_id", (*caller)->token_id()));
  } else if (caller.error().code == Code::Unauthenticated) {
    Detail detail;
    detail.text("reason", "unauthenticated").text("cause", caller.error().step);
    // What is not a token may be some other secret, typed in the wrong place.
    if (starts_as_token(token)) detail.text("token_id", Registry::id_of(token));
    audit_->record({.action = "authenticate", .outcome = "denied"}, detail);
    metrics_.add(Metric::Blocked, {"unauthenticated"});
  }
  return caller;
}

Status Control::authorise(const Attempt& attempt, Scope scope) {
  const Status status = attempt.caller.check(scope);
  if (!status) return refuse(attempt, status.error().within(attempt.operation));
  return {};
}

Result<Permit> Control::admit_command(const Attempt& attempt, const CommandText& command) {
  Detail detail = attempt.detail();
  detail.integer("number", command.number);
  if (!command.user.empty()) detail.text("user", command.user);
  if (config_.audit.command_text && command.argv != nullptr) {
    detail.texts("command", *command.argv);
  } else if (config_.audit.command_text) {
    detail.text("command", command.script);
  }
  // The quotas come first, so that the rate also bounds the work of parsing.
  Tenant& tenant = attempt.caller.tenant();
  Result<Permit> permit = tenant.take_command(monotonic_now());
  if (!permit) return refuse(attempt, permit.error(), std::move(detail));

  Verdict verdict;
  if (command.inspected) {
    verdict = command.argv != nullptr ? policy().check_argv(*command.argv)
                                      : policy().check_script(command.script);
  }
  if (verdict.action != Action::Allow) {
    metrics_.add(Metric::PolicyTriggers, {verdict.rule, name_of(verdict.action)});
    detail.text("rule", verdict.rule);
  }
  if (verdict.action == Action::Deny) {
    const std::string message = "denied by the rule " + quote(verdict.rule) + ": " + verdict.reason;
    return refuse(attempt, {Code::PolicyDenied, message, 0, verdict.rule}, std::move(detail));
  }
  audit_->record({tenant.name(), attempt.sandbox, attempt.operation,
                  verdict.action == Action::Warn ? "warned" : "ok"},
                 detail);
  return permit;
}

Error Control::refuse(const Attempt& attempt, Error error) {
  return refuse(attempt, std::move(error), attempt.detail());
}

Error Control::refuse(const Attempt& attempt, Error error, Detail detail) {
  const std::string_view reason = blocked_reason(error.code);
  metrics_.add(Metric::Blocked, {reason});
  detail.text("reason", reason).text("cause", error.step).text("message", error.message);
  audit_->record({attempt.caller.tenant().name(), attempt.sandbox, attempt.operation, "denied"},
                 detail);
  return error;
}

}  // namespace sbx::control
