#include "isolation/veth.hpp"

#include <arpa/inet.h>
#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

namespace sbx::isolation {
namespace {

constexpr int kLoopbackIndex = 1;
// Above those of the tunnel devices that some kernels give every namespace.
constexpr int kSandboxIndex = 100;
constexpr int kRelayIndex = 101;
// Both ends have it. Without ARP a device sends to its own address.
constexpr std::array<std::uint8_t, 6> kHardwareAddress{2, 0, 0, 0, 0, 1};
constexpr std::uint32_t kLargestPacket = 65535;

template <class Value>
std::string bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string attribute(std::uint16_t type, const std::string& value) {
  std::string whole =
      bytes_of(rtattr{static_cast<std::uint16_t>(RTA_LENGTH(value.size())), type}) + value;
  whole.resize(RTA_ALIGN(whole.size()));
  return whole;
}

std::string address_attribute(std::uint16_t type, std::uint32_t address) {
  return attribute(type, bytes_of(htonl(address)));
}

Status ask_kernel(int socket, const char* step, std::uint16_t type, const std::string& body) {
  const int creates = type == RTM_DELADDR || type == RTM_SETLINK ? 0 : NLM_F_CREATE | NLM_F_EXCL;
  const std::string message =
      bytes_of(nlmsghdr{static_cast<std::uint32_t>(NLMSG_LENGTH(body.size())), type,
                        static_cast<std::uint16_t>(NLM_F_REQUEST | NLM_F_ACK | creates)}) +
      body;
  struct {
    nlmsghdr header;
    nlmsgerr answer;
  } reply{};
  SBX_TRY(check(::send(socket, message.data(), message.size(), 0), step));
  SBX_TRY(check(::recv(socket, &reply, sizeof reply, 0), step));
  return reply.answer.error == 0 ? Status() : system_error(step, {}, -reply.answer.error);
}

std::string device(int index, unsigned flags) {
  return bytes_of(ifinfomsg{.ifi_index = index, .ifi_flags = flags, .ifi_change = flags});
}

// The machine has one table of neighbours, and a small one. What needs no ARP never fills it.
std::string new_device(int index) {
  return device(index, IFF_NOARP) + attribute(IFLA_IFNAME, std::string("eth0") + '\0') +
         attribute(IFLA_ADDRESS, bytes_of(kHardwareAddress)) +
         attribute(IFLA_MTU, bytes_of(kLargestPacket)) +
         attribute(IFLA_NUM_TX_QUEUES, bytes_of(1U)) + attribute(IFLA_NUM_RX_QUEUES, bytes_of(1U));
}

std::string own_address(int index, std::uint32_t address, std::uint8_t prefix) {
  return bytes_of(
             ifaddrmsg{AF_INET, prefix, 0, RT_SCOPE_UNIVERSE, static_cast<std::uint32_t>(index)}) +
         address_attribute(IFA_LOCAL, address);
}

Status bring_up(int socket, int index, std::uint32_t peer) {
  // With an IPv6 address, getaddrinfo would offer others that lead nowhere. A kernel may have no
  // IPv6.
  const std::string no_address =
      attribute(IFLA_INET6_ADDR_GEN_MODE, bytes_of(std::uint8_t{IN6_ADDR_GEN_MODE_NONE}));
  (void)ask_kernel(socket, "turn IPv6 off", RTM_SETLINK,
                   device(index, 0) + attribute(IFLA_AF_SPEC, attribute(AF_INET6, no_address)));
  SBX_TRY(ask_kernel(socket, "bring up eth0", RTM_SETLINK, device(index, IFF_UP)));
  // A permanent one does not count against that table's size.
  return ask_kernel(
      socket, "add a neighbour", RTM_NEWNEIGH,
      bytes_of(ndmsg{.ndm_family = AF_INET, .ndm_ifindex = index, .ndm_state = NUD_PERMANENT}) +
          address_attribute(NDA_DST, peer) + attribute(NDA_LLADDR, bytes_of(kHardwareAddress)));
}

// In the local table, which is read first, and where the longest prefix still wins.
Status route_to_peer(int socket, int index, std::uint32_t peer) {
  return ask_kernel(
      socket, "add a route", RTM_NEWROUTE,
      bytes_of(rtmsg{AF_INET, 32, 0, 0, RT_TABLE_LOCAL, RTPROT_BOOT, RT_SCOPE_LINK, RTN_UNICAST}) +
          address_attribute(RTA_DST, peer) + attribute(RTA_OIF, bytes_of(index)));
}

Status set_up_relay(int socket, const LinkAddresses& addresses) {
  SBX_TRY(ask_kernel(socket, "bring up lo", RTM_SETLINK, device(kLoopbackIndex, IFF_UP)));
  // A loopback takes the whole of its network as its own.
  SBX_TRY(ask_kernel(socket, "give lo an address", RTM_NEWADDR,
                     own_address(kLoopbackIndex, addresses.relay, addresses.prefix)));
  // Where the host filters by reverse path, a device with no address gets nothing.
  SBX_TRY(ask_kernel(socket, "give eth0 an address", RTM_NEWADDR,
                     own_address(kRelayIndex, addresses.relay, 32)));
  SBX_TRY(bring_up(socket, kRelayIndex, addresses.sandbox));
  return route_to_peer(socket, kRelayIndex, addresses.sandbox);
}

Status set_up_sandbox(int socket, const LinkAddresses& addresses) {
  SBX_TRY(ask_kernel(socket, "give eth0 an address", RTM_NEWADDR,
                     own_address(kSandboxIndex, addresses.sandbox, 32)));
  SBX_TRY(bring_up(socket, kSandboxIndex, addresses.relay));
  SBX_TRY(ask_kernel(socket, "take the range from lo", RTM_DELADDR,
                     own_address(kLoopbackIndex, addresses.relay, addresses.prefix)));
  const std::uint32_t range = addresses.relay & (~0U << (32 - addresses.prefix));
  return ask_kernel(socket, "add a route", RTM_NEWROUTE,
                    bytes_of(rtmsg{AF_INET, addresses.prefix, 0, 0, RT_TABLE_MAIN, RTPROT_BOOT,
                                   RT_SCOPE_UNIVERSE, RTN_UNICAST, RTNH_F_ONLINK}) +
                        address_attribute(RTA_DST, range) +
                        address_attribute(RTA_GATEWAY, addresses.relay) +
                        attribute(RTA_OIF, bytes_of(kSandboxIndex)));
}

}  // namespace

Status link_networks(int sandbox, int relay, int relay_space, const LinkAddresses& addresses) {
  const std::string peer =
      new_device(kRelayIndex) + attribute(IFLA_NET_NS_FD, bytes_of(relay_space));
  const std::string kind = attribute(IFLA_INFO_KIND, "veth") +
                           attribute(IFLA_INFO_DATA, attribute(VETH_INFO_PEER, peer));
  SBX_TRY(ask_kernel(sandbox, "make a veth pair", RTM_NEWLINK,
                     new_device(kSandboxIndex) + attribute(IFLA_LINKINFO, kind)));
  SBX_TRY(set_up_relay(relay, addresses));
  return set_up_sandbox(sandbox, addresses);
}

}  // namespace sbx::isolation
