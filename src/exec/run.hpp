// A command that its caller waits for.
#pragma once

#include "exec/runner.hpp"

namespace sbx::exec {

// Makes the pipes that the command needs, and describes it, with their other ends, in `launch`.
Result<StandardPipes> plumb(const Runner& runner, const Command& command, Launch& launch);

// Answers with an Outcome. Cancelling kills the command.
void run(Runner& runner, Command command, const loop::Reply& reply);

}  // namespace sbx::exec
