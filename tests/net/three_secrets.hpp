// Secrets for tests of the exchange.
#pragma once

#include <cstdlib>

#include "base/fields.hpp"
#include "net/secrets.hpp"

namespace sbx::test {

inline constexpr const char* kTokenValue = "the-real-token-0123456789";

// TOKEN and KEY are for good.test, and KEY is set as X-Key. OTHER is for other.test.
inline net::Secrets three_secrets() {
  const Json options = Json::parse(R"({"secrets": {
      "TOKEN": {"value": "the-real-token-0123456789", "hosts": ["good.test"]},
      "KEY": {"value": "k3y", "hosts": ["good.test"], "header": "X-Key"},
      "OTHER": {"value": "the-other-token", "hosts": ["other.test"]}}})");
  Fields fields(options);
  net::Secrets secrets;
  secrets.read(fields);
  if (!fields.finish()) std::abort();
  return secrets;
}

// Each `mark` becomes `with`.
inline std::string filled_in(std::string_view text, char mark, const std::string& with) {
  std::string result;
  for (const char letter : text) letter == mark ? result += with : result += letter;
  return result;
}

}  // namespace sbx::test
