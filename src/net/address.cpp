#include "net/address.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>

namespace sbx::net {
namespace {

struct Block {
  std::string_view first;
  int bits;
  std::string_view kind;
};

// The first match names the kind.
constexpr Block kGuardedBlocks[] = {
    {"169.254.169.254", 32, "metadata"},
    {"168.63.129.16", 32, "metadata"},  // Azure's, which lies in public space
    {"0.0.0.0", 8, "loopback"},         // Linux connects 0.0.0.0 to the host itself
    {"127.0.0.0", 8, "loopback"},
    {"10.0.0.0", 8, "private"},
    {"172.16.0.0", 12, "private"},
    {"192.168.0.0", 16, "private"},
    {"100.64.0.0", 10, "private"},  // carriers' NAT, and mesh VPNs
    {"169.254.0.0", 16, "link-local"},
    {"192.0.0.0", 24, "reserved"},     // protocol assignments
    {"192.0.2.0", 24, "reserved"},     // documentation
    {"198.51.100.0", 24, "reserved"},  // documentation
    {"203.0.113.0", 24, "reserved"},   // documentation
    {"192.88.99.0", 24, "reserved"},   // 6to4 relays
    {"198.18.0.0", 15, "reserved"},    // benchmarking
    {"224.0.0.0", 4, "multicast"},
    {"240.0.0.0", 4, "reserved"},
    {"::", 127, "loopback"},
    {"fc00::", 7, "private"},
    {"fec0::", 10, "private"},
    {"fe80::", 10, "link-local"},
    {"ff00::", 8, "multicast"},
    {"2001::", 23, "reserved"},      // protocol assignments, Teredo's tunnels among them
    {"2001:db8::", 32, "reserved"},  // documentation
    {"3fff::", 20, "reserved"},      // documentation
};

bool in_block(const Address& address, std::string_view first, int bits) {
  const Address base = *Address::parse(first);
  if (base.family() != address.family()) return false;
  if (base.family() == AF_INET) bits += 96;
  for (std::size_t i = 0; bits > 0; ++i, bits -= 8) {
    if ((address.bytes()[i] ^ base.bytes()[i]) >> std::max(8 - bits, 0) != 0) return false;
  }
  return true;
}

std::uint32_t number_at(const Address& address, std::size_t offset) {
  std::uint32_t number = 0;
  std::memcpy(&number, &address.bytes()[offset], sizeof number);
  return ntohl(number);
}

}  // namespace

Address Address::v4(std::uint32_t number) {
  Address address;
  address.bytes_[10] = address.bytes_[11] = 0xff;
  number = htonl(number);
  std::memcpy(&address.bytes_[12], &number, sizeof number);
  return address;
}

std::optional<Address> Address::parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string terminated(text);
  Address address = v4(0);
  if (::inet_pton(AF_INET, terminated.c_str(), &address.bytes_[12]) == 1) return address;
  if (::inet_pton(AF_INET6, terminated.c_str(), address.bytes_.data()) == 1) return address;
  return std::nullopt;
}

std::optional<Address> Address::from(const sockaddr& address) {
  if (address.sa_family == AF_INET) {
    return v4(ntohl(reinterpret_cast<const sockaddr_in&>(address).sin_addr.s_addr));
  }
  if (address.sa_family != AF_INET6) return std::nullopt;
  Address six;
  std::memcpy(six.bytes_.data(), &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr, 16);
  return six;
}

int Address::family() const { return *this == v4(number()) ? AF_INET : AF_INET6; }

std::uint32_t Address::number() const { return number_at(*this, 12); }

std::string Address::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(family(), &bytes_[family() == AF_INET ? 12 : 0], text.data(), text.size());
  return text.data();
}

sockaddr_storage Address::with_port(std::uint16_t port) const {
  sockaddr_storage storage{};
  if (family() == AF_INET) {
    const sockaddr_in four{AF_INET, htons(port), {htonl(number())}};
    std::memcpy(&storage, &four, sizeof four);
  } else {
    sockaddr_in6 six{AF_INET6, htons(port)};
    std::memcpy(&six.sin6_addr, bytes_.data(), bytes_.size());
    std::memcpy(&storage, &six, sizeof six);
  }
  return storage;
}

std::optional<std::string_view> guarded_kind(const Address& address) {
  // NAT64 and 6to4 lead to the IPv4 address that they carry.
  if (in_block(address, "64:ff9b::", 96)) return guarded_kind(Address::v4(address.number()));
  if (in_block(address, "2002::", 16)) return guarded_kind(Address::v4(number_at(address, 2)));
  for (const Block& block : kGuardedBlocks) {
    if (in_block(address, block.first, block.bits)) return block.kind;
  }
  if (address.family() == AF_INET6 && !in_block(address, "2000::", 3)) return "reserved";
  return std::nullopt;
}

}  // namespace sbx::net
