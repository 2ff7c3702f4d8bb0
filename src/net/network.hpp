// net owns what crosses a sandbox's network namespace: its resolver, the listeners that stand for
// allowed names and host ports, exposed ports, and the relays behind them, one of which puts in
// secrets. It may include link and base.
//
// It runs on a loop of its own, started when a sandbox first needs it, so no traffic ever delays a
// command. The two classes here may be used from any thread but that loop's.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "net/blocking_work.hpp"
#include "net/denials.hpp"
#include "net/event_reporter.hpp"
#include "net/settings.hpp"
#include "net/sockets.hpp"

namespace sbx::net {

class Authority;
class Hub;

// One sandbox's network.
class Network {
 public:
  static constexpr std::size_t kMostExposed = 64;

  Network(std::shared_ptr<Hub> hub, std::uint64_t id, SocketMakers makers,
          std::shared_ptr<Denials> denials, std::shared_ptr<std::atomic<double>> last_visit)
      : hub_(std::move(hub)),
        id_(id),
        makers_(std::move(makers)),
        denials_(std::move(denials)),
        last_visit_(std::move(last_visit)) {}
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  // Closes, but does not wait.
  ~Network();

  // These three never wait for the loop.
  [[nodiscard]] std::uint64_t mark() const { return denials_->mark(); }
  [[nodiscard]] std::vector<std::string> denied_since(std::uint64_t mark) const;
  // When its exposed ports last had a connection or bytes, by monotonic_now; 0 if never.
  [[nodiscard]] double last_visit() const { return *last_visit_; }

  // The next two block on the sandbox, and are for one thread at a time.
  // The certificate, in PEM, that clients must trust to reach a host that has a secret.
  Result<std::string> certificate();
  // Whole or not at all. When it returns, what `access` does not allow has no connection left. The
  // host ports stay as the first access that was not empty had them.
  Status set_access(Access access);

  [[nodiscard]] Result<Traffic> traffic() const;
  // The port on the host's loopback that now leads to `port` on the sandbox's: `host_port`, or with
  // 0 any that is free.
  Result<std::uint16_t> expose(std::uint16_t port, std::uint16_t host_port = 0);
  // Also resets the connections that came through it.
  Status unexpose(std::uint16_t host_port);
  // Gives `done` a socket that leads to `port` on the sandbox's loopback, once a server there has
  // accepted. It runs on the network's loop, and is dropped if the network closes first.
  Status connect(std::uint16_t port, std::function<void(Result<Fd>)> done);
  // Resets every connection. When it returns, the observer has had its last event.
  void close();

 private:
  std::shared_ptr<Hub> hub_;
  std::uint64_t id_;
  SocketMakers makers_;
  bool has_resolver_ = false;
  std::shared_ptr<Authority> authority_;
  std::shared_ptr<Denials> denials_;
  std::shared_ptr<std::atomic<double>> last_visit_;
};

// One runtime's networks. It holds no thread and no descriptor before the first `attach`.
class Service {
 public:
  explicit Service(Settings settings, Resolve resolve = resolve_on_host)
      : settings_(std::move(settings)), resolve_(std::move(resolve)) {}
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  ~Service() { stop(); }

  // It makes no socket until it is given an access, or exposes a port.
  Result<std::shared_ptr<Network>> attach(const SocketMakers& makers, Observer observer);
  // Closes every network. Waits for calls of a SocketMaker, but for no look-up.
  void stop();

 private:
  Result<std::shared_ptr<Hub>> hub();

  Settings settings_;
  Resolve resolve_;
  std::mutex mutex_;
  std::shared_ptr<Hub> hub_;
  bool stopped_ = false;
};

}  // namespace sbx::net
