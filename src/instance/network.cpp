#include "instance/network.hpp"

namespace sbx::instance {

Result<net::Network*> SandboxNetwork::open(Services& services, int pidfd, const net::Access& access,
                                           net::Observer observer) {
  const std::lock_guard opening(opening_);
  if (network_) return network_.get();
  daemon_->pidfd = pidfd;
  const auto inside = [daemon = daemon_, &launcher = *services.launcher](
                          int domain, int type, int protocol,
                          const std::optional<sockaddr_storage>& bind_to) -> Result<Fd> {
    const std::lock_guard lock(daemon->mutex);
    if (daemon->pidfd < 0) return Error{Code::Closed, "the sandbox is closed"};
    return launcher.make_socket(daemon->pidfd, domain, type, protocol, bind_to);
  };
  auto network = services.network->attach(access, inside, std::move(observer));
  if (!network) return network.error().within("open the sandbox's network");
  network_ = network.take();
  return network_.get();
}

void SandboxNetwork::close() {
  if (network_) network_->close();
  const std::lock_guard lock(daemon_->mutex);
  daemon_->pidfd = -1;
}

}  // namespace sbx::instance
