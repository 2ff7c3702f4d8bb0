// One sandbox's connections, each from its acceptance to its event.
#pragma once

#include <map>
#include <memory>

#include "net/context.hpp"

namespace sbx::net {

class Connections {
 public:
  static constexpr std::size_t kMost = 256;
  using Opened = std::function<void(const Status&)>;

  explicit Connections(Context& context);
  Connections(const Connections&) = delete;
  Connections& operator=(const Connections&) = delete;
  ~Connections();

  // Serves the connections that `listener` gets, for as long as the PacedSocket is kept. `used` is
  // called for each. Those that were accepted go on without it.
  Result<std::unique_ptr<PacedSocket>> serve(Fd listener, const Route& route, loop::Task used = {});
  // Serves one of a socket pair as if a listener had accepted it. `opened` is called once, when the
  // server has accepted or the connection has failed; it is dropped if this is destroyed first.
  void serve_pair(Fd client, const Route& route, Opened opened);
  // Resets the connections that came through a listener.
  void cut(const PacedSocket& listener);
  // Resets those that could not be opened as they are, now that the access has changed.
  void cut_outdated();
  // Of those that have ended, and of those that are open.
  [[nodiscard]] Traffic traffic() const;

 private:
  class Connection;
  void admit(Fd client, const Route& route, int listener, Opened opened = {});

  Context& context_;
  Share share_;
  Share races_;  // for the further sockets of connections that are being dialled
  Traffic ended_;
  std::map<const Connection*, std::unique_ptr<Connection>> live_;
};

}  // namespace sbx::net
