// One sandbox's place in the runtime's network service.
#pragma once

#include <memory>
#include <mutex>

#include "instance/services.hpp"
#include "net/network.hpp"

namespace sbx::instance {

// For any thread. `open` and `close` block.
class SandboxNetwork {
 public:
  // Opens it in the namespace of the daemon with this pidfd, with no access, unless it is open.
  Result<net::Network*> open(Services& services, int pidfd, net::Observer observer);
  // Null unless it is open.
  [[nodiscard]] std::shared_ptr<net::Network> get() const { return opened_ ? network_ : nullptr; }
  // The seconds since its exposed ports last had traffic; infinite if never.
  [[nodiscard]] double unvisited_for() const;
  // Afterwards nothing uses the pidfd, whose number may soon be another's.
  void close();

 private:
  struct Namespaces;

  std::shared_ptr<Namespaces> namespaces_;
  std::mutex opening_;
  std::shared_ptr<net::Network> network_;
  std::atomic<bool> opened_ = false;
};

}  // namespace sbx::instance
