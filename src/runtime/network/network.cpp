#include "runtime/network/network.hpp"

#include <mutex>

#include "net/network.hpp"
#include "runtime/control/gate.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {

class SandboxNetwork {
 public:
  // Blocks. Does nothing once it has succeeded.
  Status attach(const Sandbox& sandbox);

  [[nodiscard]] net::Network& network() const { return *network_; }

  // Blocks. Afterwards nothing uses the daemon's pidfd, whose number may soon be another's.
  void close() {
    if (network_) network_->close();
    const std::lock_guard lock(door_->mutex);
    door_->pidfd = -1;
  }

 private:
  struct Door {
    std::mutex mutex;
    int pidfd = -1;
  };

  std::shared_ptr<Door> door_ = std::make_shared<Door>();
  std::mutex attaching_;
  std::shared_ptr<net::Network> network_;
};

namespace {

net::Observer network_reporter(const Sandbox& sandbox) {
  return [&control = sandbox.runtime.gate().control(), tenant = sandbox.owner->tenant().name(),
          id = sandbox.id](const net::Event& event) {
    control::Detail detail;
    detail.text("destination", event.destination)
        .integer("count", static_cast<std::int64_t>(event.count));
    if (!event.reason.empty()) detail.text("reason", event.reason);
    if (event.kind == net::Event::Kind::Refused) {
      control.metrics().add(control::Metric::Blocked, {"network"},
                            static_cast<double>(event.count));
      control.audit().record({tenant, id, "network.refuse", "denied"}, detail);
      return;
    }
    detail.flag("inbound", event.kind == net::Event::Kind::Inbound)
        .integer("bytes_sent", static_cast<std::int64_t>(event.bytes_sent))
        .integer("bytes_received", static_cast<std::int64_t>(event.bytes_received));
    const auto bytes = control::Metric::NetworkBytes;
    control.metrics().add(bytes, {"sent"}, static_cast<double>(event.bytes_sent));
    control.metrics().add(bytes, {"received"}, static_cast<double>(event.bytes_received));
    control.audit().record({tenant, id, "network.connect", event.reason.empty() ? "ok" : "error"},
                           detail);
  };
}

// A sandbox that was claimed without a network gets an empty one when it first exposes a port.
Result<net::Network*> network_for_ports(Sandbox& sandbox) {
  sandbox.runtime.loop().call([&] {
    if (!sandbox.network) sandbox.network = std::make_shared<SandboxNetwork>();
  });
  SBX_TRY(sandbox.network->attach(sandbox));
  return &sandbox.network->network();
}

using PortAction = Status (*)(const Call& call, net::Network& network, std::uint16_t port);

template <PortAction kAction>
Status port_method(const Call& call, Fields& arguments) {
  std::int64_t port = 0;
  arguments.require("port");
  arguments.integer("port", port, 1, 65535);
  SBX_TRY(arguments.finish());
  call.sandbox->submit(call.reply, Sandbox::Turn::Now, call.runtime.workers(),
                       [call, port]() -> Status {
                         net::Network* network = SBX_TRY(network_for_ports(*call.sandbox));
                         return kAction(call, *network, static_cast<std::uint16_t>(port));
                       });
  return {};
}

Status expose_port(const Call& call, net::Network& network, std::uint16_t port) {
  const std::uint16_t host_port = SBX_TRY(network.expose(port));
  if (call.reply.cancelled()) {
    SBX_TRY(network.unexpose(host_port));
    return loop::cancelled_error();
  }
  call.answer({{"port", host_port}, {"url", "http://127.0.0.1:" + std::to_string(host_port)}});
  return {};
}

Status unexpose_port(const Call& call, net::Network& network, std::uint16_t host_port) {
  SBX_TRY(network.unexpose(host_port));
  call.answer(nullptr);
  return {};
}

}  // namespace

Status SandboxNetwork::attach(const Sandbox& sandbox) {
  const std::lock_guard attaching(attaching_);
  if (network_) return {};
  door_->pidfd = sandbox.daemon->pidfd();
  const auto inside = [door = door_, &launcher = sandbox.runtime.launcher()](
                          int domain, int type, int protocol,
                          const std::optional<sockaddr_storage>& bind_to) -> Result<Fd> {
    const std::lock_guard lock(door->mutex);
    if (door->pidfd < 0) return Error{Code::Closed, "the sandbox is closed"};
    return launcher.make_socket(door->pidfd, domain, type, protocol, bind_to);
  };
  auto network =
      sandbox.runtime.network().attach(sandbox.options.access, inside, network_reporter(sandbox));
  if (!network) return network.error().within("open the sandbox's network");
  network_ = network.take();
  return {};
}

std::vector<Method> network_methods() {
  return {{Method::On::Sandbox, {"expose", control::Scope::Host}, port_method<expose_port>},
          {Method::On::Sandbox, {"unexpose", control::Scope::Host}, port_method<unexpose_port>}};
}

Status open_network(Sandbox& sandbox) {
  if (sandbox.options.access.empty()) return {};
  sandbox.network = std::make_shared<SandboxNetwork>();
  return sandbox.network->attach(sandbox);
}

void close_network(Sandbox& sandbox) {
  if (sandbox.network) sandbox.network->close();
}

std::function<std::vector<std::string>()> note_denials(const Sandbox& sandbox) {
  // Without access, `network` may be being set by another thread, and refuses nothing.
  if (sandbox.options.access.empty()) return {};
  return [held = sandbox.network, mark = sandbox.network->network().mark()] {
    return held->network().denied_since(mark);
  };
}

}  // namespace sbx::runtime
