// Ports of the host that lead into a sandbox.
#include "runtime/api/methods.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

using PortAction = Status (*)(const Call& call, net::Network& network, std::uint16_t port);

template <PortAction kAction>
Status port_method(const Call& call, Fields& arguments) {
  std::int64_t port = 0;
  arguments.require("port");
  arguments.integer("port", port, 1, 65535);
  SBX_TRY(arguments.finish());
  call.sandbox->submit(call.reply, Turn::Now, call.runtime.workers(), [call, port]() -> Status {
    net::Network* network = SBX_TRY(call.sandbox->network());
    return kAction(call, *network, static_cast<std::uint16_t>(port));
  });
  return {};
}

Status open_forward(const Call& call, net::Network& network, std::uint16_t port) {
  const std::uint16_t host_port = SBX_TRY(network.expose(port));
  if (call.reply.cancelled()) {
    SBX_TRY(network.unexpose(host_port));
    return loop::cancelled_error();
  }
  call.answer({{"port", host_port}, {"url", "http://127.0.0.1:" + std::to_string(host_port)}});
  return {};
}

Status close_forward(const Call& call, net::Network& network, std::uint16_t host_port) {
  SBX_TRY(network.unexpose(host_port));
  call.answer(nullptr);
  return {};
}

}  // namespace

Status expose_port(const Call& call, Fields& arguments) {
  return port_method<open_forward>(call, arguments);
}

Status unexpose_port(const Call& call, Fields& arguments) {
  return port_method<close_forward>(call, arguments);
}

}  // namespace sbx::runtime
