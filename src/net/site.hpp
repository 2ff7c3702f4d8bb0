// What the parts of one sandbox's network share. It lives on the network's loop.
#pragma once

#include <memory>
#include <string>

#include "net/budget.hpp"
#include "net/denials.hpp"
#include "net/errands.hpp"
#include "net/intake.hpp"
#include "net/ledger.hpp"
#include "net/relay.hpp"
#include "net/settings.hpp"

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

struct Site {
  link::Loop& loop;
  const Settings& settings;
  Budget& budget;
  Conduit& conduit;
  Access access;
  std::shared_ptr<Denials> denials;
  Ledger ledger;
  SocketQueue sockets;
  Lookups lookups;
  Pace pace = {};

  // Call it before the sandbox can learn of the refusal, so that its command's result has it.
  void refuse(const std::string& destination, std::string reason) {
    denials->add(destination);
    ledger.record({Event::Kind::Refused, destination, std::move(reason)});
  }
};

}  // namespace sbx::net
