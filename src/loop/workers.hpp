// A few threads for work that may block, which the loop must never do.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "loop/loop.hpp"

namespace sbx::loop {

class Workers {
 public:
  // Threads start when they are first needed, up to `most`.
  Workers(const char* name, std::size_t most) : name_(name), most_(most) {}
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { stop(); }

  // From any thread. Fails once stopped, or if no thread at all can be had.
  Status post(Task task);
  // Finishes what is posted, and joins the threads.
  void stop();

 private:
  void work();

  const char* name_;
  std::size_t most_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Task> tasks_;
  std::vector<std::thread> threads_;
  std::size_t idle_ = 0;
  bool stopped_ = false;
};

// Runs `work` on one of the workers, and then `done` on the loop. Both are destroyed there.
void offload(Loop& loop, Workers& workers, std::function<Status()> work,
             std::function<void(Status)> done);

}  // namespace sbx::loop
