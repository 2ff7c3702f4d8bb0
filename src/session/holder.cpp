#include "session/holder.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "session/protocol.hpp"

namespace sbx::session {
namespace {

Result<Fd> reopen_pipe(int fd, int flags) {
  return open_at(AT_FDCWD, "/proc/thread-self/fd/" + std::to_string(fd), flags);
}

// A pipe's end hangs up, or fails, once nobody has the other end.
bool has_peer(int fd) {
  pollfd state{fd, 0, 0};
  return ::poll(&state, 1, 0) == 0;
}

Error holder_failure(const Result<loop::Ending>& ending) {
  if (ending) return system_error("keep", "a session's pipes", ESRCH);
  if (ending.error().step != "start" || ending.error().number != ENOENT) return ending.error();
  return {Code::Unsupported, "a shell or an interpreter needs /bin/sh, which the sandbox lacks"};
}

}  // namespace

bool Drain::has_writer() const { return has_peer(probe.get()); }

Result<std::shared_ptr<Holder>> Holder::start(exec::Runner& runner, const std::string& user,
                                              const loop::Task& changed) {
  auto self = std::make_shared<Holder>();
  self->user_ = user;
  FdPair lifeline = SBX_TRY(make_socket_pair(SOCK_STREAM));
  self->lifeline_ = std::move(lifeline.second);
  const auto on_greeting = [weak = std::weak_ptr(self), changed](int) {
    const auto holder = weak.lock();
    char newline = 0;
    holder->spoke_ = ::recv(holder->lifeline_.get(), &newline, 1, MSG_DONTWAIT) == 1;
    holder->greeting_.want(0);
    changed();
  };
  self->greeting_ = SBX_TRY(
      loop::Watch::open(runner.loop(), self->lifeline_.get(), loop::Watch::kRead, on_greeting));
  // The last argument only names it in `ps`.
  exec::Launch launch{.argv = {"/bin/sh", "-c", "echo; read _", "session-pipes"},
                      .cwd = "/",
                      .long_lived = true,
                      .user = user};
  launch.descriptors.push_back(std::move(lifeline.first));
  for (int fd = 1; fd < kCodeSlot; ++fd) {
    launch.descriptors.push_back(SBX_TRY(duplicate(launch.descriptors[0].get())));
  }
  for (Fd& anchor : self->anchors_) {
    anchor = SBX_TRY(reopen_pipe(SBX_TRY(exec::make_guest_pipe()).first.get(), O_PATH));
    launch.descriptors.push_back(SBX_TRY(duplicate(anchor.get())));
  }

  const auto on_started = [weak = std::weak_ptr(self), changed](Fd) {
    const auto holder = weak.lock();
    if (!holder) return;
    holder->pid_ = holder->process_.lock()->pid();
    changed();
  };
  const auto on_ended = [weak = std::weak_ptr(self), changed](const Result<loop::Ending>& ending) {
    const auto holder = weak.lock();
    if (!holder) return;
    holder->failure_ = holder_failure(ending);
    changed();
  };
  self->process_ = runner.start(std::move(launch), {on_started, on_ended});
  return self;
}

Result<Fd> Holder::open(int slot, int access) const {
  return reopen_pipe(anchors_.at(slot - kCodeSlot).get(), access | O_NONBLOCK);
}

bool Holder::outputs_unshared() {
  for (const Drain& drain : drains_) {
    if (drain.has_writer()) return false;
    (void)drain.capture->finish();  // drops what the last writer left
  }
  return true;
}

void Holder::rest() {
  if (std::ranges::none_of(drains_, &Drain::has_writer)) drains_.clear();
}

bool Holder::unshared(const exec::Command& command) {
  if (!outputs_unshared()) return false;
  if (!command.input) return true;
  const auto input = open(kInputSlot, O_WRONLY);
  return input && !has_peer(input->get());
}

Status Holder::open_outlet(loop::Loop& loop, StepPipes& pipes, exec::Outlet& outlet,
                           int slot) const {
  pipes.stand_ins.push_back(SBX_TRY(open(slot, O_RDONLY)));
  outlet.open(loop, SBX_TRY(open(slot, O_WRONLY)));
  return {};
}

// All but the input, which few steps have.
Result<std::unique_ptr<StepPipes>> Holder::open_pipes(loop::Loop& loop) {
  auto pipes = std::make_unique<StepPipes>();
  SBX_TRY(open_outlet(loop, *pipes, pipes->code, kCodeSlot));
  std::vector<Drain> drains;
  for (const Slot slot : {kOutSlot, kErrSlot}) {
    pipes->stand_ins.push_back(SBX_TRY(open(slot, O_WRONLY)));
    Fd probe = SBX_TRY(open(slot, O_RDONLY));
    auto capture = SBX_TRY(exec::Capture::open(loop, SBX_TRY(duplicate(probe.get()))));
    (slot == kOutSlot ? pipes->out : pipes->err) = capture;
    drains.push_back({std::move(capture), std::move(probe)});
  }
  drains_ = std::move(drains);
  return pipes;
}

Result<std::unique_ptr<StepPipes>> Holder::connect(loop::Loop& loop, std::string code,
                                                   const exec::Command& command,
                                                   const loop::Reply& reply) {
  auto pipes = SBX_TRY(open_pipes(loop));
  const auto feed = [](exec::Outlet& outlet, std::string data) {
    outlet.write(std::move(data), {});
    outlet.finish();
  };
  if (command.input) {
    SBX_TRY(open_outlet(loop, *pipes, pipes->input, kInputSlot));
    feed(pipes->input, *command.input);
  }
  feed(pipes->code, std::move(code));
  const auto streaming = [&](bool wanted) { return wanted ? std::optional(reply) : std::nullopt; };
  pipes->out->begin(command.max_output, loop::Stream::Out, streaming(command.stream_out));
  pipes->err->begin(command.max_output, loop::Stream::Err, streaming(command.stream_err));
  return pipes;
}

std::vector<Drain> Holder::take_drains() { return std::exchange(drains_, {}); }

}  // namespace sbx::session
