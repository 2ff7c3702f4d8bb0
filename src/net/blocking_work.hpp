// The blocking work that one sandbox's network needs, kept off the loop and to a fair share.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "loop/loop.hpp"
#include "loop/workers.hpp"
#include "net/sockets.hpp"

namespace sbx::net {

// Held by whoever waits for an answer. Once it is gone, the answer is dropped.
class Lifetime {
 public:
  [[nodiscard]] std::weak_ptr<void> token() const { return alive_; }

 private:
  std::shared_ptr<void> alive_ = std::make_shared<char>();
};

// Asks for sockets in one of a sandbox's namespaces, one at a time, so that no sandbox fills the
// workers.
class SocketQueue {
 public:
  using Make = std::function<Result<Fd>(const SocketMaker& inside)>;
  using Done = std::function<void(Result<Fd>)>;

  SocketQueue(loop::Loop& loop, loop::Workers& workers, SocketMaker inside)
      : loop_(loop), workers_(workers), inside_(std::move(inside)) {}

  // `make` runs on a worker, and `done` later on the loop.
  void request(const Lifetime& asker, Make make, Done done);

 private:
  struct Request {
    std::weak_ptr<void> asker;
    Make make;
    Done done;
  };
  void start_next();
  void finish(Result<Fd> socket);

  loop::Loop& loop_;
  loop::Workers& workers_;
  SocketMaker inside_;
  std::deque<Request> requests_;  // the first is being served
  Lifetime lifetime_;
};

using Addresses = Result<std::vector<Address>>;
// Blocks, perhaps for long. May be running still when everything else has been closed.
using Resolve = std::function<Addresses(const std::string& name)>;

// The host's own name service.
Addresses resolve_on_host(const std::string& name);

// Nothing can interrupt getaddrinfo, so each look-up has a detached thread: a slow one holds up
// neither another sandbox nor the closing of the runtime.
class Lookups {
 public:
  static constexpr std::size_t kMostAtOnce = 8;
  using Done = std::function<void(const Addresses&)>;

  Lookups(std::shared_ptr<loop::Loop> loop, Resolve resolve)
      : loop_(std::move(loop)), resolve_(std::move(resolve)) {}

  // Calls `done` before it returns, if the answer is known.
  void find(const Lifetime& asker, const std::string& name, Done done);

 private:
  struct Entry {
    std::optional<Addresses> answer;
    double expires = 0;
    bool started = false;
    std::vector<std::pair<std::weak_ptr<void>, Done>> waiters;
  };
  void forget_unwanted();
  void start_more();
  Status start(const std::string& name);
  void finish(const std::string& name, const Addresses& answer);

  std::shared_ptr<loop::Loop> loop_;
  Resolve resolve_;
  std::map<std::string, Entry> entries_;
  std::size_t running_ = 0;
  Lifetime lifetime_;
};

}  // namespace sbx::net
