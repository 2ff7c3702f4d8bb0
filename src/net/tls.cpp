#include "net/tls.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <vector>

#include "base/certificates.hpp"
#include "base/forks.hpp"
#include "base/text.hpp"

namespace sbx::net {
namespace {

constexpr long kDay = 86400;
constexpr long kValidFor = 3650 * kDay;
constexpr std::size_t kMostIssued = 128;
constexpr std::array<unsigned char, 9> kOnlyHttp1{8, 'h', 't', 't', 'p', '/', '1', '.', '1'};

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Extensions = std::vector<std::pair<int, std::string>>;

int choose_protocol(SSL* /*unused*/, const unsigned char** chosen, unsigned char* size,
                    const unsigned char* offered, unsigned offered_size, void* /*unused*/) {
  const int found =
      SSL_select_next_proto(const_cast<unsigned char**>(chosen), size, kOnlyHttp1.data(),
                            kOnlyHttp1.size(), offered, offered_size);
  return found == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

Result<OpenSsl<SSL_CTX>> make_context(const SSL_METHOD* method) {
  // OpenSSL reads its configuration at its first use, through a descriptor of its own.
  const DelayForks delay;
  // Or a host that exits with a runtime open would tear OpenSSL down under the network's thread.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
  OpenSsl<SSL_CTX> context(SSL_CTX_new(method));
  if (!context || SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION) != 1)
    return tls_error("set up TLS");
  SSL_CTX_set_options(context.get(),
                      SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context.get(),
                   SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  // Or a peer that sends only key updates would keep one read from ever returning.
  SSL_CTX_clear_mode(context.get(), SSL_MODE_AUTO_RETRY);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  return context;
}

Status add_roots(X509_STORE* store, const std::string& pem) {
  const Bio text(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  if (!text) return tls_error("read certificates");
  while (const OpenSsl<X509> root{PEM_read_bio_X509_AUX(text.get(), nullptr, nullptr, nullptr)}) {
    if (X509_STORE_add_cert(store, root.get()) != 1) return tls_error("read certificates");
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
    return invalid(tls_error("a certificate is damaged").message);
  ERR_clear_error();
  return {};
}

Result<OpenSsl<EVP_PKEY>> make_key() {
  OpenSsl<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  if (!key) return tls_error("make a key");
  return key;
}

// With a null `issuer` it is its own.
Result<OpenSsl<X509>> issue(const std::string& common_name, EVP_PKEY* key, X509* issuer,
                            EVP_PKEY* issuers_key, Extensions extensions) {
  OpenSsl<X509> made(X509_new());
  std::uint64_t serial = 0;
  if (!made || RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof serial) != 1)
    return tls_error("make a certificate");
  X509* const own = made.get();
  if (issuer == nullptr) issuer = own;
  bool ok = X509_set_version(own, X509_VERSION_3) == 1 &&
            ASN1_INTEGER_set_uint64(X509_get_serialNumber(own), serial | 1) == 1 &&
            X509_gmtime_adj(X509_getm_notBefore(own), -kDay) != nullptr &&
            X509_gmtime_adj(X509_getm_notAfter(own), kValidFor) != nullptr &&
            X509_set_pubkey(own, key) == 1 &&
            X509_NAME_add_entry_by_NID(X509_get_subject_name(own), NID_commonName, MBSTRING_ASC,
                                       reinterpret_cast<const unsigned char*>(common_name.c_str()),
                                       -1, -1, 0) == 1 &&
            X509_set_issuer_name(own, X509_get_subject_name(issuer)) == 1;
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, own, nullptr, nullptr, 0);
  // RFC 5280 asks for these, and so does Python since 3.13.
  extensions.emplace_back(NID_subject_key_identifier, "hash");
  if (issuer != own) extensions.emplace_back(NID_authority_key_identifier, "keyid:always");
  for (const auto& [nid, value] : extensions) {
    X509_EXTENSION* extension = X509V3_EXT_conf_nid(nullptr, &context, nid, value.c_str());
    ok = ok && extension != nullptr && X509_add_ext(own, extension, -1) == 1;
    X509_EXTENSION_free(extension);
  }
  if (!ok || X509_sign(own, issuers_key, EVP_sha256()) <= 0) return tls_error("make a certificate");
  return made;
}

}  // namespace

void FreeOpenSsl::operator()(SSL* session) const { SSL_free(session); }
void FreeOpenSsl::operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
void FreeOpenSsl::operator()(X509* certificate) const { X509_free(certificate); }
void FreeOpenSsl::operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }

Error tls_error(std::string_view step) {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return {Code::System,
          std::string(step) + ": " + (reason != nullptr ? reason : "the connection ended")};
}

Result<std::shared_ptr<const TlsSettings>> TlsSettings::make(const std::string& ca_file) {
  auto settings = std::make_shared<TlsSettings>(TlsSettings{
      SBX_TRY(make_context(TLS_client_method())), SBX_TRY(make_context(TLS_server_method()))});
  SSL_CTX* const to_servers = settings->to_servers.get();
  X509_STORE* const store = SSL_CTX_get_cert_store(to_servers);
  SBX_TRY(add_roots(store, system_roots() + "\n"));
  if (const Status added = add_roots(store, SBX_TRY(further_roots(ca_file)) + "\n"); !added)
    return added.error().within("ca_file or SSL_CERT_FILE");
  // As with registries, an intermediate authority can be given as a root.
  X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
  SSL_CTX_set_verify(to_servers, SSL_VERIFY_PEER, nullptr);

  SSL_CTX* const to_clients = settings->to_clients.get();
  SSL_CTX_set_alpn_select_cb(to_clients, choose_protocol, nullptr);
  // A client must not be able to choose a group that takes the host long.
  if (SSL_CTX_set_alpn_protos(to_servers, kOnlyHttp1.data(), kOnlyHttp1.size()) != 0 ||
      SSL_CTX_set1_groups_list(to_clients, "X25519:P-256") != 1 ||
      SSL_CTX_set_num_tickets(to_clients, 0) != 1)
    return tls_error("set up TLS");
  return std::shared_ptr<const TlsSettings>(std::move(settings));
}

Result<std::shared_ptr<Authority>> Authority::make(std::shared_ptr<const TlsSettings> settings) {
  auto self = std::make_shared<Authority>();
  self->settings_ = std::move(settings);
  self->key_ = SBX_TRY(make_key());
  self->servers_key_ = SBX_TRY(make_key());
  self->root_ = SBX_TRY(issue("statesandbox " + SBX_TRY(random_hex(8)), self->key_.get(), nullptr,
                              self->key_.get(),
                              {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                               {NID_key_usage, "critical,keyCertSign,cRLSign"}}));
  const Bio pem(BIO_new(BIO_s_mem()), BIO_free);
  if (!pem || PEM_write_bio_X509(pem.get(), self->root_.get()) != 1)
    return tls_error("write a certificate");
  char* text = nullptr;
  const long size = BIO_get_mem_data(pem.get(), &text);
  self->pem_.assign(text, static_cast<std::size_t>(size));
  return self;
}

Result<OpenSsl<SSL>> Authority::session_as(const std::string& name) {
  if (!issued_.contains(name)) {
    if (issued_.size() == kMostIssued) issued_.clear();
    issued_[name] =
        SBX_TRY(issue(name.substr(0, ub_common_name), servers_key_.get(), root_.get(), key_.get(),
                      {{NID_basic_constraints, "critical,CA:FALSE"},
                       {NID_key_usage, "critical,digitalSignature"},
                       {NID_ext_key_usage, "serverAuth"},
                       {NID_subject_alt_name, "DNS:" + name}}));
  }
  OpenSsl<SSL> session(SSL_new(settings_->to_clients.get()));
  if (!session ||
      SSL_use_cert_and_key(session.get(), issued_[name].get(), servers_key_.get(), nullptr, 1) != 1)
    return tls_error("start TLS");
  SSL_set_accept_state(session.get());
  return session;
}

Result<OpenSsl<SSL>> Authority::session_to(const std::string& name) const {
  OpenSsl<SSL> session(SSL_new(settings_->to_servers.get()));
  if (!session || SSL_set_tlsext_host_name(session.get(), name.c_str()) != 1 ||
      SSL_set1_host(session.get(), name.c_str()) != 1)
    return tls_error("start TLS");
  SSL_set_hostflags(session.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  SSL_set_connect_state(session.get());
  return session;
}

}  // namespace sbx::net
