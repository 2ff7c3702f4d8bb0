#include "exec/run.hpp"

#include "exec/streams.hpp"

namespace sbx::exec {
namespace {

// Its Process keeps it until the last descendant is gone, so that their output is still drained.
struct Run {
  std::optional<loop::Reply> reply;
  std::shared_ptr<Capture> out;
  std::shared_ptr<Capture> err;
  Outlet input;
  loop::Deadline timeout;
  bool cancelled = false;

  void end(Result<loop::Ending> ending) {
    timeout.stop();
    input.close();
    auto outcome = std::make_shared<loop::Outcome>();
    if (out) outcome->out = out->finish();
    if (err) outcome->err = err->finish();
    const loop::Reply answer = *std::exchange(reply, std::nullopt);
    if (!ending) return answer.fail(ending.error());
    if (cancelled) return answer.fail(loop::cancelled_error());
    outcome->ending = ending.take();
    answer.done({.outcome = std::move(outcome)});
  }
};

Status start_run(Runner& runner, Command command, const loop::Reply& reply) {
  if (reply.cancelled()) return loop::cancelled_error();
  Launch launch;
  StandardPipes pipes = SBX_TRY(plumb(runner, command, launch));
  const auto run = std::make_shared<Run>();
  run->reply = reply;
  Process::Callbacks callbacks{.on_ended = [run](auto ending) { run->end(std::move(ending)); }};
  const std::weak_ptr<Process> process = runner.start(std::move(launch), std::move(callbacks));

  // The rest happens while the command starts.
  const auto kill = [process](const char* reason) {
    if (const auto alive = process.lock()) alive->kill(reason);
  };
  reply.on_cancel([kill, weak = std::weak_ptr(run)] {
    const auto unfinished = weak.lock();
    if (!unfinished || !unfinished->reply) return;
    unfinished->cancelled = true;
    kill("killed");
  });
  if (command.timeout)
    run->timeout.start(runner.clock(), *command.timeout, [kill] { kill("timeout"); });
  if (pipes.in) {
    run->input.open(runner.loop(), std::move(pipes.in));
    run->input.write(std::move(command.input).value_or(""), {});
    run->input.finish();
  }
  const auto capture = [&](Fd pipe, loop::Stream which, bool stream) -> std::shared_ptr<Capture> {
    if (!pipe) return nullptr;
    auto opened = Capture::open(runner.loop(), std::move(pipe));
    if (opened) {
      (*opened)->begin(command.max_output, which, stream ? std::optional(reply) : std::nullopt);
      return opened.take();
    }
    reply.fail(opened.error());
    kill("killed");
    return nullptr;
  };
  run->out = capture(std::move(pipes.out), loop::Stream::Out, command.stream_out);
  run->err = capture(std::move(pipes.err), loop::Stream::Err, command.stream_err);
  return {};
}

}  // namespace

Result<StandardPipes> plumb(const Runner& runner, const Command& command, Launch& launch) {
  StandardPipes pipes;
  const auto add = [&](Fd& ours, bool we_write) -> Status {
    FdPair pipe = SBX_TRY(make_guest_pipe());
    ours = std::move(we_write ? pipe.second : pipe.first);
    launch.descriptors.push_back(std::move(we_write ? pipe.first : pipe.second));
    return {};
  };
  if (command.rows == 0) {
    // Not an empty pipe: some programs read a pipe in place of the files that they would search.
    launch.null_stdin = !command.input && !command.open_stdin;
    if (!launch.null_stdin) SBX_TRY(add(pipes.in, true));
    SBX_TRY(add(pipes.out, false));
    if (command.merge_stderr) {
      launch.descriptors.push_back(SBX_TRY(duplicate(launch.descriptors.back().get())));
    } else {
      SBX_TRY(add(pipes.err, false));
    }
  }
  SBX_TRY(runner.describe(command, launch));
  return pipes;
}

void run(Runner& runner, Command command, const loop::Reply& reply) {
  if (const Status started = start_run(runner, std::move(command), reply); !started)
    reply.fail(started.error());
}

}  // namespace sbx::exec
