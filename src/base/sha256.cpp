#include "base/sha256.hpp"

// The EVP interface would read the host's OpenSSL configuration, take locks for each hash, and tear
// itself down at exit under our threads. These calls run the same assembly with none of that.
#include <openssl/sha.h>

#include <algorithm>

#include "base/text.hpp"

namespace sbx {

std::optional<Digest> Digest::from_bytes(std::string_view raw) {
  if (raw.size() != kSize) return std::nullopt;
  Digest digest;
  std::copy(raw.begin(), raw.end(), digest.bytes.begin());
  return digest;
}

std::string Digest::hex() const { return to_hex(view()); }

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
Digest sha256(std::string_view first, std::string_view second) {
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Update(&context, first.data(), first.size());
  SHA256_Update(&context, second.data(), second.size());
  Digest digest;
  SHA256_Final(reinterpret_cast<unsigned char*>(digest.bytes.data()), &context);
  return digest;
}
#pragma GCC diagnostic pop

}  // namespace sbx
