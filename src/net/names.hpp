// A sandbox's resolver. It answers an allowed name with an address of the sandbox's own range, at
// which the host then listens, and never asks anybody else.
#pragma once

#include <netinet/in.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "net/connections.hpp"
#include "net/dns.hpp"
#include "net/site.hpp"

namespace sbx::net {

// What has to be in place before a sandbox's first command.
struct Fixtures {
  // Blocks.
  static Result<Fixtures> make(const SocketMaker& inside, const Range& range, const Access& access);

  Fd resolver;
  Fd tap;
  std::map<std::uint16_t, Fd> host_ports;
};

class Names {
 public:
  // Names with listeners. Past it, the one that has gone unused for longest gives way.
  static constexpr std::size_t kMost = 128;

  Names(Site& site, Connections& connections);
  Names(const Names&) = delete;
  Names& operator=(const Names&) = delete;
  ~Names();

  Status start(Fixtures fixtures);
  // Enters in the ledger what the tap has seen.
  void report_closed_ports();

 private:
  struct Asker {
    Query query;
    sockaddr_in address;
  };
  struct Listener {
    Share::Lease lease;
    std::unique_ptr<Intake> intake;
  };
  struct Name {
    std::uint32_t address = 0;
    double used = 0;
    std::map<std::uint16_t, Listener> listeners;
    std::size_t opening = 0;  // listeners that have been asked for
    std::vector<Asker> waiting;
  };

  bool take_query(int fd);
  void serve(Asker asker);
  Name* find_or_add(const std::string& name);
  std::uint32_t free_address();
  bool retire_one();
  void open_listener(const std::string& name, Name& entry, std::uint16_t port);
  void answer_waiting(Name& entry);
  void answer(const Asker& asker, Rcode code, std::optional<std::uint32_t> address = {});

  Site& site_;
  Connections& connections_;
  Share share_;
  std::map<std::string, Name> names_;
  std::uint32_t addresses_given_ = 0;
  std::vector<std::unique_ptr<Intake>> host_ports_;
  std::unique_ptr<Intake> resolver_;
  std::unique_ptr<Intake> tap_;
  Lifetime lifetime_;
};

}  // namespace sbx::net
