// The resolver's TCP side: it takes queries out of connections, and puts answers back.
#pragma once

#include <list>

#include "net/context.hpp"

namespace sbx::net {

class DnsStreams {
 public:
  // May be called at any time, even once the connection has gone.
  using Send = std::function<void(const std::string& packet)>;
  using Serve = std::function<void(std::string_view packet, Send send)>;

  DnsStreams(Context& context, Serve serve)
      : context_(context), serve_(std::move(serve)), share_(context.budget, kMost) {}
  Result<std::unique_ptr<PacedSocket>> accept_from(Fd listener);

 private:
  static constexpr std::size_t kMost = 16;
  struct Stream {
    Share::Lease lease;
    std::unique_ptr<PacedSocket> socket = {};
    std::string held = {};
    loop::Timer end = {};
  };
  void admit(Fd client);
  bool take(const std::shared_ptr<Stream>& stream);
  void end_in(Stream& stream, double seconds);

  Context& context_;
  Serve serve_;
  Share share_;
  std::list<std::shared_ptr<Stream>> streams_;
};

}  // namespace sbx::net
