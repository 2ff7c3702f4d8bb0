#include "exec/keeper.hpp"

#include <sys/socket.h>

namespace sbx::exec {

Result<std::shared_ptr<Keeper>> Keeper::request(loop::Loop& loop, link::Daemon& daemon) {
  FdPair sockets = SBX_TRY(make_socket_pair(SOCK_SEQPACKET));
  auto keeper = SBX_TRY(adopt(loop, std::move(sockets.first)));
  daemon.request_keeper(std::move(sockets.second));
  return keeper;
}

Result<std::shared_ptr<Keeper>> Keeper::adopt(loop::Loop& loop, Fd socket) {
  auto keeper = std::make_shared<Keeper>();
  keeper->socket_ = std::move(socket);
  keeper->watch_ = SBX_TRY(loop::Watch::open(loop, keeper->socket(), loop::Watch::kRead,
                                             [raw = keeper.get()](int) { raw->read(); }));
  return keeper;
}

// Closing is not enough where a child that the host forked holds a copy.
Keeper::~Keeper() { ::shutdown(socket_.get(), SHUT_RDWR); }

void Keeper::read() {
  const auto self = shared_from_this();
  auto packet = wire::receive(socket_.get(), wire::Sender::Untrusted);
  if (!packet && packet.error().number == EAGAIN) return;
  if (!packet) {
    watch_.reset();
  } else if (const auto born = packet->as<wire::Born>(); born && pid_ == 0 && born->pid > 1) {
    pid_ = born->pid;
  }
  // A copy, since it may replace itself.
  Handler{handler}(std::move(packet));
}

}  // namespace sbx::exec
