// Bounded reading of big-endian fields, for bytes that a sandbox wrote.
#pragma once

#include <cstdint>
#include <string_view>

namespace sbx::net {

// A read past the end gives zero or nothing and is remembered, so a parser checks once.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  std::string_view bytes(std::size_t size) {
    if (size > rest_.size()) {
      overran_ = true;
      return rest_ = {};
    }
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  std::uint32_t number(std::size_t width) {
    std::uint32_t value = 0;
    for (const char byte : bytes(width)) value = value << 8 | static_cast<std::uint8_t>(byte);
    return value;
  }
  // Bytes that follow their own length.
  std::string_view counted(std::size_t width) { return bytes(number(width)); }

  [[nodiscard]] std::size_t left() const { return rest_.size(); }
  [[nodiscard]] bool overran() const { return overran_; }

 private:
  std::string_view rest_;
  bool overran_ = false;
};

}  // namespace sbx::net
