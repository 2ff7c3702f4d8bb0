#include "exec/process.hpp"

#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include <csignal>

#include "base/clock.hpp"
#include "base/descriptor_room.hpp"
#include "exec/keeper.hpp"
#include "exec/runner.hpp"

namespace sbx::exec {
namespace {

constexpr int kHighestPid = 1 << 22;  // the kernel's PID_MAX_LIMIT

loop::Ending ending_of(int status, const wire::Usage& usage) {
  loop::Ending ending;
  if (WIFSIGNALED(status)) {
    ending.reason = "signaled";
    ending.signal = WTERMSIG(status);
  }
  ending.exit_code = WIFSIGNALED(status) ? 128 + ending.signal : WEXITSTATUS(status);
  if (usage.peak_bytes == 0) return ending;  // nothing was reaped
  ending.cpu_time = static_cast<double>(usage.cpu_micros) / 1e6;
  ending.peak_memory = static_cast<std::int64_t>(usage.peak_bytes);
  return ending;
}

bool is_terminal_master(int fd) {
  const auto status = stat_of(fd);
  unsigned number = 0;
  return status && S_ISCHR(status->st_mode) && status->st_rdev == makedev(5, 2) &&
         ::ioctl(fd, TIOCGPTN, &number) == 0;
}

// A user whom the sandbox does not know is the caller's mistake.
Error start_error(const wire::Failure& failure) {
  Error error = wire::to_error(failure);
  return error.step == "user" ? Error{Code::InvalidArgument, error.message, 0, error.step} : error;
}

Status send_launch(int socket, const Launch& launch, const wire::ProcessLimits& limits,
                   bool announce) {
  const wire::Start start{launch.argv, launch.env,  launch.cwd,  limits,     launch.null_stdin,
                          announce,    launch.rows, launch.cols, launch.user};
  std::vector<int> fds;
  fds.reserve(launch.descriptors.size());
  for (const Fd& fd : launch.descriptors) fds.push_back(fd.get());
  return wire::send(socket, 0, start, fds);
}

}  // namespace

Result<FdPair> make_guest_pipe() {
  FdPair pipe = SBX_TRY(make_pipe());
  SBX_TRY(check(::fchmod(pipe.first.get(), 0666), "chmod", "pipe"));
  return pipe;
}

Process::Process(std::shared_ptr<Runner> runner, Launch launch, Callbacks callbacks)
    : runner_(std::move(runner)), launch_(std::move(launch)), callbacks_(std::move(callbacks)) {}

// A command may have killed the keeper that was ready, or the nursery, so a few are tried.
void Process::find_keeper() {
  const Status may = ++attempts_ <= 8 ? admit_descriptors(Demand::Command, "another command")
                                      : system_error("start a process", {}, EAGAIN);
  auto keeper = may ? runner_->take_keeper() : may.error();
  if (!keeper) {
    keeper_.reset();
    runner_->loop().post(
        [self = shared_from_this(), error = keeper.error()] { self->fail(error); });
    return;
  }
  keeper_ = keeper.take();
  keeper_->handler = [this](Result<wire::Received> packet) { on_packet(std::move(packet)); };
  if (keeper_->pid() != 0) send_start();
}

void Process::send_start() {
  if (!std::exchange(recounted_, true) && runner_->limit_hooks().full_disk()) {
    const auto go_on = [self = shared_from_this()] {
      if (self->stage_ == Stage::Waiting && self->keeper_ && self->keeper_->pid() != 0)
        self->send_start();
    };
    if (runner_->limit_hooks().recount(go_on)) return;
  }
  mark_ = runner_->limit_hooks().begin();
  began_ = monotonic_now();
  const Status sent =
      send_launch(keeper_->socket(), launch_, runner_->limit_hooks().limits(launch_.long_lived),
                  callbacks_.on_started != nullptr);
  if (sent) {
    stage_ = Stage::Running;
    launch_ = {.rows = launch_.rows};
  } else if (sent.error().number == EPIPE || sent.error().number == ECONNRESET) {
    find_keeper();
  } else {
    runner_->loop().post([self = shared_from_this(), error = sent.error()] { self->fail(error); });
  }
}

void Process::on_packet(Result<wire::Received> packet) {
  const auto self = shared_from_this();
  const auto failure = packet ? packet->as<wire::Failure>() : std::nullopt;
  if (stage_ == Stage::Waiting) {
    if (failure) return fail(wire::to_error(*failure));
    return packet && keeper_->pid() != 0 ? send_start() : find_keeper();
  }
  if (packet && stage_ == Stage::Running) {
    if (const auto exited = packet->as<wire::Exited>(); exited && !callbacks_.on_started)
      return on_exited(*exited);
    if (failure) {
      runner_->give_back(std::exchange(keeper_, nullptr));
      return fail(start_error(*failure));
    }
    if (packet->lost) {
      end(system_error("receive terminal", {}, EMFILE));
    } else if (on_started(*packet)) {
      return;
    }
  }
  // The keeper is gone, or talks nonsense. Whatever it kept must not outlive it. What killed it may
  // have killed those that are ready too, whose sockets can still be open.
  runner_->drop_keepers();
  sweep("signaled");
}

bool Process::on_started(wire::Received& packet) {
  const bool terminal = launch_.rows != 0;
  const auto started = packet.as<wire::Started>(terminal ? 1 : 0);
  if (!started || !callbacks_.on_started) return false;
  // A caller may pass it to kill, where 1 is the daemon, and 0 or less is a whole group.
  if (started->pid <= 1 || started->pid > kHighestPid) return false;
  if (terminal && !is_terminal_master(packet.fds[0].get())) return false;
  leader_ = started->pid;
  std::exchange(callbacks_.on_started, nullptr)(terminal ? std::move(packet.fds[0]) : Fd());
  return true;
}

void Process::on_exited(const wire::Exited& exited) {
  stage_ = Stage::Lingering;
  if (exited.alone) {
    runner_->give_back(std::exchange(keeper_, nullptr));
    stage_ = Stage::Gone;
  }
  end(ending_of(exited.status, exited.usage));
}

void Process::signal(int number) {
  if (stage_ == Stage::Running) (void)wire::send(keeper_->socket(), 0, wire::Signal{number});
}

void Process::kill(const std::string& reason, loop::Task done) {
  const auto self = shared_from_this();
  if (stage_ == Stage::Gone && !judging_) return done ? done() : void();
  if (done) after_gone_.push_back(std::move(done));
  if (stage_ == Stage::Running || stage_ == Stage::Lingering) sweep(reason);
  if (stage_ != Stage::Waiting) return;
  release();
  loop::Ending ending = ending_of(SIGKILL, {});
  ending.reason = reason;
  end(ending);
}

void Process::sweep(const std::string& reason) {
  stage_ = Stage::Killing;
  keeper_->handler = [](const Result<wire::Received>&) {};
  const auto swept = [self = shared_from_this(), reason](link::Daemon::Answer<wire::Sweep> answer) {
    if (self->stage_ != Stage::Killing) return;
    if (!answer) {
      // What cannot be killed ends with the whole sandbox.
      self->runner_->daemon().condemn(answer.error().message);
      return self->fail(*self->runner_->daemon().closed());
    }
    self->release();
    loop::Ending ending = ending_of(SIGKILL, answer->value);
    ending.reason = reason;
    self->end(ending);
  };
  runner_->daemon().call(wire::Sweep{.keeper = keeper_->pid()}, swept);
}

void Process::signal_step(wire::Moment since, int leader_signal, int signal, loop::Task done) {
  const bool alive = stage_ == Stage::Running || stage_ == Stage::Lingering;
  if (!alive) return stage_ == Stage::Killing ? kill({}, std::move(done)) : done ? done() : void();
  const wire::Sweep step{
      wire::Sweep::Scope::Step, keeper_->pid(), leader_, since, leader_signal, signal};
  runner_->daemon().call(step,
                         [self = shared_from_this(), done = std::move(done)](const auto& answer) {
                           if (!answer) return self->kill("killed", done);
                           if (done) done();
                         });
}

void Process::release() {
  stage_ = Stage::Gone;
  keeper_.reset();
  launch_ = {};
}

void Process::fail(const Error& error) {
  release();
  end(error);
}

void Process::end(Result<loop::Ending> ending) {
  if (std::exchange(ended_, true)) return finish();
  if (!ending) {
    callbacks_.on_ended(std::move(ending));
    return finish();
  }
  if (began_ != 0) ending->duration = monotonic_now() - began_;
  judging_ = true;
  runner_->limit_hooks().judge(mark_, ending.take(),
                               [self = shared_from_this()](loop::Ending judged) {
                                 if (!std::exchange(self->judging_, false)) return;
                                 self->callbacks_.on_ended(std::move(judged));
                                 self->finish();
                               });
}

// Takes effect once the last descendant is gone and the ending has been told.
void Process::finish() {
  if (stage_ != Stage::Gone || judging_) return;
  runner_->forget(shared_from_this());
  const Callbacks callbacks = std::exchange(callbacks_, {});
  if (callbacks.on_gone) callbacks.on_gone();
  for (const loop::Task& task : std::exchange(after_gone_, {})) task();
}

}  // namespace sbx::exec
