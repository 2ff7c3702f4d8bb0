// A sandbox's shells and interpreters.
#pragma once

#include "exec/runner.hpp"
#include "runtime/call.hpp"

namespace sbx::runtime {

// These run on the caller's thread, and do not block. `session` is the object that open_session
// delivered, and may be dropped on any thread. An empty `user` is the sandbox's own.
Status open_session(const Call& call, std::string_view kind, const std::string& user);
Status run_step(const Call& call, const std::shared_ptr<void>& session, exec::Command command);
Status spawn_from_shell(const Call& call, const std::shared_ptr<void>& session,
                        exec::Command command);
Status interrupt_session(const Call& call, const std::shared_ptr<void>& session);
Status close_session(const Call& call, const std::shared_ptr<void>& session);
Status run_code(const Call& call, std::string_view language, exec::Command command);

}  // namespace sbx::runtime
