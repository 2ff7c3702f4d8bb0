// The two sides of a decrypted connection: who the relay says that it is, and whom it believes.
#pragma once

#include <openssl/types.h>

#include <map>
#include <memory>
#include <string>

#include "base/result.hpp"

namespace sbx::net {

struct FreeOpenSsl {
  void operator()(SSL* session) const;
  void operator()(SSL_CTX* context) const;
  void operator()(X509* certificate) const;
  void operator()(EVP_PKEY* key) const;
};
template <class Type>
using OpenSsl = std::unique_ptr<Type, FreeOpenSsl>;

// What OpenSSL last failed of, on this thread.
Error tls_error(std::string_view step);

// One runtime's, for any thread.
struct TlsSettings {
  // Blocks, to read the roots.
  static Result<std::shared_ptr<const TlsSettings>> make(const std::string& ca_file);

  OpenSsl<SSL_CTX> to_servers;
  OpenSsl<SSL_CTX> to_clients;
};

// One sandbox's certificate authority. Its keys never leave this object.
class Authority {
 public:
  static Result<std::shared_ptr<Authority>> make(std::shared_ptr<const TlsSettings> settings);

  // PEM. For any thread; the rest is for one at a time.
  [[nodiscard]] const std::string& certificate() const { return pem_; }
  // A session that passes for the server `name`.
  Result<OpenSsl<SSL>> session_as(const std::string& name);
  // One whose handshake fails unless the server proves that it is `name`.
  [[nodiscard]] Result<OpenSsl<SSL>> session_to(const std::string& name) const;

 private:
  std::shared_ptr<const TlsSettings> settings_;
  OpenSsl<EVP_PKEY> key_;
  OpenSsl<X509> root_;
  std::string pem_;
  OpenSsl<EVP_PKEY> servers_key_;
  std::map<std::string, OpenSsl<X509>> issued_;
};

}  // namespace sbx::net
