#include "instance/network.hpp"

#include <limits>

#include "base/clock.hpp"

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
  opened_ = true;
  return network_.get();
}

double SandboxNetwork::unvisited_for() const {
  const double last = opened_ ? network_->last_visit() : 0;
  return last == 0 ? std::numeric_limits<double>::infinity() : monotonic_now() - last;
}

void SandboxNetwork::close() {
  if (network_) network_->close();
  const std::lock_guard lock(daemon_->mutex);
  daemon_->pidfd = -1;
}

}  // namespace sbx::instance
