// Connects to where a route leads: finds its addresses, guards them, and tries each in turn.
#pragma once

#include <deque>
#include <functional>
#include <string>

#include "net/context.hpp"

namespace sbx::net {

struct Dialled {
  Fd socket;
  std::string early;  // what the server sent on the heels of a proxy's answer
};

class Dial {
 public:
  // Forbidden means that the guard refused. The message is fit for the sandbox to read. `done` may
  // be called before `start` returns, and may destroy this.
  using Done = std::function<void(Result<Dialled>)>;

  Dial(Context& context, const Route& route, Done done)
      : context_(context), route_(route), done_(std::move(done)) {}
  void start();

 private:
  void dial_public(const Addresses& found);
  void vet_for_proxy();
  void find_proxy();
  void dial(const std::vector<Address>& addresses, std::uint16_t port);
  void try_next();
  void connect(Result<Fd> socket);
  void on_connected();
  void ask_proxy();
  void hear_proxy();
  void attempt_failed(const Error& error);
  void finish(Result<Dialled> result);

  Context& context_;
  const Route& route_;
  Done done_;
  bool through_proxy_ = false;
  std::deque<Address> candidates_;
  std::uint16_t port_ = 0;
  std::optional<Error> first_failure_;
  std::string proxy_answer_;
  Fd socket_;
  loop::Watch watch_;
  loop::Timer deadline_;
  Lifetime lifetime_;
};

}  // namespace sbx::net
