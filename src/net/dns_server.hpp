// A sandbox's resolver. It answers an allowed name with an address of the range, at
// which the host then listens, and never asks anybody else.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "net/connections.hpp"
#include "net/context.hpp"
#include "net/dns.hpp"
#include "net/dns_streams.hpp"

namespace sbx::net {

// What has to be in place before a sandbox's first command.
struct FirstSockets {
  // Blocks.
  static Result<FirstSockets> make(const SocketMakers& makers, const Range& range,
                                   const Access& access);

  Fd resolver;
  Fd stream_resolver;  // empty if a server inside has its port
  Fd tap;
  std::map<std::uint16_t, Fd> host_ports;
};

class DnsServer {
 public:
  // Names with listeners. Past it, the one that has gone unused for longest gives way.
  static constexpr std::size_t kMost = 128;

  DnsServer(Context& context, Connections& connections);
  DnsServer(const DnsServer&) = delete;
  DnsServer& operator=(const DnsServer&) = delete;
  ~DnsServer();

  Status start(FirstSockets first_sockets);
  // Closes the listeners of what is no longer allowed.
  void drop_outdated();
  // Reports what the tap has seen.
  void report_closed_ports();

 private:
  struct Asker {
    Query query;
    DnsStreams::Send send;
  };
  struct Listener {
    Share::Lease lease;
    std::unique_ptr<PacedSocket> socket;
  };
  struct Name {
    std::uint32_t address = 0;
    double used = 0;
    std::map<std::uint16_t, Listener> listeners;
    std::size_t opening = 0;  // listeners that have been asked for
    std::vector<Asker> waiting;
  };

  bool take_query(int fd);
  void serve(std::string_view packet, DnsStreams::Send send);
  Name* find_or_add(const std::string& name);
  std::uint32_t free_address();
  bool retire_one();
  void open_listener(const std::string& name, Name& entry, std::uint16_t port);
  static void answer_waiting(Name& entry);
  static void answer(const Asker& asker, Rcode code, std::optional<std::uint32_t> address = {});

  Context& context_;
  Connections& connections_;
  Share share_;
  std::map<std::string, Name> names_;
  std::uint32_t addresses_given_ = 0;
  std::vector<std::unique_ptr<PacedSocket>> host_ports_;
  std::unique_ptr<PacedSocket> resolver_;
  DnsStreams streams_;
  std::unique_ptr<PacedSocket> stream_resolver_;
  std::unique_ptr<PacedSocket> tap_;
  Lifetime lifetime_;
};

}  // namespace sbx::net
