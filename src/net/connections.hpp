// One sandbox's connections, each from its acceptance to its entry in the ledger.
#pragma once

#include <map>
#include <memory>

#include "net/site.hpp"

namespace sbx::net {

class Connections {
 public:
  static constexpr std::size_t kMost = 256;

  explicit Connections(Site& site);
  Connections(const Connections&) = delete;
  Connections& operator=(const Connections&) = delete;
  ~Connections();

  // Serves the connections that `listener` gets, for as long as the Intake is kept. `used` is
  // called for each. Those that were accepted go on without it.
  Result<std::unique_ptr<Intake>> serve(Fd listener, const Route& route, link::Task used = {});
  // Resets the connections that came through a listener.
  void cut(const Intake& listener);

 private:
  class Connection;
  void admit(Fd client, const Route& route, int listener);

  Site& site_;
  Share share_;
  std::map<const Connection*, std::unique_ptr<Connection>> live_;
};

}  // namespace sbx::net
