// The digest of a stream.
#pragma once

#include <openssl/sha.h>

#include <string>
#include <string_view>

#include "base/sha256.hpp"

// base/sha256.cpp says why these calls are used.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace sbx::image {

class Hasher {
 public:
  Hasher() { SHA256_Init(&context_); }
  void add(std::string_view bytes) { SHA256_Update(&context_, bytes.data(), bytes.size()); }
  // "sha256:HEX". Nothing may be added afterwards.
  std::string finish() {
    Digest digest;
    SHA256_Final(reinterpret_cast<unsigned char*>(digest.bytes.data()), &context_);
    return "sha256:" + digest.hex();
  }

 private:
  SHA256_CTX context_{};
};

}  // namespace sbx::image

#pragma GCC diagnostic pop
