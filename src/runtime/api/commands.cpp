#include "runtime/api/commands.hpp"

#include "config/sizes.hpp"
#include "exec/run.hpp"
#include "runtime/api/processes.hpp"
#include "runtime/gate.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {

Status admit_run(const Call& call, const exec::Command& command, bool shell_code) {
  Ticket ticket = SBX_TRY(call.runtime.gate().admit_command(call, command, shell_code));
  call.reply.on_done(
      [ticket = std::move(ticket), denials = call.sandbox->note_denials()](loop::Event& event) {
        if (event.outcome && denials) event.outcome->denied = denials();
        Gate::command_ended(*ticket, event.outcome.get(), event.error ? &*event.error : nullptr);
      });
  return {};
}

Status run_command(const Call& call, exec::Command command) {
  command.user = SBX_TRY(call.sandbox->runner().setting.user_for(command.user));
  SBX_TRY(admit_run(call, command, true));
  if (const Status fits = config::check_exec_size(command.argv, command.env); !fits) {
    call.reply.fail(fits.error());
    return {};
  }
  call.sandbox->submit_command(call.reply, [call, command = std::move(command)]() mutable {
    exec::run(call.sandbox->runner(), std::move(command), call.reply);
  });
  return {};
}

void start_job(const Call& call, const exec::Command& command, Ticket ticket) {
  const auto started = [call](Result<std::shared_ptr<exec::Job>> job) {
    if (!job) return call.reply.fail(job.error());
    call.sandbox->remember(*job);
    deliver_job(call.reply, *job, [job = *job, loop = call.runtime.shared_loop()] {
      loop->post([job] { job->kill({}); });
    });
  };
  const auto ended = [ticket = std::move(ticket), denials = call.sandbox->note_denials()](
                         loop::Outcome* outcome, const Error* error) {
    if (outcome != nullptr && denials) outcome->denied = denials();
    Gate::command_ended(*ticket, outcome, error);
  };
  exec::Job::start(call.sandbox->runner(), command, call.sandbox->next_job_id(), started, ended);
}

Status spawn_command(const Call& call, exec::Command command) {
  command.user = SBX_TRY(call.sandbox->runner().setting.user_for(command.user));
  Ticket ticket = SBX_TRY(call.runtime.gate().admit_command(call, command, true));
  if (Status fits = config::check_exec_size(command.argv, command.env); !fits) {
    Gate::command_ended(*ticket, nullptr, &fits.error());
    return fits;
  }
  call.sandbox->submit_command(
      call.reply, [call, command = std::move(command), ticket = std::move(ticket)]() mutable {
        start_job(call, command, std::move(ticket));
      });
  return {};
}

}  // namespace sbx::runtime
