// The few encodings that every stored format is built from.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/sha256.hpp"

namespace sbx::store {

inline void put_number(std::string& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

inline void put_fixed(std::string& out, std::uint64_t value, int width) {
  for (int i = 0; i < width; ++i) out += static_cast<char>(value >> (8 * i));
}

inline void put_text(std::string& out, std::string_view text) {
  put_number(out, text.size());
  out += text;
}

// After its first fault it yields zeros and empty text, so a decoder may check once, at its end.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  void require(bool condition) {
    if (condition) return;
    failed_ = true;
    rest_ = {};
  }
  [[nodiscard]] bool more() const { return !rest_.empty(); }
  [[nodiscard]] bool finished() const { return !failed_ && rest_.empty(); }

  std::string_view take(std::size_t size) {
    require(size <= rest_.size());
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::uint64_t fixed(int width) {
    std::uint64_t value = 0;
    int shift = 0;
    for (const char byte : take(width)) {
      value |= std::uint64_t{static_cast<unsigned char>(byte)} << shift;
      shift += 8;
    }
    return value;
  }

  // Only the shortest spelling is accepted, so that a value has one address.
  std::uint64_t number(std::uint64_t most = INT64_MAX) {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 63; shift += 7) {
      const std::uint64_t byte = fixed(1);
      value |= (byte & 0x7f) << shift;
      if (byte >= 0x80) continue;
      require(value <= most && (byte != 0 || shift == 0));
      return failed_ ? 0 : value;
    }
    require(false);
    return 0;
  }

  std::string_view text(std::size_t most = INT64_MAX) { return take(number(most)); }
  Digest digest() { return Digest::from_bytes(take(Digest::kSize)).value_or(Digest{}); }

 private:
  std::string_view rest_;
  bool failed_ = false;
};

}  // namespace sbx::store
