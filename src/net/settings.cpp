#include "net/settings.hpp"

#include "base/fields.hpp"
#include "base/text.hpp"

namespace sbx::net {
namespace {

Result<Range> parse_range(std::string_view text) {
  const std::size_t slash = text.find('/');
  const auto base = Address::parse(text.substr(0, slash));
  const int prefix = parse_integer<int>(text.substr(slash + 1)).value_or(0);
  if (!base || base->family() != AF_INET || prefix < 8 || prefix > 24) {
    return invalid(quote(text) + R"( is not an IPv4 range from /8 to /24, like "198.18.0.0/15")");
  }
  const Range range{base->number(), prefix};
  if (const std::uint32_t excess = range.base % range.size(); excess != 0) {
    return invalid(quote(text) + " does not start its range; write " +
                   quote(Address::v4(range.base - excess).text() + "/" + std::to_string(prefix)));
  }
  if (const auto kind = guarded_kind(*base); kind == "loopback" || kind == "multicast") {
    return invalid(quote(text) + " is a " + std::string(*kind) + " range");
  }
  return range;
}

std::optional<std::string> percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t mark = 0; (mark = text.find('%')) != std::string_view::npos;) {
    const auto byte = from_hex(to_lower(text.substr(mark + 1, 2)));
    if (!byte || byte->size() != 1) return std::nullopt;
    decoded.append(text.substr(0, mark)).append(*byte);
    text.remove_prefix(mark + 3);
  }
  return decoded.append(text);
}

std::optional<Proxy> parse_proxy(std::string_view url) {
  constexpr std::string_view kScheme = "http://";
  if (!to_lower(url).starts_with(kScheme)) return std::nullopt;
  url.remove_prefix(kScheme.size());
  if (url.ends_with('/')) url.remove_suffix(1);
  Proxy proxy;
  if (const std::size_t at = url.rfind('@'); at != std::string_view::npos) {
    const auto credentials = percent_decoded(url.substr(0, at));
    if (!credentials) return std::nullopt;
    proxy.credentials = *credentials + (url.find(':') < at ? "" : ":");
    url.remove_prefix(at + 1);
  }
  if (const std::size_t colon = url.rfind(':');
      colon != std::string_view::npos && !url.ends_with(']')) {
    const auto port = parse_port(url.substr(colon + 1));
    if (!port) return std::nullopt;
    proxy.port = *port;
    url = url.substr(0, colon);
  }
  if (url.starts_with('[') && url.ends_with(']')) url = url.substr(1, url.size() - 2);
  if (!Address::parse(url) && !canonical_name(url)) return std::nullopt;
  proxy.host = url;
  return proxy;
}

}  // namespace

void Settings::read(Fields& section) {
  std::string text;
  if (section.text("range", text)) {
    if (const auto parsed = parse_range(text)) {
      range = *parsed;
    } else {
      section.fail("range", parsed.error().message);
    }
  }
  if (section.text("upstream_proxy", text)) {
    upstream_proxy = parse_proxy(text);
    // The text is not shown, because it may hold a password.
    if (!upstream_proxy) {
      section.fail("upstream_proxy", R"(expected "http://[user:password@]host[:port]")");
    }
  }
  section.text("ca_file", ca_file);
  std::map<std::string, std::string> pins;
  section.text_map("hosts", pins);
  for (const auto& [key, value] : pins) {
    const auto name = canonical_name(key);
    const auto address = Address::parse(value);
    if (!name || name == kHostName) {
      section.fail("hosts", quote(key) + " is not a name that can be pinned");
    } else if (!address) {
      section.fail("hosts." + key, quote(value) + " is not an IP address");
    } else if (!hosts.emplace(*name, *address).second) {
      section.fail("hosts", quote(*name) + " is pinned twice");
    }
  }
}

void Access::read(Fields& options) {
  if (std::vector<std::string> entries; options.texts("allow", entries)) {
    if (auto parsed = Allowlist::parse(entries)) {
      allow = parsed.take();
    } else {
      options.fail("allow", parsed.error().message);
    }
  }
  secrets.read(options);
  const Json* ports = options.raw("host_ports");
  if (ports == nullptr || ports->is_null()) return;
  if (!ports->is_array() || ports->size() > kMostHostPorts) {
    options.fail("host_ports",
                 "expected a list of at most " + std::to_string(kMostHostPorts) + " ports");
    return;
  }
  host_ports.clear();
  for (const Json& item : *ports) {
    const double number = item.is_number() ? item.get<double>() : 0;
    if (number >= 1 && number <= 65535 && number == static_cast<std::uint16_t>(number)) {
      host_ports.insert(static_cast<std::uint16_t>(number));
    } else {
      options.fail("host_ports",
                   "a port is a number from 1 to 65535, not " + dump_json(item).substr(0, 40));
    }
  }
}

}  // namespace sbx::net
