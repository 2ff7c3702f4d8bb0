// The certificates that this machine trusts.
#pragma once

#include <array>
#include <string>

#include "base/result.hpp"

namespace sbx {

// Where a distribution keeps all its roots in one file, and where it looks for an administrator's
// own when it makes that file anew.
struct TrustStore {
  const char* bundle;
  const char* anchors;
};
inline constexpr TrustStore kDebianTrustStore{"/etc/ssl/certs/ca-certificates.crt",
                                              "/usr/local/share/ca-certificates"};
// Red Hat's first, since it has links at the others' paths too.
inline constexpr std::array<TrustStore, 4> kTrustStores{{
    {"/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/ca-trust/source/anchors"},
    kDebianTrustStore,
    {"/etc/ssl/ca-bundle.pem", "/etc/pki/trust/anchors"},
    {"/etc/ssl/cert.pem", "/usr/local/share/ca-certificates"},
}};
inline constexpr std::size_t kLargestBundle = 16 << 20;

// Both are PEM, and may be empty.
std::string system_roots();
// Those of $SSL_CERT_FILE, and of `ca_file` unless that is empty.
Result<std::string> further_roots(const std::string& ca_file);

}  // namespace sbx
