// Connects to where a route leads: finds its addresses, guards them, and races them.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <string>

#include "net/context.hpp"

namespace sbx::net {

struct Dialled {
  Fd socket;
  std::string early;      // what the server sent on the heels of a proxy's answer
  bool is_proxy = false;  // which opens no tunnel to port 80, and is to be given the request
};

class Dial {
 public:
  // Forbidden means that the guard refused. The message is fit for the sandbox to read. `done` may
  // be called before `start` returns, and may destroy this.
  using Done = std::function<void(Result<Dialled>)>;

  // A second socket at once, and each further one, comes out of `share`.
  Dial(Context& context, const Route& route, Share& share, Done done)
      : context_(context), route_(route), share_(share), done_(std::move(done)) {}
  void start();

 private:
  struct Attempt {
    Share::Lease lease;
    Fd socket = {};
    loop::Watch watch = {};
  };
  using Attempts = std::list<Attempt>;

  void dial_public(const Addresses& found);
  void vet_for_proxy();
  void find_proxy();
  void dial(const std::vector<Address>& addresses, std::uint16_t port);
  void try_next();
  void connect(Attempts::iterator attempt, Result<Fd> socket);
  void on_connected(Attempts::iterator attempt);
  void ask_proxy();
  void hear_proxy();
  void attempt_failed(Attempts::iterator attempt, const Error& error);
  void finish(Result<Dialled> result);

  Context& context_;
  const Route& route_;
  Share& share_;
  Done done_;
  bool through_proxy_ = false;
  bool tunnel_refused_ = false;
  Attempts attempts_;
  loop::Timer head_start_;
  std::deque<Address> candidates_;
  std::uint16_t port_ = 0;
  std::optional<Error> first_failure_;
  std::string proxy_answer_;
  std::size_t heard_ = 0;  // interim answers included
  Fd socket_;
  loop::Watch watch_;
  loop::Timer deadline_;
  Lifetime lifetime_;
};

}  // namespace sbx::net
