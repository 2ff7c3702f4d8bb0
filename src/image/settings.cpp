#include "image/settings.hpp"

#include <algorithm>

#include "base/fields.hpp"
#include "base/text.hpp"

namespace sbx::image {

void Settings::read(Fields& section) {
  std::map<std::string, std::string> given;
  section.text_map("mirrors", given);
  for (auto [registry, mirror] : given) {
    // Docker's own configuration has URLs here.
    if (mirror.starts_with("https://")) mirror.erase(0, mirror.find('/') + 2);
    if (mirror.ends_with('/')) mirror.pop_back();
    if (!is_registry(to_lower(registry))) {
      section.fail("mirrors", quote(registry) + R"( is not a registry, like "docker.io")");
    }
    const std::size_t slash = std::min(mirror.find('/'), mirror.size());
    const std::string host = to_lower(mirror.substr(0, slash));
    // The text is not shown, because it may hold a password.
    if (!is_registry(host) || !Reference::parse("localhost" + mirror.substr(slash) + "/x")) {
      section.fail("mirrors." + registry,
                   R"(expected "host[:port][/path]"; for plain HTTP, list the host in `insecure`)");
    }
    mirrors[canonical_registry(registry)] = host + mirror.substr(slash);
  }
  section.texts("insecure", insecure);
  for (std::string& host : insecure) {
    host = to_lower(host);
    if (!is_registry(host)) section.fail("insecure", R"(expected entries like "host[:port]")");
  }
  if (std::optional<std::uint64_t> most; section.size("max_layer_size", most)) {
    max_layer_size = most.value_or(INT64_MAX);
  }
  if (std::optional<std::uint64_t> most; section.count("max_layer_entries", most)) {
    max_layer_entries = most.value_or(INT64_MAX);
  }
  if (std::optional<double> seconds; section.amount("stall_timeout", seconds)) {
    stall_timeout = seconds.value_or(1e9);
  }
  std::string name;
  section.text("host_image", name);
  if (name.empty()) return;
  auto parsed = Reference::parse_tagged(name);
  if (parsed)
    host_image = parsed.take();
  else
    section.fail("host_image", parsed.error().message);
}

}  // namespace sbx::image
