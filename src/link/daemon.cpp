#include "link/daemon.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include "link/launcher.hpp"

namespace sbx::link {

Status Daemon::listen(std::function<void(const Error&)> on_lost) {
  on_lost_ = std::move(on_lost);
  watch_ = SBX_TRY(loop::Watch::open(loop_, socket_.get(), loop::Watch::kRead, [this](int events) {
    const auto self = shared_from_this();
    if ((events & loop::Watch::kRead) != 0) read();
    if ((events & loop::Watch::kWrite) != 0) flush();
  }));
  return {};
}

void Daemon::close(const Error& why) {
  if (closed_) return;
  const auto self = shared_from_this();
  closed_ = why;
  on_lost_ = nullptr;
  kill_and_wait(pidfd_.get(), 0);
  watch_.reset();
  deadline_.stop();
  socket_.reset();
  outgoing_.clear();
  for (const Handler& handler : std::exchange(waiting_, {})) handler(why);
}

void Daemon::condemn(const std::string& what) {
  if (closed_) return;
  const auto self = shared_from_this();
  const Error why{Code::Closed, "the sandbox crashed: " + what};
  // First, so that whoever sees a request fail finds the sandbox closed.
  if (const auto on_lost = std::exchange(on_lost_, nullptr)) on_lost(why);
  close(why);
}

void Daemon::submit(wire::Type type, std::string body, Handler handler) {
  if (closed_) {
    loop_.post(
        [self = shared_from_this(), handler = std::move(handler)] { handler(*self->closed_); });
    return;
  }
  outgoing_.push_back({type, ++asked_, std::move(body), {}});
  waiting_.push_back(std::move(handler));
  if (waiting_.size() == 1) expect_answer();
  flush();
}

// A pidfd shows a death only when it is over, but process_mrelease knows from the moment of the
// signal: it refuses a process that is not dying, and does nothing to it.
bool Daemon::known_alive() const {
  // A host's own filter may kill for a call that it does not know.
  if (closed_ || ::prctl(PR_GET_SECCOMP) != 0) return false;
  return ::syscall(SYS_process_mrelease, pidfd_.get(), 0) != 0 && errno == EINVAL;
}

void Daemon::request_keeper(Fd socket) {
  if (closed_) return;
  outgoing_.push_back({wire::Type::NewKeeper, 0, {}, std::move(socket)});
  flush();
}

void Daemon::expect_answer() {
  deadline_.start(loop_, patience_, [this] {
    // The host itself may have been stopped meanwhile.
    if (wait_readable(socket_.get(), 0)) return expect_answer();
    condemn("its daemon did not answer in time");
  });
}

void Daemon::flush() {
  for (; !outgoing_.empty(); outgoing_.pop_front()) {
    const Outgoing& next = outgoing_.front();
    const int fd = next.fd.get();
    const Status sent = wire::send_packet(socket_.get(), next.type, next.id, next.body,
                                          std::span(&fd, fd < 0 ? 0 : 1));
    // A keeper that was not asked for shows as the end of its socket.
    if (sent || (next.fd && sent.error().number != EAGAIN)) continue;
    if (sent.error().number != EAGAIN) {
      loop_.post([self = shared_from_this(), why = sent.error().message] {
        self->condemn("its daemon is out of reach: " + why);
      });
      return;
    }
    break;
  }
  watch_.want(outgoing_.empty() ? loop::Watch::kRead : loop::Watch::kRead | loop::Watch::kWrite);
}

void Daemon::read() {
  auto packet = wire::receive(socket_.get(), wire::Sender::Untrusted);
  if (!packet) {
    if (packet.error().number == EAGAIN) return;
    return condemn(packet.error().code == Code::Closed ? "its daemon ended"
                                                       : packet.error().message);
  }
  if (waiting_.empty() || packet->id != ++answered_) {
    const auto failure = packet->as<wire::Failure>();
    return condemn(failure ? wire::to_error(*failure).message : "a message that was not asked for");
  }
  const Handler handler = std::move(waiting_.front());
  waiting_.pop_front();
  if (waiting_.empty()) {
    deadline_.stop();
  } else {
    expect_answer();
  }
  handler(std::move(packet));
}

}  // namespace sbx::link
