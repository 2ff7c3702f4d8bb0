// Ports of the host that lead into a sandbox.
#include "runtime/api/methods.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

Result<std::uint16_t> read_port(Fields& arguments) {
  std::int64_t port = 0;
  arguments.require("port");
  arguments.integer("port", port, 1, 65535);
  SBX_TRY(arguments.finish());
  return static_cast<std::uint16_t>(port);
}

Status open_forward(const Call& call, std::uint16_t port, std::uint16_t wanted) {
  net::Network* network = SBX_TRY(call.sandbox->network());
  const std::uint16_t host_port = SBX_TRY(network->expose(port, wanted));
  if (call.reply.cancelled()) {
    SBX_TRY(network->unexpose(host_port));
    return loop::cancelled_error();
  }
  const auto unwanted = [owner = std::weak_ptr(call.sandbox), network, host_port] {
    if (const auto alive = owner.lock()) (void)network->unexpose(host_port);
  };
  call.reply.done({.json = dump_json({{"port", host_port},
                                      {"url", "http://127.0.0.1:" + std::to_string(host_port)}}),
                   .delivery = std::make_shared<loop::Delivery>(loop::Delivery::Kind::Forward,
                                                                nullptr, unwanted)});
  return {};
}

Status close_forward(const Call& call, std::uint16_t host_port) {
  SBX_TRY(SBX_TRY(call.sandbox->network())->unexpose(host_port));
  call.answer(nullptr);
  return {};
}

}  // namespace

Status expose_port(const Call& call, Fields& arguments) {
  std::int64_t host_port = 0;
  arguments.integer("host_port", host_port, 1, 65535);
  const std::uint16_t port = SBX_TRY(read_port(arguments));
  call.sandbox->submit(call.reply, Turn::Now, call.runtime.workers(), [call, port, host_port] {
    return open_forward(call, port, static_cast<std::uint16_t>(host_port));
  });
  return {};
}

// A cancel does not stop it, since its caller will not ask a second time.
Status unexpose_port(const Call& call, Fields& arguments) {
  const std::uint16_t port = SBX_TRY(read_port(arguments));
  call.sandbox->submit(call.reply, Turn::Now, [call, port](const Hold&) {
    const Status posted =
        work_on(call, call.runtime.workers(),
                [call, port, held = call.sandbox->hold()] { return close_forward(call, port); });
    if (!posted) call.reply.fail(posted.error());
  });
  return {};
}

}  // namespace sbx::runtime
