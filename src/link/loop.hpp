// link owns the runtime's threads, its operations, and the connections to the launcher and to each
// daemon. It may include wire, isolation and base.
//
// One thread runs the loop. A Watch or a Timer, and whatever holds one, is made, used and destroyed
// on that thread only; any of them may be destroyed inside its own callback.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/result.hpp"

struct uv_loop_s;
struct uv_async_s;

namespace sbx::link {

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
  // Runs `task` on the loop and waits for it. Not from the loop's own thread.
  bool call(const Task& task);
  // Runs what is posted, then joins the thread. Every Watch and Timer must be gone by then.
  void stop();

 private:
  friend class Watch;
  friend class Timer;
  Loop();
  void run_posted();

  std::unique_ptr<uv_loop_s> loop_;
  std::unique_ptr<uv_async_s> wake_;
  std::thread thread_;
  std::mutex mutex_;
  std::vector<Task> posted_;
  bool stopping_ = false;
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

}  // namespace sbx::link
