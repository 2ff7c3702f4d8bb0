#include "instance/network.hpp"

#include <limits>

#include "base/clock.hpp"

namespace sbx::instance {

// The sandbox's own, and the relay's, which is made when its first socket is.
struct SandboxNetwork::Namespaces {
  Namespaces(Services& services, int daemon) : services(services), pidfd(daemon) {}

  // Where the kernel has no veth, the relay has to share the sandbox's ports.
  Result<int> relays() {
    if (!relay && !unlinkable) {
      const net::Range& range = services.config.network.range;
      auto linked = services.launcher->link_network(
          pidfd, {range.resolver().number(), static_cast<std::uint8_t>(range.prefix),
                  range.guest().number()});
      unlinkable = !linked && linked.error().number == EOPNOTSUPP &&
                   linked.error().step == "make a veth pair";
      if (!unlinkable) relay = SBX_TRY(std::move(linked));
    }
    return relay ? relay.get() : pidfd;
  }

  Services& services;
  std::mutex mutex;
  int pidfd;
  Fd relay;
  bool unlinkable = false;
};

Result<net::Network*> SandboxNetwork::open(Services& services, int pidfd, net::Observer observer) {
  const std::lock_guard opening(opening_);
  if (network_) return network_.get();
  namespaces_ = std::make_shared<Namespaces>(services, pidfd);
  const auto maker = [this](bool beside) {
    return [spaces = namespaces_, beside](
               int domain, int type, int protocol,
               const std::optional<sockaddr_storage>& bind_to) -> Result<Fd> {
      const std::lock_guard lock(spaces->mutex);
      if (spaces->pidfd < 0) return Error{Code::Closed, "the sandbox is closed"};
      const int space = beside ? SBX_TRY(spaces->relays()) : spaces->pidfd;
      return spaces->services.launcher->make_socket(space, domain, type, protocol, bind_to);
    };
  };
  network_ = SBX_TRY(services.network->attach({maker(false), maker(true)}, std::move(observer)));
  opened_ = true;
  return network_.get();
}

double SandboxNetwork::unvisited_for() const {
  const double last = opened_ ? network_->last_visit() : 0;
  return last == 0 ? std::numeric_limits<double>::infinity() : monotonic_now() - last;
}

void SandboxNetwork::close() {
  if (!opened_) return;
  network_->close();
  const std::lock_guard lock(namespaces_->mutex);
  namespaces_->pidfd = -1;
  namespaces_->relay.reset();
}

}  // namespace sbx::instance
