// The only way the library starts a thread, and what it needs to work on a caller's.
#pragma once

#include <array>
#include <csignal>
#include <functional>
#include <thread>

#include "base/result.hpp"

namespace sbx {

// The thread blocks every signal, so the host's handlers never run on it and a broken pipe is only
// an EPIPE. `name` has at most 15 characters. `body` must not throw.
Result<std::thread> start_thread(const char* name, std::function<void()> body);

// Blocks every signal on this thread, while it lasts.
class BlockedSignals {
 public:
  BlockedSignals();
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals();

 private:
  sigset_t before_{};
};

// With signals blocked, after an EPIPE: takes back the SIGPIPE that came with it.
void forget_broken_pipe();

// This thread's processors, scheduling policy and priority, as bytes to compare.
using Scheduling = std::array<char, 192>;
Scheduling own_scheduling();

// The bytes below this frame. 0 on a stack that is not the thread's own, as a coroutine's is.
std::size_t stack_left();

}  // namespace sbx
