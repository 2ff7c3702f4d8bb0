#include "runtime/control/gate.hpp"

#include "runtime/runtime.hpp"

namespace sbx::runtime {

struct SandboxRecord {};
struct CommandTicket {};

std::vector<Method> control_methods() { return {}; }

Result<std::unique_ptr<Gate>> Gate::open(Runtime& runtime) {
  auto gate = std::make_unique<Gate>();
  gate->control_ =
      SBX_TRY(control::Control::open(runtime.state().path(), runtime.config().control, [] {}));
  return gate;
}

void Gate::stop() {}

control::Caller Gate::operator_caller() const { return control_->operator_principal(); }

Result<control::Caller> Gate::authenticate(std::string_view) {
  return Error{Code::Unsupported, "this build has no tenants"};
}

Status Gate::admit(const Call& call, control::Scope scope) { return call.caller->check(scope); }

bool Gate::may_use_pool(const control::Principal& caller, const std::string&) {
  return caller.is_operator();
}

Status Gate::admit_claim(Claim&) { return {}; }

Result<Ticket> Gate::admit_command(const Call&, const exec::Command&, bool) {
  return std::make_shared<CommandTicket>();
}

void Gate::command_ended(CommandTicket&, const link::Outcome*, const Error*) {}

Status Gate::admit_file(const Call&, const FileRequest&) { return {}; }

void Gate::opened(const Claim&, Sandbox&) {}

void Gate::closed(Sandbox&) {}

}  // namespace sbx::runtime
