#include "net/intake.hpp"

#include <sys/socket.h>

#include "base/clock.hpp"

namespace sbx::net {

bool Pace::admit() {
  if (const double now = monotonic_now(); now >= window_end_) {
    window_end_ = now + kWindow;
    left_ = kPerWindow;
  }
  if (left_ == 0) return false;
  --left_;
  return true;
}

Result<std::unique_ptr<Intake>> Intake::open(link::Loop& loop, Pace& pace, Fd socket, Take take) {
  std::unique_ptr<Intake> self(new Intake(loop, pace, std::move(socket), std::move(take)));
  self->watch_ = SBX_TRY(link::Watch::open(loop, self->fd(), link::Watch::kRead,
                                           [intake = self.get()](int) { intake->serve(); }));
  return self;
}

Result<std::unique_ptr<Intake>> Intake::accepting(link::Loop& loop, Pace& pace, Fd listener,
                                                  std::function<void(Fd)> accepted) {
  return open(loop, pace, std::move(listener), [accepted = std::move(accepted)](int fd) {
    Fd client(::accept4(fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!client) return false;
    accepted(std::move(client));
    return true;
  });
}

void Intake::serve() {
  // One thing a turn, so that intakes take turns. A failure such as EMFILE leaves the socket
  // readable, so it is followed by a rest too.
  if (pace_.admit() && (take_(fd()) || errno == EAGAIN)) return;
  watch_.want(0);
  rest_.start(loop_, Pace::kWindow, [this] { watch_.want(link::Watch::kRead); });
}

}  // namespace sbx::net
