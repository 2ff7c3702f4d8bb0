#include "runtime/sessions/sessions.hpp"

namespace sbx::runtime {
namespace {

Error no_sessions() { return {Code::Unsupported, "this build has no shells or interpreters"}; }

}  // namespace

void prestart_sessions(Sandbox&, const std::function<void(Status)>& done) { done({}); }
void discard_prestarted(Sandbox&) {}
void close_sessions(Sandbox&, const Error&) {}
Status open_session(const Call&, std::string_view) { return no_sessions(); }
Status run_step(const Call&, const std::shared_ptr<void>&, exec::Command) { return no_sessions(); }
Status spawn_from_shell(const Call&, const std::shared_ptr<void>&, exec::Command) {
  return no_sessions();
}
Status interrupt_session(const Call&, const std::shared_ptr<void>&) { return no_sessions(); }
Status close_session(const Call&, const std::shared_ptr<void>&) { return no_sessions(); }
Status run_code(const Call&, std::string_view, exec::Command) { return no_sessions(); }

}  // namespace sbx::runtime
