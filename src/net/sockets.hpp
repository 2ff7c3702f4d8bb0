// Sockets on either side of a sandbox's network namespace.
#pragma once

#include <sys/socket.h>

#include <functional>
#include <optional>

#include "base/fd.hpp"
#include "net/address.hpp"

namespace sbx::net {

// Makes a non-blocking socket in some network namespace, and binds it if asked. Thread-safe. A
// sandbox's blocks, and fails once the sandbox is gone.
using SocketMaker = std::function<Result<Fd>(int domain, int type, int protocol,
                                             const std::optional<sockaddr_storage>& bind_to)>;

struct SocketMakers {
  SocketMaker inside;  // the sandbox's namespace
  SocketMaker beside;  // the one that has the range's addresses, which may be the same
};

// The SocketMaker of the caller's own namespace.
Result<Fd> host_socket(int domain, int type, int protocol,
                       const std::optional<sockaddr_storage>& bind_to);

Result<Fd> make_listener(const SocketMaker& make, const Address& address, std::uint16_t port);
Result<std::uint16_t> local_port(int fd);
// Sets what a relayed connection needs: no delay of small writes, and probes for a vanished peer.
void tune_stream(int fd);
// Makes closing `fd` a reset, so that its peer cannot take a cut stream for a whole one.
void reset_on_close(int fd);
// Closing with bytes unread would be a reset, which some clients report in place of our last words.
void discard_input(int fd);
// Takes the error that waits on a socket, or 0.
int pending_error(int fd);
// Whether it can neither send nor receive any more, as when the other of a pair has been closed.
bool has_hung_up(int fd);

}  // namespace sbx::net
