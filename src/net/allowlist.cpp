#include "net/allowlist.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "net/address.hpp"

namespace sbx::net {
namespace {

bool made_of(std::string_view text, std::string_view letters) {
  return text.find_first_not_of(letters) == std::string_view::npos;
}

// The C library reads "127.1", "2130706433" and "0x7f.0x1" as addresses.
bool ends_in_number(std::string_view name) {
  const std::string_view last = name.substr(name.rfind('.') + 1);
  if (last.starts_with("0x")) return made_of(last.substr(2), "0123456789abcdef");
  return !last.empty() && made_of(last, "0123456789");
}

bool is_public_name(std::string_view name) {
  constexpr std::string_view kLocalSuffixes[] = {".localhost", ".localdomain", ".local",
                                                 ".internal", ".arpa"};
  return name.find('.') != std::string_view::npos &&
         std::ranges::none_of(kLocalSuffixes, [&](auto suffix) { return name.ends_with(suffix); });
}

// `name` may itself be a pattern: its star then stands for any label.
bool covers(std::string_view pattern, std::string_view name) {
  if (pattern == name) return true;
  if (pattern == "*") return is_public_name(name);
  return pattern.starts_with('*') && name.ends_with(pattern.substr(1));
}

// The entry that somebody who typed a URL meant.
std::string entry_for_url(std::string_view url) {
  const std::size_t mark = url.find("://");
  const std::string scheme = mark == std::string_view::npos ? "" : to_lower(url.substr(0, mark));
  if (mark != std::string_view::npos) url.remove_prefix(mark + 3);
  url = url.substr(0, url.find_first_of("/?#"));
  std::string entry = to_lower(url.substr(url.rfind('@') + 1));
  // Git's short form for SSH is user@host:path.
  const std::size_t colon = entry.find(':');
  if (scheme.empty() && url.find('@') != std::string_view::npos && !entry.starts_with('[') &&
      !parse_port(entry.substr(colon + 1))) {
    return entry.substr(0, colon) + ":22";
  }
  if (colon == std::string::npos) {
    if (scheme.ends_with("ssh")) entry += ":22";
    if (scheme == "git") entry += ":9418";
  }
  return entry;
}

bool is_address_entry(std::string_view entry) {
  entry = entry.substr(0, entry.find('/'));
  return entry.starts_with('[') || Address::parse(entry) ||
         ends_in_number(to_lower(entry.substr(0, entry.find(':'))));
}

}  // namespace

std::optional<std::string> canonical_name(std::string_view text) {
  if (text.ends_with('.')) text.remove_suffix(1);
  if (text.empty() || text.size() > 253) return std::nullopt;
  std::string name = to_lower(text);
  if (!made_of(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")) return std::nullopt;
  for (std::size_t start = 0; start <= name.size();) {
    const std::size_t end = std::min(name.find('.', start), name.size());
    if (end == start || end - start > 63) return std::nullopt;
    start = end + 1;
  }
  if (ends_in_number(name)) return std::nullopt;
  return name;
}

std::optional<std::uint16_t> parse_port(std::string_view text) {
  const auto port = parse_integer<std::uint16_t>(text);
  if (!port || *port == 0) return std::nullopt;
  return port;
}

std::string with_port(std::string_view name, std::uint16_t port) {
  return std::string(name) + ":" + std::to_string(port);
}

Result<Allowlist> Allowlist::parse(const std::vector<std::string>& entries) {
  if (entries.size() > kMostEntries) {
    return invalid("has " + std::to_string(entries.size()) + " entries; the most is " +
                   std::to_string(kMostEntries));
  }
  Allowlist list;
  for (const std::string& entry : entries) SBX_TRY(list.add(trim(entry)));
  return list;
}

Status Allowlist::add(std::string_view entry) {
  // A URL may hold a password, so its message shows only the entry to write.
  const bool url = entry.find_first_of("/@") != std::string_view::npos;
  const std::string meant = url ? entry_for_url(entry) : std::string(entry);
  if (is_address_entry(meant)) {
    return invalid(quote(meant) +
                   " is an address, and only names can be allowed; give it a name in "
                   "network.hosts, or use host_ports for a server on this machine");
  }
  if (url) return invalid("an entry is a name, not a URL; write " + quote(meant));

  const std::size_t colon = entry.find(':');
  std::vector<std::uint16_t> ports = {kHttpPort, kTlsPort};
  if (colon != std::string_view::npos) {
    const auto port = parse_port(entry.substr(colon + 1));
    if (!port) return invalid(quote(entry) + ": a port is a number from 1 to 65535");
    ports = {*port};
  }
  std::string pattern(entry.substr(0, colon));
  if (pattern != "*") {
    const std::string star = pattern.starts_with("*.") ? "*." : "";
    const auto name = canonical_name(std::string_view(pattern).substr(star.size()));
    if (!name) {
      return invalid(quote(entry) +
                     R"( is not a name; write "example.com", "*.example.com", "example.com:22")"
                     R"( or "*", and an international name in its xn-- form)");
    }
    pattern = star + *name;
  }
  if (pattern == kHostName) return invalid(quote(entry) + " is opened by host_ports, not by allow");
  for (const std::uint16_t port : ports) rules_.push_back({pattern, port});
  return {};
}

std::set<std::uint16_t> Allowlist::ports_of(std::string_view name) const {
  std::set<std::uint16_t> ports;
  for (const Rule& rule : rules_) {
    if (covers(rule.pattern, name)) ports.insert(rule.port);
  }
  return ports;
}

bool Allowlist::permits(std::string_view name, std::uint16_t port) const {
  return std::ranges::any_of(
      rules_, [&](const Rule& rule) { return rule.port == port && covers(rule.pattern, name); });
}

bool Allowlist::overlaps(const Allowlist& other) const {
  const auto any_within = [](const Allowlist& inner, const Allowlist& outer) {
    return std::ranges::any_of(
        inner.rules_, [&](const Rule& rule) { return outer.permits(rule.pattern, rule.port); });
  };
  return any_within(*this, other) || any_within(other, *this);
}

std::optional<std::string> Allowlist::first_outside(const Allowlist& bound) const {
  for (const Rule& rule : rules_) {
    if (!bound.permits(rule.pattern, rule.port)) return with_port(rule.pattern, rule.port);
  }
  return std::nullopt;
}

}  // namespace sbx::net
