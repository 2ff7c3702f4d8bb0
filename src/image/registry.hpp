// One repository of a registry, or of its mirror, by the OCI distribution protocol.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "image/credentials.hpp"
#include "image/http.hpp"
#include "image/manifest.hpp"
#include "image/reference.hpp"

namespace sbx::image {

// One WWW-Authenticate header. The scheme and the keys are in lower case.
struct Challenge {
  std::string scheme;
  std::map<std::string, std::string> parameters;

  static Challenge parse(std::string_view header);
};

// For any thread, each with an Http of its own.
class Registry {
 public:
  // `given` is for the name's own registry, so a mirror never gets it. Only errors that are
  // `for_operator` say anything of the host's config.json.
  Registry(const Host& host, const Reference& name, std::optional<Credentials> given,
           bool for_operator, Proceed proceed);

  // For this platform. If the name has a digest, the registry's answer must match it.
  Result<Manifest> manifest(Http& http);
  Result<std::string> config(Http& http, const Descriptor& wanted);
  // Gives `sink` little more than the descriptor's size. Checking the bytes is the caller's job.
  Status blob(Http& http, const Descriptor& wanted, std::function<Status(std::string_view)> sink);
  // Fails unless the repository would send this blob. It fetches no more than its start.
  Status confirm(Http& http, const std::string& digest);

 private:
  Result<std::string> document(Http& http, const std::string& path, std::uint64_t most);
  Result<Response> get(Http& http, const std::string& path, Request request);
  Result<std::string> answer(Http& http, const Response& challenged);
  Result<std::string> fetch_token(Http& http, Challenge challenge);
  [[nodiscard]] Error refusal(const Response& response, const std::string& what) const;

  const Host& host_;
  const Reference name_;
  const bool for_operator_;
  const Proceed proceed_;
  std::string server_;
  std::string repository_;
  std::string url_;

  std::mutex mutex_;
  std::optional<Credentials> credentials_;
  std::string authorization_;
};

}  // namespace sbx::image
