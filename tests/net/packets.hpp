// Builds what clients send.
#pragma once

#include <string>
#include <string_view>

#include "base/text.hpp"

namespace sbx::test {

inline std::string big_endian(std::size_t value, int width) {
  std::string bytes;
  while (width-- > 0) bytes += static_cast<char>(value >> (8 * width));
  return bytes;
}

inline std::string counted(std::string_view bytes, int width) {
  return big_endian(bytes.size(), width).append(bytes);
}

inline std::string dns_query(std::string_view name, std::size_t type = 1) {
  std::string packet = *from_hex("123401000001000000000000");
  for (const std::string_view label : split(name, '.')) packet += counted(label, 1);
  return packet + '\0' + big_endian(type, 2) + big_endian(1, 2);
}

inline std::string server_name_extension(std::string_view name) {
  return big_endian(0, 2) + counted(counted('\0' + counted(name, 2), 2), 2);
}

// In records of at most `record_size` bytes.
inline std::string client_hello(const std::string& extensions, std::size_t record_size = 16384) {
  const std::string body = "\3\3" + std::string(32, 'r') + counted("", 1) + counted("\x13\1", 2) +
                           counted(big_endian(0, 1), 1) + counted(extensions, 2);
  const std::string message = '\1' + counted(body, 3);
  std::string records;
  for (std::size_t at = 0; at < message.size(); at += record_size) {
    records += "\x16\3\1" + counted(message.substr(at, record_size), 2);
  }
  return records;
}

}  // namespace sbx::test
