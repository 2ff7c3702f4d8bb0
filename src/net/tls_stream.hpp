// One end of a decrypted connection, on a socket that never blocks.
#pragma once

#include <span>

#include "base/fd.hpp"
#include "loop/loop.hpp"
#include "net/tls.hpp"

namespace sbx::net {

class TlsStream {
 public:
  // `early` is what has been read from the socket already.
  static Result<TlsStream> open(OpenSsl<SSL> session, Fd socket, std::string_view early);

  // True once it is complete. Forbidden if the peer's certificate is what is wrong.
  Result<bool> shake_hands();
  // Reads into `room`, and gives what came. That is nothing at the end, and if it has to wait.
  std::string_view read(std::span<char> room);
  // Sends as much of `backlog` as the socket takes.
  void flush();
  // Ends the sending, once the backlog is gone. Without `notify` the peer can tell that it was cut.
  void finish(bool notify);
  // The events of loop::Watch that it waits for.
  [[nodiscard]] int awaited(bool reading) const;

  [[nodiscard]] int fd() const { return socket_.get(); }
  [[nodiscard]] std::uint64_t written() const { return written_; }

  enum class Input : std::uint8_t { Open, Notified, Cut, Failed };
  [[nodiscard]] Input input() const { return input_; }
  [[nodiscard]] bool ended() const { return input_ != Input::Open; }
  [[nodiscard]] bool broken() const { return broken_; }
  [[nodiscard]] bool finished() const { return finished_; }

  std::string backlog;

 private:
  bool must_wait(int returned);

  Fd socket_;
  OpenSsl<SSL> session_;
  bool reads_early_ = false;
  int read_awaits_ = loop::Watch::kRead;
  Input input_ = Input::Open;
  bool broken_ = false;  // it takes no more
  bool finished_ = false;
  bool notifying_ = false;
  std::uint64_t written_ = 0;
};

}  // namespace sbx::net
