#include "net/sockets.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/syscall.h>

namespace sbx::net {
namespace {

void set_option(int fd, int level, int option, int value) {
  ::setsockopt(fd, level, option, &value, sizeof value);
}

}  // namespace

Result<Fd> host_socket(int domain, int type, int protocol,
                       const std::optional<sockaddr_storage>& bind_to) {
  Fd fd = SBX_TRY(own(
      [&] { return ::socket(domain, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol); }, "socket"));
  if (!bind_to) return fd;
  if (type == SOCK_STREAM) set_option(fd.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  const auto* address = reinterpret_cast<const sockaddr*>(&*bind_to);
  SBX_TRY(check(::bind(fd.get(), address, sizeof *bind_to), "bind"));
  return fd;
}

Result<Fd> make_listener(const SocketMaker& make, const Address& address, std::uint16_t port) {
  Fd fd = SBX_TRY(make(address.family(), SOCK_STREAM, 0, address.with_port(port)));
  // Waiting connections hold kernel memory that is not charged to the sandbox.
  SBX_TRY(check(::listen(fd.get(), 512), "listen"));
  return fd;
}

Result<std::uint16_t> local_port(int fd) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  SBX_TRY(check(::getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size), "getsockname"));
  return ntohs(address.sin_port);
}

void tune_stream(int fd) {
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 60);
}

void reset_on_close(int fd) {
  const linger at_once{1, 0};
  ::setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

void discard_input(int fd) {
  ::syscall(SYS_recvfrom, fd, nullptr, 1 << 20, MSG_TRUNC | MSG_DONTWAIT, nullptr, nullptr);
}

int pending_error(int fd) {
  int number = 0;
  socklen_t size = sizeof number;
  return ::getsockopt(fd, SOL_SOCKET, SO_ERROR, &number, &size) < 0 ? errno : number;
}

bool has_hung_up(int fd) {
  pollfd probe{fd, 0, 0};
  return ::poll(&probe, 1, 0) == 1 && (probe.revents & POLLHUP) != 0;
}

}  // namespace sbx::net
