// What a sandbox was refused and what it reached, reported at a bounded rate.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "loop/loop.hpp"

namespace sbx::net {

// Bytes, as the sandbox sees them.
struct Traffic {
  std::uint64_t sent = 0;
  std::uint64_t received = 0;

  void add(const Traffic& more) {
    sent += more.sent;
    received += more.received;
  }
};

struct Event {
  enum class Kind : std::uint8_t { Refused, Outbound, Inbound, SecretUsed };

  Kind kind = Kind::Refused;
  // "name:port", or "name" for a look-up. "*" stands for many, merged in a flood.
  std::string destination;
  // Why it was refused or failed. Empty for a connection that worked. SecretUsed: its name.
  std::string reason;
  std::uint64_t bytes_sent = 0;  // by the sandbox
  std::uint64_t bytes_received = 0;
  // How many events this one sums. In a flood, detail is lost but the totals stay exact.
  std::uint64_t count = 1;
};

// Called on the network's thread, which it must not block.
using Observer = std::function<void(const Event&)>;

class EventReporter {
 public:
  // For each kind: so many are reported singly, at once and then each second.
  static constexpr double kBurst = 200;
  static constexpr double kPerSecond = 20;
  // The rest are merged by destination, and reported each second.
  static constexpr std::size_t kMostMerged = 16;

  EventReporter(loop::Loop& loop, Observer observer)
      : loop_(loop), observer_(std::move(observer)) {}
  EventReporter(const EventReporter&) = delete;
  EventReporter& operator=(const EventReporter&) = delete;
  ~EventReporter() { flush(); }

  void record(Event event);

 private:
  struct Page {
    double credit = kBurst;
    double credited_at = 0;
    std::map<std::pair<std::string, std::string>, Event> merged;
  };
  void flush();

  loop::Loop& loop_;
  Observer observer_;
  std::map<Event::Kind, Page> pages_;
  loop::Timer flusher_;
};

}  // namespace sbx::net
