#include "net/paced_socket.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "base/clock.hpp"

namespace sbx::net {

bool Pace::admit() {
  if (const double now = monotonic_now(); now >= window_end_) {
    window_end_ = now + kWindow;
    left_ = std::min(left_, 0) + kPerWindow;
  }
  if (left_ <= 0) return false;
  --left_;
  return true;
}

Result<std::unique_ptr<PacedSocket>> PacedSocket::open(loop::Loop& loop, Pace& pace, Fd socket,
                                                       Take take) {
  std::unique_ptr<PacedSocket> self(
      new PacedSocket(loop, pace, std::move(socket), std::move(take)));
  self->watch_ = SBX_TRY(loop::Watch::open(loop, self->fd(), loop::Watch::kRead,
                                           [socket = self.get()](int) { socket->serve(); }));
  return self;
}

Result<std::unique_ptr<PacedSocket>> PacedSocket::accepting(loop::Loop& loop, Pace& pace,
                                                            Fd listener,
                                                            std::function<void(Fd)> accepted) {
  return open(loop, pace, std::move(listener), [accepted = std::move(accepted)](int fd) {
    Fd client = [fd] {
      const DelayForks delay;
      return Fd(::accept4(fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    }();
    if (!client) return false;
    accepted(std::move(client));
    return true;
  });
}

void PacedSocket::serve() {
  // One thing a turn, so that sockets take turns. A failure such as EMFILE leaves the socket
  // readable, so it is followed by a rest too.
  if (pace_.admit() && (take_(fd()) || errno == EAGAIN)) return;
  watch_.want(0);
  rest_.start(loop_, Pace::kWindow, [this] { watch_.want(loop::Watch::kRead); });
}

}  // namespace sbx::net
