#include "net/secrets.hpp"

#include <algorithm>

#include "base/fields.hpp"
#include "base/text.hpp"
#include "net/http_framing.hpp"

namespace sbx::net {
namespace {

constexpr std::size_t kLongestName = 256;
constexpr std::size_t kMostHosts = 64;

bool is_variable_name(std::string_view name) {
  const auto fits = [](char letter) {
    return letter == '_' || (letter >= '0' && letter <= '9') ||
           ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
  };
  return !name.empty() && name.size() <= kLongestName && name[0] > '9' &&
         std::ranges::all_of(name, fits);
}

// Not through Fields::text, whose errors show what they found.
void read_value(Fields& fields, std::string& value) {
  const Json* given = fields.raw("value");
  value = given == nullptr ? "" : bytes_from_json(*given).value_or("");
  const auto is_control = [](char letter) {
    return (static_cast<unsigned char>(letter) < ' ' && letter != '\t') || letter == 0x7f;
  };
  if (value.empty()) {
    fields.fail("value", "expected text that is not empty");
  } else if (value.size() > Secrets::kLongestValue) {
    fields.fail("value", "is longer than " + format_size(Secrets::kLongestValue));
  } else if (value.find_first_of("\r\n") != std::string::npos) {
    fields.fail("value", "has a line break, which no header can carry; strip it");
  } else if (std::ranges::any_of(value, is_control)) {
    fields.fail("value", "has a control character, which no header can carry");
  } else if (without_bom(value) != value) {
    fields.fail("value", "starts with a byte order mark; strip it");
  }
}

Result<Allowlist> parse_hosts(std::vector<std::string> hosts) {
  if (hosts.empty() || hosts.size() > kMostHosts)
    return invalid("expected from 1 to " + std::to_string(kMostHosts) + " names");
  SBX_TRY(Allowlist::parse(hosts));
  for (std::string& host : hosts) {
    host = trim(host);
    const std::size_t colon = host.find(':');
    if (host.substr(0, colon) == "*") return invalid(R"("*" would give the secret to anybody)");
    if (colon == std::string::npos) {
      host = with_port(host, kTlsPort);
    } else if (parse_port(host.substr(colon + 1)) == kHttpPort) {
      return invalid(quote(host) + " is plain HTTP, and a secret is sent only over TLS");
    }
  }
  return Allowlist::parse(hosts);
}

}  // namespace

void Secrets::read(Fields& options) {
  const Json* given = options.raw("secrets");
  if (given == nullptr || given->is_null()) return;
  // A value may have been put in place of either table, or of a name.
  if (!given->is_object() || !std::ranges::all_of(*given, &Json::is_object)) {
    options.fail("secrets", R"(expected {"NAME": {"value": ..., "hosts": [...]}})");
    return;
  }
  if (given->size() > kMost) {
    options.fail("secrets", "has more than " + std::to_string(kMost) + " entries");
    return;
  }
  for (const auto& item : given->items()) {
    if (is_variable_name(item.key())) continue;
    options.fail("secrets", "each name must be a variable's: letters, digits and \"_\"");
    return;
  }
  options.named_objects(
      "secrets", [this](const std::string& name, Fields& fields) { read_one(name, fields); });
}

void Secrets::read_one(const std::string& name, Fields& fields) {
  Secret secret;
  read_value(fields, secret.value);
  const Json* hosts = fields.raw("hosts");
  if (hosts == nullptr || !hosts->is_array()) {
    fields.fail("hosts", R"(expected a list, such as ["api.example.com"])");
  } else if (fields.texts("hosts", secret.hosts)) {
    if (auto scope = parse_hosts(secret.hosts)) {
      secret.scope = scope.take();
    } else {
      fields.fail("hosts", scope.error().message);
    }
  }
  if (fields.text("header", secret.header)) {
    const std::string header = to_lower(secret.header);
    if (!is_http_token(header) || header.size() > kLongestName)
      fields.fail("header", R"(expected only a header's name, such as "Authorization")");
    if (is_framing_header(header))
      fields.fail("header", quote(secret.header) + " cannot carry a secret");
    for (const auto& [other_name, other] : by_name_) {
      if (to_lower(other.header) == header && other.scope.overlaps(secret.scope))
        fields.fail("header", "is set by " + other_name + " too, for the same host");
    }
  }
  // Every encoding of a URL, and every kind of configuration file, leaves these letters alone.
  const auto random = random_hex(16);
  if (!random) fields.fail("", random.error().message);
  secret.placeholder = "sbx_secret_" + (random ? *random : "");
  by_name_[name] = std::move(secret);
}

void Secrets::keep_placeholders(const Secrets& earlier) {
  for (auto& [name, secret] : by_name_) {
    if (const auto found = earlier.by_name_.find(name); found != earlier.by_name_.end())
      secret.placeholder = found->second.placeholder;
  }
}

Status Secrets::check_within(const Allowlist& allow) const {
  for (const auto& [name, secret] : by_name_) {
    if (const auto outside = secret.scope.first_outside(allow)) {
      return invalid("secrets." + name + ".hosts: " + quote(*outside) +
                     " is not allowed: add it to `allow`, or give `secrets` without it");
    }
  }
  return {};
}

bool Secrets::any_for(std::string_view name, std::uint16_t port) const {
  return std::ranges::any_of(
      by_name_, [&](const auto& entry) { return entry.second.scope.permits(name, port); });
}

}  // namespace sbx::net
