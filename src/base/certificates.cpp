#include "base/certificates.hpp"

#include "base/fd.hpp"
#include "base/text.hpp"

namespace sbx {

std::string system_roots() {
  for (const TrustStore& store : kTrustStores) {
    if (auto text = read_file(AT_FDCWD, store.bundle, kLargestBundle)) return text.take();
  }
  return {};
}

Result<std::string> further_roots(const std::string& ca_file) {
  std::string roots;
  for (const auto& [what, path] :
       {std::pair{"SSL_CERT_FILE", environment("SSL_CERT_FILE")}, {"ca_file", ca_file}}) {
    if (path.empty()) continue;
    const auto text =
        read_file(AT_FDCWD, path.starts_with("~/") ? environment("HOME") + path.substr(1) : path,
                  kLargestBundle);
    if (!text) return text.error().within(what);
    if (text->find("CERTIFICATE-----") == std::string::npos) {
      return invalid(what + (" " + quote(path)) + " holds no certificate in PEM form");
    }
    roots.append(without_bom(*text)).append("\n");
  }
  return roots;
}

}  // namespace sbx
