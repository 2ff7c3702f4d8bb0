// The `[network]` section of the configuration, and the network options of a claim.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "net/address.hpp"
#include "net/allowlist.hpp"

namespace sbx {
class Fields;
}

namespace sbx::net {

// The IPv4 addresses that are local to every sandbox, and stand for names there.
struct Range {
  std::uint32_t base = 0xc6120000;  // 198.18.0.0
  int prefix = 15;

  [[nodiscard]] std::uint32_t size() const { return 1U << (32 - prefix); }
  // The address to give `lo` and to name in resolv.conf.
  [[nodiscard]] Address resolver() const { return Address::v4(base + 1); }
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
  std::string ca_file;  // more roots, for checking registries

  // `section` is the `[network]` table.
  void read(Fields& section);
};

struct Access {
  static constexpr std::size_t kMostHostPorts = 64;

  Allowlist allow;
  std::set<std::uint16_t> host_ports;

  // Reads `allow` and `host_ports` among a claim's other options.
  void read(Fields& options);
  [[nodiscard]] bool empty() const { return allow.empty() && host_ports.empty(); }
};

}  // namespace sbx::net
