// One sandbox's place in the runtime's network service.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "instance/services.hpp"
#include "net/network.hpp"

namespace sbx::instance {

// For any worker. `open` and `close` block.
class SandboxNetwork {
 public:
  // Opens it in the namespace of the daemon with this pidfd, unless it is open. A sandbox that was
  // claimed with no access gets an empty one when it first exposes a port.
  Result<net::Network*> open(Services& services, int pidfd, const net::Access& access,
                             net::Observer observer);
  // Null unless it is open.
  [[nodiscard]] std::shared_ptr<net::Network> get() const { return network_; }
  // From any thread. The seconds since its exposed ports last had traffic; infinite if never.
  [[nodiscard]] double unvisited_for() const;
  // Afterwards nothing uses the pidfd, whose number may soon be another's.
  void close();

 private:
  struct SharedPidfd {
    std::mutex mutex;
    int pidfd = -1;
  };

  std::shared_ptr<SharedPidfd> daemon_ = std::make_shared<SharedPidfd>();
  std::mutex opening_;
  std::shared_ptr<net::Network> network_;
  std::atomic<bool> opened_ = false;
};

}  // namespace sbx::instance
