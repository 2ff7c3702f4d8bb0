// A sandbox's shells and interpreters.
#pragma once

#include "exec/runner.hpp"
#include "runtime/call.hpp"

namespace sbx::runtime {

// On the loop, for each new member, which is ready once `done` has run. An error fails the member.
void prestart_sessions(Sandbox& sandbox, const std::function<void(Status)>& done);
// On the loop, during a claim after which what was started ahead would be wrong. A claim that only
// changes runner->setting.env does not call it.
void discard_prestarted(Sandbox& sandbox);
// On the loop, just before its processes fail. Nothing of the loop's may be kept after this.
void close_sessions(Sandbox& sandbox, const Error& why);

// These run on the caller's thread, and do not block. `session` is the object that open_session
// delivered, and may be dropped on any thread.
Status open_session(const Call& call, std::string_view kind);
Status run_step(const Call& call, const std::shared_ptr<void>& session, exec::Command command);
Status spawn_from_shell(const Call& call, const std::shared_ptr<void>& session,
                        exec::Command command);
Status interrupt_session(const Call& call, const std::shared_ptr<void>& session);
Status close_session(const Call& call, const std::shared_ptr<void>& session);
Status run_code(const Call& call, std::string_view language, exec::Command command);

}  // namespace sbx::runtime
