// Joins a sandbox's network namespace to one that holds only the relay's listeners, so that those
// take none of the sandbox's ports.
#pragma once

#include <cstdint>

#include "base/result.hpp"

namespace sbx::isolation {

// IPv4, in host order.
struct LinkAddresses {
  std::uint32_t relay = 0;  // with `prefix`: the range, all of which the relay's namespace has
  std::uint8_t prefix = 0;
  std::uint32_t sandbox = 0;
};

// Each end of the link is given as a NETLINK_ROUTE socket in its namespace. `relay_space` is the
// relay's namespace itself, which must be new. EOPNOTSUPP, with the sandbox as it was, if the
// kernel has no veth.
Status link_networks(int sandbox, int relay, int relay_space, const LinkAddresses& addresses);

}  // namespace sbx::isolation
