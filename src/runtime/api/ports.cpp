// Ports and sockets of the host that lead into a sandbox.
#include "base/descriptor_room.hpp"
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

Status open_connection(const Call& call, std::uint16_t port) {
  SBX_TRY(admit_descriptors(Demand::Command, "another connection"));
  net::Network* network = SBX_TRY(call.sandbox->network());
  // A server whose backlog is full keeps the dial waiting. It goes on after a cancel, and its
  // socket is then closed unused.
  const auto waiting = std::make_shared<loop::Reply>(call.reply);
  call.reply.on_cancel([weak = std::weak_ptr(waiting)] {
    if (const auto unanswered = weak.lock()) unanswered->fail(loop::cancelled_error());
  });
  return network->connect(port, [waiting](Result<Fd> socket) {
    if (!socket) return waiting->fail(socket.error());
    waiting->done({.delivery = std::make_shared<loop::Delivery>(
                       loop::Delivery::Kind::Socket, std::make_shared<Fd>(socket.take()))});
  });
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

Status connect_to_port(const Call& call, Fields& arguments) {
  const std::uint16_t port = SBX_TRY(read_port(arguments));
  call.sandbox->submit(call.reply, Turn::Now, call.runtime.workers(),
                       [call, port] { return open_connection(call, port); });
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
