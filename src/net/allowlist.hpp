// Which names and ports a sandbox may reach. Everything here is pure.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace sbx::net {

// The name under which a sandbox finds its `host_ports`.
inline constexpr std::string_view kHostName = "host.internal";
inline constexpr std::uint16_t kHttpPort = 80;
inline constexpr std::uint16_t kTlsPort = 443;

// In lower case, without its trailing dot. Nothing for what is not a host name, which includes
// every spelling of an IP address.
std::optional<std::string> canonical_name(std::string_view text);
// 1 to 65535.
std::optional<std::uint16_t> parse_port(std::string_view text);
// "example.com:443"
std::string with_port(std::string_view name, std::uint16_t port);

class Allowlist {
 public:
  static constexpr std::size_t kMostEntries = 1024;

  // Entries are "example.com", "*.example.com" or "*", each with an optional ":port".
  static Result<Allowlist> parse(const std::vector<std::string>& entries);

  [[nodiscard]] bool empty() const { return rules_.empty(); }
  // `name` is canonical.
  [[nodiscard]] std::set<std::uint16_t> ports_of(std::string_view name) const;
  [[nodiscard]] bool permits(std::string_view name, std::uint16_t port) const;
  // The first "pattern:port" that this permits and `bound` does not; nothing if it lies within.
  [[nodiscard]] std::optional<std::string> first_outside(const Allowlist& bound) const;
  // Whether some name and port is permitted by both.
  [[nodiscard]] bool overlaps(const Allowlist& other) const;

 private:
  struct Rule {
    std::string pattern;
    std::uint16_t port;
  };
  Status add(std::string_view entry);

  std::vector<Rule> rules_;
};

}  // namespace sbx::net
