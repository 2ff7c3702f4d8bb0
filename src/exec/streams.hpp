// The host's ends of a command's pipes.
#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "loop/operation.hpp"

namespace sbx::exec {

// Reads a pipe or a terminal as data comes.
class Inlet {
 public:
  // The sink may pause the inlet, but not destroy it.
  using Sink = std::function<void(std::string_view)>;

  Status open(loop::Loop& loop, Fd fd, Sink sink);
  void pause(bool paused) { watch_.want(paused ? 0 : loop::Watch::kRead); }
  // Reads what has been written so far, paused or not. Another writer cannot keep it going.
  void drain();
  // From now on drops what comes, at a pace that leaves the loop free.
  void discard();
  // The opposite.
  void deliver(Sink sink);
  void close();

 private:
  std::size_t read_once();

  loop::Loop* loop_ = nullptr;
  Fd fd_;
  loop::Watch watch_;
  loop::Timer rest_;
  Sink sink_;
  std::uint64_t total_ = 0;
};

// Writes to a pipe or a terminal, as fast as it takes data.
class Outlet {
 public:
  using Done = std::function<void(Status)>;

  void open(loop::Loop& loop, Fd fd);
  // `done` may be empty. It gets EPIPE if the reader has gone.
  void write(std::string data, Done done);
  // Closes once all is written.
  void finish();
  void close();
  [[nodiscard]] int fd() const { return fd_.get(); }

 private:
  struct Pending {
    std::string data;
    Done done;
  };
  void flush();

  loop::Loop* loop_ = nullptr;
  Fd fd_;
  loop::Watch watch_;
  std::deque<Pending> pending_;
  std::size_t written_ = 0;  // of the first
  bool finishing_ = false;
};

// Keeps the head and the tail of a stream, `limit` bytes in all.
class OutputBuffer {
 public:
  explicit OutputBuffer(std::uint64_t limit = 0) : limit_(limit) {}
  void append(std::string_view data);
  loop::Output take();
  [[nodiscard]] std::uint64_t total() const { return total_; }

 private:
  std::uint64_t limit_;
  std::uint64_t total_ = 0;
  std::string head_;
  std::string tail_;  // a ring once it is full
  std::size_t oldest_ = 0;
};

// One stream of a command that someone waits for: kept within bounds, and streamed if asked.
class Capture : public std::enable_shared_from_this<Capture> {
 public:
  // It drops what comes until `begin`.
  static Result<std::shared_ptr<Capture>> open(loop::Loop& loop, Fd pipe);
  // With `stream`, all of it also goes to the caller, in whole characters and at the caller's pace.
  void begin(std::uint64_t limit, loop::Stream which, std::optional<loop::Reply> stream);
  // All that was written before now. What background writers add later is dropped, for as long as
  // this object is kept.
  loop::Output finish();

 private:
  void accept(std::string_view data);
  void send();

  loop::Loop* loop_ = nullptr;
  Inlet inlet_;
  OutputBuffer buffer_;
  loop::Stream which_ = loop::Stream::None;
  std::optional<loop::Reply> stream_;
  std::string unsent_;  // a batch, or the start of a character
  loop::Timer batch_timer_;
  bool paused_ = false;
};

}  // namespace sbx::exec
