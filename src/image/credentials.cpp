#include "image/credentials.hpp"

#include "base/text.hpp"
#include "image/manifest.hpp"
#include "image/reference.hpp"

namespace sbx::image {
namespace {

// Keys are written as "example.com", or as "https://example.com/v1/".
const Json& entry_for(const Json& table, const std::string& registry) {
  if (!table.is_object() || table.contains(registry)) return member(table, registry);
  for (const auto& [key, entry] : table.items()) {
    const std::size_t scheme = key.find("://");
    const std::string rest = key.substr(scheme == std::string::npos ? 0 : scheme + 3);
    if (canonical_registry(rest.substr(0, rest.find('/'))) == registry) return entry;
  }
  return member(table, registry);
}

Result<Credentials> ask_helper(const Host& host, const std::string& helper,
                               const std::string& registry, const Proceed& proceed) {
  const std::string program = "docker-credential-" + helper;
  const std::string server =
      registry == kDefaultRegistry ? "https://index.docker.io/v1/" : registry;
  const auto output = host.run_program({program, "get"}, server, proceed);
  SBX_TRY(proceed());
  if (!output) return Credentials{.source = "no credentials (" + output.error().message + ")"};
  const auto answer = parse_json(*output);
  const std::string secret = answer ? text_member(*answer, "Secret") : "";
  if (secret.empty()) return Credentials{.source = "no credentials (" + program + " gave none)"};
  Credentials found{.username = text_member(*answer, "Username"),
                    .source = "the credentials from " + program};
  if (found.username == "<token>") found.username.clear();
  (found.username.empty() ? found.identity_token : found.password) = secret;
  return found;
}

}  // namespace

Result<Credentials> stored_credentials(const Host& host, const std::string& registry,
                                       const Proceed& proceed) {
  const std::string folder = environment("DOCKER_CONFIG");
  const std::string path =
      (folder.empty() ? environment("HOME") + "/.docker" : folder) + "/config.json";
  const Credentials nobody{.source = "no credentials (" + quote(path) + " gives none for it)"};
  const auto text = read_file(AT_FDCWD, path, 16 << 20);
  if (!text && text.error().number != ENOENT) {
    return Credentials{.source = "no credentials (" + to_utf8(text.error().message) + ")"};
  }
  if (!text || trim(*text).empty()) return nobody;
  // The parser's message would quote the file.
  const auto config = parse_json(*text);
  if (!config || !config->is_object()) {
    return invalid(quote(path) + " is not a JSON object in UTF-8: mend it, or log in again");
  }

  const Json& entry = entry_for(member(*config, "auths"), registry);
  Credentials found{text_member(entry, "username"), text_member(entry, "password"),
                    text_member(entry, "identitytoken"), text_member(entry, "registrytoken"),
                    "the credentials in " + quote(path)};
  if (std::string encoded = text_member(entry, "auth"); !encoded.empty()) {
    // `base64` wraps its lines.
    std::erase_if(encoded, [](char c) { return c == '\n' || c == '\r' || c == ' '; });
    const std::string pair = from_base64(encoded).value_or("");
    const std::size_t colon = pair.find(':');
    if (colon == std::string::npos) {
      return invalid(quote(path) + ": the `auth` of " + registry +
                     R"( is not "user:password" in base64)");
    }
    found.username = pair.substr(0, colon);
    found.password = pair.substr(colon + 1);
  }
  const bool written = !(found.username + found.identity_token + found.registry_token).empty();

  const Json& named = entry_for(member(*config, "credHelpers"), registry);
  const std::string helper =
      named.is_string() ? named.get<std::string>() : text_member(*config, "credsStore");
  if (helper.empty()) return written ? found : nobody;
  const Credentials helped = SBX_TRY(ask_helper(host, helper, registry, proceed));
  return written && helped.password.empty() && helped.identity_token.empty() ? found : helped;
}

}  // namespace sbx::image
