// What a registry is told of who is asking: a caller's own words, or Docker's config.json.
#pragma once

#include <string>

#include "image/host.hpp"

namespace sbx::image {

// All empty for nobody. Only `source` may be shown.
struct Credentials {
  std::string username;
  std::string password;
  std::string identity_token;  // which is traded for a token
  std::string registry_token;  // which is one
  // For a refusal: where these came from, or why there are none.
  std::string source;
};

// From $DOCKER_CONFIG/config.json or ~/.docker/config.json, and the helpers that it names. A helper
// that fails gives nobody, since public images need no more.
Result<Credentials> stored_credentials(const Host& host, const std::string& registry,
                                       const Proceed& proceed);

}  // namespace sbx::image
