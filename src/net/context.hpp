// What the parts of one sandbox's network share. It lives on the network's loop.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "net/blocking_work.hpp"
#include "net/budget.hpp"
#include "net/denials.hpp"
#include "net/event_reporter.hpp"
#include "net/paced_socket.hpp"
#include "net/relay.hpp"
#include "net/settings.hpp"
#include "net/tls.hpp"

namespace sbx::net {

// Where a listener's connections lead.
struct Route {
  enum class Kind : std::uint8_t {
    Allowed,   // out, to a name of the allowlist
    HostPort,  // out, to the host's loopback
    Exposed,   // in, to the sandbox's loopback
  };

  Kind kind;
  std::string name;
  std::uint16_t port;

  [[nodiscard]] std::string text() const { return with_port(name, port); }
};

// When a sandbox's exposed ports last had traffic, by monotonic_now; 0 if never. For any thread.
using LastVisit = std::shared_ptr<std::atomic<double>>;

struct Context {
  loop::Loop& loop;
  const Settings& settings;
  Budget& budget;
  RelayBuffers& buffers;
  Access access;
  std::shared_ptr<Denials> denials;
  EventReporter events;
  SocketQueue inside;
  SocketQueue beside;
  Lookups lookups;
  std::shared_ptr<Authority> authority = {};  // from its first secret on
  Pace pace = {};
  LastVisit last_visit = std::make_shared<std::atomic<double>>(0);

  // Call it before the sandbox can learn of the refusal, so that its command's result has it.
  void refuse(const std::string& destination, std::string reason) {
    denials->add(destination);
    events.record({Event::Kind::Refused, destination, std::move(reason)});
  }
};

}  // namespace sbx::net
