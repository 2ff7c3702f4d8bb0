#include "exec/session/holder.hpp"

#include <poll.h>

#include "exec/session/protocol.hpp"

namespace sbx::exec::session {
namespace {

Result<Fd> reopen_pipe(int fd, int flags) {
  return open_at(AT_FDCWD, "/proc/thread-self/fd/" + std::to_string(fd), flags);
}

// A pipe's end hangs up, or fails, once nobody has the other end.
bool has_peer(int fd) {
  pollfd state{fd, 0, 0};
  return ::poll(&state, 1, 0) == 0;
}

}  // namespace

bool Drain::has_writer() const { return has_peer(probe.get()); }

Result<std::shared_ptr<Holder>> Holder::start(Runner& runner, const link::Task& changed) {
  auto self = std::make_shared<Holder>();
  FdPair lifeline = SBX_TRY(make_pipe());
  self->lifeline_ = std::move(lifeline.second);
  // The last argument only names it in `ps`.
  Launch launch{
      .argv = {"/bin/sh", "-c", "read _", "session-pipes"}, .cwd = "/", .long_lived = true};
  launch.descriptors.push_back(std::move(lifeline.first));
  for (int fd = 1; fd < kCodeSlot; ++fd) {
    launch.descriptors.push_back(SBX_TRY(duplicate(launch.descriptors[0].get())));
  }
  for (Fd& anchor : self->anchors_) {
    anchor = SBX_TRY(reopen_pipe(SBX_TRY(make_guest_pipe()).first.get(), O_PATH));
    launch.descriptors.push_back(SBX_TRY(duplicate(anchor.get())));
  }

  const auto on_started = [weak = std::weak_ptr(self), changed](Fd) {
    const auto holder = weak.lock();
    if (!holder) return;
    holder->pid_ = holder->process_.lock()->pid();
    changed();
  };
  const auto on_ended = [weak = std::weak_ptr(self), changed](const Result<link::Ending>& ending) {
    const auto holder = weak.lock();
    if (!holder) return;
    holder->failure_ = ending ? system_error("keep", "a session's pipes", ESRCH) : ending.error();
    changed();
  };
  self->process_ = runner.start(std::move(launch), {on_started, on_ended});
  return self;
}

Result<Fd> Holder::open(int slot, int access) const {
  return reopen_pipe(anchors_.at(slot - kCodeSlot).get(), access | O_NONBLOCK);
}

bool Holder::unshared(const Command& command) const {
  for (const Drain& drain : drains_) {
    if (drain.has_writer()) return false;
    (void)drain.capture->finish();  // drops what the last writer left
  }
  if (!command.input) return true;
  const auto input = open(kInputSlot, O_WRONLY);
  return input && !has_peer(input->get());
}

Result<std::unique_ptr<StepPipes>> Holder::connect(link::Loop& loop, std::string code,
                                                   const Command& command,
                                                   const link::Reply& reply) {
  auto pipes = std::make_unique<StepPipes>();
  const auto feed = [&](Outlet& outlet, int slot, std::string data) -> Status {
    pipes->stand_ins.push_back(SBX_TRY(open(slot, O_RDONLY)));
    outlet.open(loop, SBX_TRY(open(slot, O_WRONLY)));
    outlet.write(std::move(data), {});
    outlet.finish();
    return {};
  };
  std::vector<Drain> drains;
  const auto capture = [&](int slot, link::Stream which,
                           bool stream) -> Result<std::shared_ptr<Capture>> {
    pipes->stand_ins.push_back(SBX_TRY(open(slot, O_WRONLY)));
    Fd probe = SBX_TRY(open(slot, O_RDONLY));
    auto opened = SBX_TRY(Capture::open(loop, SBX_TRY(duplicate(probe.get())), command.max_output,
                                        which, stream ? std::optional(reply) : std::nullopt));
    drains.push_back({opened, std::move(probe)});
    return opened;
  };
  SBX_TRY(feed(pipes->code, kCodeSlot, std::move(code)));
  if (command.input) SBX_TRY(feed(pipes->input, kInputSlot, *command.input));
  pipes->out = SBX_TRY(capture(kOutSlot, link::Stream::Out, command.stream_out));
  pipes->err = SBX_TRY(capture(kErrSlot, link::Stream::Err, command.stream_err));
  drains_ = std::move(drains);
  return pipes;
}

std::vector<Drain> Holder::take_drains() { return std::exchange(drains_, {}); }

}  // namespace sbx::exec::session
