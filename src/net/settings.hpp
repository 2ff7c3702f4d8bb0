// The `[network]` section of the configuration, and the network options of a claim.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "net/address.hpp"
#include "net/allowlist.hpp"
#include "net/secrets.hpp"

namespace sbx {
class Fields;
}

namespace sbx::net {

// The IPv4 addresses that stand for names in every sandbox.
struct Range {
  std::uint32_t base = 0xc6120000;  // 198.18.0.0
  int prefix = 15;

  [[nodiscard]] std::uint32_t size() const { return 1U << (32 - prefix); }
  // The address to name in resolv.conf.
  [[nodiscard]] Address resolver() const { return Address::v4(base + 1); }
  // A sandbox's own, once it has a network.
  [[nodiscard]] Address guest() const { return Address::v4(base + size() - 2); }
};

struct Proxy {
  std::string host;  // a name or an address
  std::uint16_t port = kHttpPort;
  std::string credentials;  // "user:password", or empty
};

struct Settings {
  Range range;
  std::map<std::string, Address> hosts;
  std::optional<Proxy> upstream_proxy;
  std::string ca_file;  // more roots, for checking registries and the hosts of secrets

  // `section` is the `[network]` table.
  void read(Fields& section);
};

struct Access {
  static constexpr std::size_t kMostHostPorts = 64;

  Allowlist allow;
  std::set<std::uint16_t> host_ports;
  Secrets secrets = {};

  // Reads `allow`, `host_ports` and `secrets` among a claim's other options.
  void read(Fields& options);
  [[nodiscard]] bool empty() const { return allow.empty() && host_ports.empty(); }
};

}  // namespace sbx::net
