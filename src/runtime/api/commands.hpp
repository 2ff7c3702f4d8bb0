// Commands, from the gate to exec. Each runs on the caller's thread, and does not block.
#pragma once

#include "exec/job.hpp"
#include "runtime/call.hpp"

namespace sbx::runtime {

Status run_command(const Call& call, exec::Command command);
Status spawn_command(const Call& call, exec::Command command);

// The parts of those two that sessions share.
struct CommandTicket;
using Ticket = std::shared_ptr<CommandTicket>;
// Passes the gate, for a command or step whose reply carries its outcome, and arranges for that
// outcome to be completed and recorded. A cell is not `shell_code`.
Status admit_run(const Call& call, const exec::Command& command, bool shell_code);
// On the loop, for a command that has passed the gate.
void start_job(const Call& call, const exec::Command& command, Ticket ticket);

}  // namespace sbx::runtime
