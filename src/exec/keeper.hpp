// The host's connection to one keeper. A command can kill or stall its keeper, so nothing that the
// host must be able to do depends on it.
#pragma once

#include <memory>

#include "link/daemon.hpp"

namespace sbx::exec {

class Keeper : public std::enable_shared_from_this<Keeper> {
 public:
  using Handler = std::function<void(Result<wire::Received>)>;

  static Result<std::shared_ptr<Keeper>> request(loop::Loop& loop, link::Daemon& daemon);
  // One that has been requested already.
  static Result<std::shared_ptr<Keeper>> adopt(loop::Loop& loop, Fd socket);
  ~Keeper();

  // Gets each packet, and then an error when the connection ends.
  Handler handler;

  [[nodiscard]] int socket() const { return socket_.get(); }
  // 0 until its first packet, Born.
  [[nodiscard]] int pid() const { return pid_; }

 private:
  void read();

  Fd socket_;
  loop::Watch watch_;
  int pid_ = 0;
};

}  // namespace sbx::exec
