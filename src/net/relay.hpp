// Carries bytes both ways between two connected sockets, with back-pressure and half-close.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "loop/loop.hpp"
#include "net/screen.hpp"

namespace sbx::net {

// The pipe and the buffer that all the relays of a loop share. Both are empty between turns.
struct RelayBuffers {
  static constexpr std::size_t kSize = std::size_t{1} << 20;
  static Result<RelayBuffers> make();

  FdPair pipe;
  std::vector<char> buffer;
};

class Relay {
 public:
  struct Options {
    Fd client;
    Fd server;
    std::string for_server;  // bytes that were read before the relay began
    std::string for_client;
    Screen* screen = nullptr;
    bool paired = false;  // the client is one of a socket pair
    // How much one direction may move in one turn of the loop.
    std::function<std::size_t()> quantum;
    // Optional. Called at each turn in which either end has sent or taken something.
    std::function<void()> active;
    // May destroy the relay.
    std::function<void(const Verdict&)> done;
  };

  Relay(loop::Loop& loop, RelayBuffers& buffers, Options options);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  // Resets both connections, unless both directions had ended in order.
  ~Relay();

  Status start();
  [[nodiscard]] std::uint64_t bytes_to_server() const { return server_.written; }
  [[nodiscard]] std::uint64_t bytes_to_client() const { return client_.written; }

 private:
  struct End {
    Fd socket;
    std::string backlog;  // what it has yet to take; its peer is not read meanwhile
    std::size_t backlog_taken = 0;
    std::uint64_t written = 0;
    bool ended = false;   // it has sent all that it will
    bool broken = false;  // it takes no more
    loop::Watch watch = {};
  };

  void on_ready(End& end, End& peer, int events);
  bool splice_across(End& from, End& to);
  void copy_across(End& from, End& to);
  void flush(End& end);
  [[nodiscard]] bool screens(const End& from) const;
  void watch_for_loss();
  [[nodiscard]] bool client_has_left() const;
  void update();

  loop::Loop& loop_;
  RelayBuffers& buffers_;
  End client_;
  End server_;
  Screen* screen_;
  bool paired_;
  std::function<std::size_t()> quantum_;
  std::function<void()> active_;
  std::function<void(const Verdict&)> done_;
  Verdict objection_;
  bool failed_ = false;
  loop::Timer loss_check_;
};

}  // namespace sbx::net
