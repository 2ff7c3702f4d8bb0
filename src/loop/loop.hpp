// loop owns the runtime's threads and its operations in flight. It may include base.
//
// One thread at a time runs the loop: its own, or a caller that has borrowed it while it was idle.
// Waking another thread costs more than most of what the loop does, and a caller that starts its
// own command and waits for it there saves two such wake-ups. A Watch or a Timer, and whatever
// holds one, is made, used and destroyed on the loop only; any of them may be destroyed inside its
// own callback.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "base/fd.hpp"
#include "base/thread.hpp"

struct uv_loop_s;
struct uv_async_s;

namespace sbx::loop {

using Task = std::function<void()>;

// An exception must not unwind through libuv, or end the host. What it interrupts is an operation,
// which fails by itself when its last owner goes.
template <class Callable>
void contain(const Callable& callable) noexcept {
  try {
    callable();
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

class Loop {
 public:
  static Result<std::unique_ptr<Loop>> start();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop();

  // From any thread. Tasks run in order. False, and dropped, once the loop has stopped.
  bool post(Task task);
  // The same, but at once and on this thread if the loop is idle. The caller must hold no lock that
  // the loop's work takes.
  bool dispatch(Task task);
  // Runs `task` on the loop and waits for it. Not from the loop.
  bool call(const Task& task);
  // In place of the first part of a wait, if the loop is idle: runs it on this thread, until
  // `ready` or for part of the time. Whoever makes `ready` true then calls `nudge`.
  void run_until(const std::function<bool()>& ready, double seconds);
  void nudge();
  // Runs what is posted, then joins the thread. Every Watch and Timer must be gone by then.
  void stop();

  // In a test build, ends the process unless this thread is running the loop.
  void assert_current() const;

  // On the loop: room to read into, for the length of one callback.
  static constexpr std::size_t kBufferSize = 256 << 10;
  std::span<char> buffer();

 private:
  friend class Watch;
  friend class Timer;
  class Loan;
  Loop();
  void serve();
  void work();
  void run_posted();
  double idle_time();
  void set_alarm();
  Status listen(int operation, std::uint32_t events);
  bool close_if_drained();
  void close();

  std::unique_ptr<uv_loop_s> loop_;
  std::unique_ptr<uv_async_s> wake_;
  Fd bell_;   // what its own thread sleeps on: libuv's events, and the alarm
  Fd alarm_;  // for libuv's next timer
  std::thread thread_;
  const Scheduling scheduling_ = own_scheduling();  // which its thread inherits

  std::mutex turn_;  // held by whoever runs the loop
  double alarm_at_ = 0;
  bool watches_changed_ = false;
  bool stopping_ = false;
  struct Buffer;
  std::unique_ptr<Buffer> buffer_;

  std::mutex mutex_;
  std::vector<Task> posted_;
  bool stopped_ = false;
};

// Level-triggered readiness of a descriptor, which it makes non-blocking. Destroy the Watch before
// closing the descriptor; one descriptor has at most one.
class Watch {
 public:
  static constexpr int kRead = 1;
  static constexpr int kWrite = 2;
  // An error or a hang-up shows as every wanted event: the next read or write tells which.
  using Callback = std::function<void(int events)>;

  Watch() = default;
  static Result<Watch> open(Loop& loop, int fd, int events, Callback callback);
  // 0 pauses it. Does nothing on an empty Watch.
  void want(int events);
  void reset() { state_.reset(); }
  explicit operator bool() const { return state_ != nullptr; }

 private:
  struct State;
  struct Closer {
    void operator()(State* state) const;
  };
  std::unique_ptr<State, Closer> state_;
};

// Fires once, no earlier than asked, to the millisecond.
class Timer {
 public:
  // Replaces what was pending.
  void start(Loop& loop, double seconds, Task task);
  void stop() { state_.reset(); }
  [[nodiscard]] bool pending() const;

 private:
  struct State;
  struct Closer {
    void operator()(State* state) const;
  };
  std::unique_ptr<State, Closer> state_;
};

}  // namespace sbx::loop
