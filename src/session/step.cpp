// The life of one step: sent, running, perhaps halted, and answered.
#include <array>
#include <csignal>
#include <ctime>

#include "base/clock.hpp"
#include "base/descriptor_room.hpp"
#include "base/text.hpp"
#include "session/session.hpp"

namespace sbx::session {
namespace {

constexpr int kMostAttempts = 4;
// The kernel starts no program with more than 6 MiB of variables.
constexpr std::uint64_t kLongestExports = 8 << 20;

// How a step is made to end: what is sent to the driver and to the step's processes, and how long
// that is given to work.
struct Rung {
  bool to_driver;
  int signal;
  double wait;
};
// The driver hears first, so that it starts nothing more, and what it has just forked has time to
// become a program. An interrupt is repeated once, for a process that was not yet listening.
constexpr std::array<Rung, 3> kInterruptLadder{
    {{true, 0, 0.02}, {false, SIGINT, 1}, {false, SIGINT, 0}}};
// INT goes before KILL because bash reports every other signal on the step's stderr.
constexpr std::array<Rung, 5> kTimeoutLadder{{{true, 0, 0.02},
                                              {false, SIGINT, 0.23},
                                              {false, SIGKILL, 0.25},
                                              {true, SIGKILL, 0.5},
                                              {true, SIGKILL, 1}}};

std::uint64_t boot_nanos() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return (static_cast<std::uint64_t>(now.tv_sec) * 1'000'000'000) +
         static_cast<std::uint64_t>(now.tv_nsec);
}

loop::Ending killed_for(const char* reason) {
  return {.reason = reason, .exit_code = 128 + SIGKILL, .signal = SIGKILL};
}

}  // namespace

void Session::run(exec::Command command, const loop::Reply& reply) {
  if (closed_) return reply.fail(*closed_);
  if (reply.cancelled()) return reply.fail(loop::cancelled_error());
  if (!command.script) return reply.fail(invalid("a step is a script, and not an argv"));
  if (!command.cwd.empty() || !command.env.empty()) {
    return reply.fail(invalid("a step takes no cwd or env: change them in the step itself"));
  }
  const CellReport cell(command.max_output);
  const auto step = std::make_shared<Step>(Step{std::move(command), reply, cell});
  steps_.push_back(step);
  reply.on_cancel([self = weak_from_this(), weak = std::weak_ptr(step)] {
    const auto session = self.lock();
    const auto unfinished = weak.lock();
    if (session && unfinished) session->halt(unfinished, Step::Halt::Cancel);
  });
  advance();
}

void Session::send(Step& step) {
  const exec::Command& command = step.command;
  if (const Status room = admit_descriptors(Demand::Command, "another step"); !room)
    return answer(std::shared_ptr(steps_.front()), room.error());
  auto pipes = holder_->connect(
      runner_->loop(), driver_->preamble(runner_->setting) + *command.script, command, step.reply);
  if (!pipes) {
    // A step may have changed a pipe's mode.
    retire_holder(holder_);
    if (++step.attempts >= kMostAttempts) answer(std::shared_ptr(steps_.front()), pipes.error());
    return;
  }
  step.pipes = pipes.take();
  step.holder_lost = false;
  step.stage = Step::Stage::Sent;
  step.process = driver_->process();
  step.begun = runner_->limit_hooks().begin();
  step.full_disk = runner_->limit_hooks().full_disk();
  step.since.boot_nanos = boot_nanos();
  step.sent = monotonic_now();
  const StepRequest request{
      .holder = holder_->pid(),
      .has_input = command.input.has_value(),
      .merge_stderr = command.merge_stderr,
      .jobs_killed = jobs_killed_,
      .disk = step.full_disk ? StepRequest::Disk::Full : StepRequest::Disk::Unchanged};
  if (driver_->send(request, kind_ == Kind::Shell ? kLongestExports : step.cell.frame_limit())) {
    return;
  }
  retire_driver();
  retry(step);
}

void Session::on_step_frame(Step& step, Frame frame) {
  const bool running = step.stage == Step::Stage::Running;
  switch (frame.type) {
    case Frame::Type::Started:
      // Only once for each sending, or forged frames could restart a timeout for ever.
      if (running || step.holder_lost) break;
      step.stage = Step::Stage::Running;
      step.since.last_pid = driver_->newest_pid();
      jobs_killed_ = false;
      if (step.halt != Step::Halt::None) escalate(step, 0);
      break;
    case Frame::Type::Lost:
      step.holder_lost = true;
      step.stage = Step::Stage::Sent;
      break;
    case Frame::Type::Done:
      if (running) {
        finish(loop::Ending{.exit_code = parse_integer<std::uint8_t>(frame.text).value_or(1)});
        break;
      }
      // It could not begin. Unless a lost holder explains that, it never will.
      if (!std::exchange(step.holder_lost, false) || step.attempts > 0) retire_driver();
      retry(step);
      break;
    case Frame::Type::Directory:
    case Frame::Type::Exports:
      on_state(std::move(frame));
      break;
    default:
      if (kind_ != Kind::Shell) step.cell.add(std::move(frame));
  }
}

// The step never started, so it can go to other processes.
void Session::retry(Step& step) {
  const auto front = steps_.front();
  if (step.pipes) {
    (void)step.pipes->out->finish();
    (void)step.pipes->err->finish();
  }
  step.pipes.reset();
  step.stage = Step::Stage::Waiting;
  retire_holder(holder_);
  if (step.halt != Step::Halt::None) {
    answer(front, killed_for("killed"));
  } else if (++step.attempts >= kMostAttempts) {
    answer(front, system_error("start", "a step", ESRCH));
  }
  advance();
}

void Session::interrupt() {
  if (!steps_.empty()) halt(std::shared_ptr(steps_.front()), Step::Halt::Interrupt);
}

void Session::halt(const std::shared_ptr<Step>& step, Step::Halt why) {
  if (step->stage == Step::Stage::Finishing) return;
  const bool ending_already = step->halt > Step::Halt::Interrupt;
  step->halt = std::max(step->halt, why);
  if (step->stage == Step::Stage::Waiting) {
    answer(step, killed_for("killed"));
    advance();
  } else if (!ending_already) {
    escalate(*step, 0);
  }
}

void Session::escalate(Step& step, std::size_t rung) {
  const auto self = shared_from_this();
  const bool gentle = step.halt == Step::Halt::Interrupt;
  if (gentle && rung == kInterruptLadder.size()) return;
  if (rung == kTimeoutLadder.size()) {
    retire_driver();
    return step.stage == Step::Stage::Running ? finish(killed_for("killed")) : retry(step);
  }
  const Rung& now = gentle ? kInterruptLadder.at(rung) : kTimeoutLadder.at(rung);
  step.escalation.start(runner_->loop(), now.wait,
                        [this, &step, rung] { escalate(step, rung + 1); });
  const auto process = step.process.lock();
  if (!process || step.stage != Step::Stage::Running) return;
  const int to_driver = kind_ == Kind::Shell ? SIGURG : SIGINT;
  process->signal_step(step.since, now.to_driver ? to_driver : 0, now.signal, {});
}

void Session::finish(Result<loop::Ending> ending) {
  const auto step = steps_.front();
  step->stage = Step::Stage::Finishing;
  step->deadline.stop();
  step->escalation.stop();
  if (ending) ending->duration = monotonic_now() - step->sent;
  const auto conclude = [self = weak_from_this(), weak = std::weak_ptr(step)](auto last) {
    const auto session = self.lock();
    const auto unanswered = weak.lock();
    if (!session || !unanswered) return;
    session->answer(unanswered, std::move(last));
    session->advance();
  };
  const auto process = step->process.lock();
  if (step->halt != Step::Halt::None && process) {
    // The daemon answers in order, so no signal is then still on its way to the next step.
    const bool kill = step->halt != Step::Halt::Interrupt;
    jobs_killed_ = kill;
    process->signal_step(step->since, 0, kill ? SIGKILL : 0, [=] { conclude(ending); });
  } else if (ending && driver_) {
    runner_->limit_hooks().judge(step->begun, *ending, conclude);
  } else {
    conclude(std::move(ending));
  }
}

void Session::answer(const std::shared_ptr<Step>& step, Result<loop::Ending> ending) {
  std::erase(steps_, step);
  step->stage = Step::Stage::Finishing;
  step->deadline.stop();
  step->escalation.stop();
  auto outcome = std::make_shared<loop::Outcome>();
  if (step->pipes) {
    outcome->out = step->pipes->out->finish();
    outcome->err = step->pipes->err->finish();
    step->pipes.reset();
    // Later, so that the caller does not wait for it.
    runner_->loop().post([weak = std::weak_ptr(holder_)] {
      if (const auto holder = weak.lock()) holder->rest();
    });
  }
  const auto used = runner_->limit_hooks().full_disk();
  if (used && step->full_disk) overrun_ += std::max(*used, *step->full_disk) - *step->full_disk;
  if (!ending) return step->reply.fail(ending.error());
  if (step->halt == Step::Halt::Cancel) return step->reply.fail(loop::cancelled_error());

  outcome->ending = ending.take();
  if (step->halt == Step::Halt::Timeout) {
    outcome->ending = killed_for("timeout");
    outcome->ending.duration = step->sent == 0 ? 0 : monotonic_now() - step->sent;
  } else if (step->halt == Step::Halt::Interrupt && kind_ == Kind::Shell &&
             outcome->ending.exit_code == 1) {
    outcome->ending.exit_code = 128 + SIGINT;  // bash gives 1 for a command that it dropped
  }
  outcome->restarted = std::exchange(restarted_, false);
  outcome->truncated = step->cell.truncated();
  if (kind_ != Kind::Shell) outcome->json = step->cell.to_json();
  step->reply.done({.outcome = std::move(outcome)});
}

}  // namespace sbx::session
