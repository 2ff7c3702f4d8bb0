#include "image/registry.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace sbx::image {
namespace {

constexpr const char* kManifestTypes =
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.docker.distribution.manifest.v2+json";

std::string basic_authorization(const Credentials& credentials) {
  if (credentials.username.empty()) return {};
  return "Basic " + to_base64(credentials.username + ":" + credentials.password);
}

Result<std::string> bearer_authorization(const std::string& token) {
  if (!token.empty() && std::ranges::all_of(token, [](char c) { return c > ' ' && c < 0x7F; })) {
    return "Bearer " + token;
  }
  return invalid("the registry's token is missing or malformed");
}

// Of an error page only the protocol's code goes further: the rest might repeat the credentials.
std::string error_code_in(const std::string& page) {
  const auto json = parse_json(page);
  if (!json || member(*json, "errors").empty()) return {};
  const std::string code = text_member(member(*json, "errors").front(), "code");
  for (const char* known : {"BLOB_UNKNOWN", "DENIED", "MANIFEST_UNKNOWN", "NAME_INVALID",
                            "NAME_UNKNOWN", "TOOMANYREQUESTS", "UNAUTHORIZED", "UNSUPPORTED"}) {
    if (code == known) return " " + code;
  }
  return {};
}

}  // namespace

Challenge Challenge::parse(std::string_view header) {
  const auto take_until = [&](char end) {
    const std::string_view taken = header.substr(0, header.find(end));
    header.remove_prefix(std::min(taken.size() + 1, header.size()));
    return trim(taken);
  };
  Challenge challenge{to_lower(take_until(' '))};
  while (!header.empty()) {
    std::string& value = challenge.parameters[to_lower(take_until('='))];
    header = trim(header);
    if (!header.starts_with('"')) {
      value = take_until(',');
      continue;
    }
    value.clear();
    for (header.remove_prefix(1); !header.empty() && header[0] != '"'; header.remove_prefix(1)) {
      if (header[0] == '\\' && header.size() > 1) header.remove_prefix(1);
      value += header[0];
    }
    take_until(',');
  }
  return challenge;
}

Registry::Registry(const Host& host, const Reference& name, std::optional<Credentials> given,
                   bool for_operator, Proceed proceed)
    : host_(host),
      name_(name),
      for_operator_(for_operator),
      proceed_(std::move(proceed)),
      server_(name.registry),
      repository_(name.repository),
      credentials_(std::move(given)) {
  if (const auto mirror = host.settings.mirrors.find(server_);
      mirror != host.settings.mirrors.end()) {
    const std::string path = mirror->second + "/" + repository_;
    server_ = path.substr(0, path.find('/'));
    repository_ = path.substr(server_.size() + 1);
    credentials_.reset();
  }
  const bool plain = std::ranges::count(host.settings.insecure, server_) != 0;
  url_ = (plain ? "http://" : "https://") +
         (server_ == kDefaultRegistry ? "registry-1." + server_ : server_) + "/v2/" + repository_ +
         "/";
}

Result<Manifest> Registry::manifest(Http& http) {
  std::string bytes =
      SBX_TRY(document(http, "manifests/" + name_.tag + name_.digest, kLargestManifest));
  if (!name_.digest.empty() && bytes.size() <= kLargestManifest) {
    SBX_TRY(Descriptor{.digest = name_.digest}.verify(digest_of(bytes), 0));
  }
  return resolve_manifest(std::move(bytes), [&](const Descriptor& wanted) {
    return document(http, "manifests/" + wanted.digest, wanted.size);
  });
}

Result<std::string> Registry::config(Http& http, const Descriptor& wanted) {
  return document(http, "blobs/" + wanted.digest, wanted.size);
}

Status Registry::blob(Http& http, const Descriptor& wanted,
                      std::function<Status(std::string_view)> sink) {
  SBX_TRY(get(http, "blobs/" + wanted.digest, {.sink = std::move(sink), .most = wanted.size}));
  return {};
}

Status Registry::confirm(Http& http, const std::string& digest) {
  SBX_TRY(document(http, "blobs/" + digest, 0));
  return {};
}

Result<std::string> Registry::document(Http& http, const std::string& path, std::uint64_t most) {
  const char* accept = path.starts_with("manifests/") ? kManifestTypes : "";
  return SBX_TRY(get(http, path, {.accept = accept, .most = most})).body;
}

// A token may run out during a pull, so any request may be challenged, once.
Result<Response> Registry::get(Http& http, const std::string& path, Request request) {
  request.url = url_ + path;
  std::unique_lock lock(mutex_);
  for (bool challenged = false;; challenged = true) {
    request.authorization = authorization_;
    lock.unlock();
    Response response = SBX_TRY(http.send(request));
    if (response.ok()) return response;
    lock.lock();
    if (response.status != 401 || response.redirected || challenged) {
      return refusal(response, repository_ + "/" + path);
    }
    if (authorization_ == request.authorization) authorization_ = SBX_TRY(answer(http, response));
  }
}

Result<std::string> Registry::answer(Http& http, const Response& challenged) {
  if (!credentials_) {
    auto stored = stored_credentials(host_, canonical_registry(server_), proceed_);
    if (!stored && !for_operator_ && stored.error().code != Code::Cancelled) {
      return Error{Code::Unauthenticated,
                   server_ + " asks for credentials: give `auth`, or ask the operator"};
    }
    credentials_ = SBX_TRY(std::move(stored));
    if (!for_operator_) credentials_->source.clear();
  }
  if (!credentials_->registry_token.empty()) {
    return bearer_authorization(credentials_->registry_token);
  }
  for (const std::string& header : challenged.challenges) {
    const Challenge challenge = Challenge::parse(header);
    if (challenge.scheme == "bearer") return fetch_token(http, challenge);
  }
  return basic_authorization(*credentials_);
}

Result<std::string> Registry::fetch_token(Http& http, Challenge challenge) {
  std::string query = "scope=" + url_encoded("repository:" + repository_ + ":pull");
  if (const std::string& service = challenge.parameters["service"]; !service.empty()) {
    query += "&service=" + url_encoded(service);
  }
  Request request{.url = challenge.parameters["realm"], .most = 1 << 20};
  if (url_.starts_with("https://") && !to_lower(request.url).starts_with("https://")) {
    return invalid(server_ + " speaks HTTPS, but names a token service that does not");
  }
  if (credentials_->identity_token.empty()) {
    request.url += (request.url.find('?') == std::string::npos ? "?" : "&") + query;
    request.authorization = basic_authorization(*credentials_);
  } else {
    request.form = query + "&client_id=statesandbox&grant_type=refresh_token&refresh_token=" +
                   url_encoded(credentials_->identity_token);
  }
  const Response response = SBX_TRY(http.send(request));
  if (!response.ok()) return refusal(response, "a token for " + repository_);
  const auto json = parse_json(response.body);
  if (!json) return bearer_authorization({});
  const std::string token = text_member(*json, "token");
  return bearer_authorization(token.empty() ? text_member(*json, "access_token") : token);
}

Error Registry::refusal(const Response& response, const std::string& what) const {
  Error error{Code::System, response.host + " answered " + std::to_string(response.status) +
                                error_code_in(response.body) + " when asked for " + what};
  if (response.status == 404) {
    error.code = Code::NotFound;
    error.message += ": check the name and the tag";
  } else if (response.status == 429) {
    error.code = Code::Busy;
    error.message += ": try again later, log in, or set a mirror";
  } else if (response.status == 401 || response.status == 403) {
    error.code = response.status == 401 ? Code::Unauthenticated : Code::Forbidden;
    if (credentials_ && !credentials_->source.empty() && !response.redirected) {
      error.message += " with " + credentials_->source;
    }
    error.message += ": check the name, and the credentials for " + server_;
  }
  return error;
}

}  // namespace sbx::image
