// IP addresses, and the guard that says which of them are not public.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sbx::net {

// IPv4 is held in its mapped form, so that an address has one spelling.
class Address {
 public:
  static Address v4(std::uint32_t number);
  // Dotted decimal, or IPv6 without brackets.
  static std::optional<Address> parse(std::string_view text);
  static std::optional<Address> from(const sockaddr& address);

  [[nodiscard]] int family() const;
  // The last 32 bits: all of an IPv4 address.
  [[nodiscard]] std::uint32_t number() const;
  [[nodiscard]] const std::array<std::uint8_t, 16>& bytes() const { return bytes_; }
  [[nodiscard]] std::string text() const;
  [[nodiscard]] sockaddr_storage with_port(std::uint16_t port) const;
  bool operator==(const Address&) const = default;

 private:
  std::array<std::uint8_t, 16> bytes_{};
};

// Why a sandbox may not reach `address` ("loopback", "private", ...), or nothing if it is public.
std::optional<std::string_view> guarded_kind(const Address& address);

}  // namespace sbx::net
