// A socket on which a sandbox can make work for the host: a listener, or its resolver.
#pragma once

#include <functional>
#include <memory>

#include "base/fd.hpp"
#include "loop/loop.hpp"

namespace sbx::net {

// How fast all the sockets of one sandbox are served. What comes faster waits in the kernel.
class Pace {
 public:
  static constexpr double kWindow = 0.01;
  static constexpr int kPerWindow = 64;

  bool admit();
  // For what was admitted, and turns out to be as much work as `count` others.
  void charge(int count) { left_ -= count; }

 private:
  double window_end_ = 0;
  int left_ = 0;
};

class PacedSocket {
 public:
  // Takes one thing from the socket. False, with errno, if it could not. Must not destroy this.
  using Take = std::function<bool(int fd)>;

  static Result<std::unique_ptr<PacedSocket>> open(loop::Loop& loop, Pace& pace, Fd socket,
                                                   Take take);
  static Result<std::unique_ptr<PacedSocket>> accepting(loop::Loop& loop, Pace& pace, Fd listener,
                                                        std::function<void(Fd)> accepted);
  // For a Take that then gives true: nothing more is taken.
  void stop() { watch_.want(0); }
  [[nodiscard]] int fd() const { return socket_.get(); }

 private:
  PacedSocket(loop::Loop& loop, Pace& pace, Fd socket, Take take)
      : loop_(loop), pace_(pace), socket_(std::move(socket)), take_(std::move(take)) {}
  void serve();

  loop::Loop& loop_;
  Pace& pace_;
  Fd socket_;
  Take take_;
  loop::Watch watch_;
  loop::Timer rest_;
};

}  // namespace sbx::net
