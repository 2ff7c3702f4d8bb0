// Threads for looking at sandboxes. A look takes as long as its sandbox cares to make it, so one
// that finds every thread busy gets a thread of its own, which ends once it is no longer needed.
#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>

#include "loop/loop.hpp"

namespace sbx::limits {

class Crew {
 public:
  Crew() = default;
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  // Finishes what is posted.
  ~Crew();

  // Starts the one thread that stays, so that work is done even when no other can be had.
  Status start();
  // From any thread.
  void post(loop::Task task);

 private:
  Status add_thread(bool stays);
  void work(bool stays);

  std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable left_;
  std::deque<loop::Task> tasks_;
  std::list<std::thread> threads_;
  std::thread ended_;  // the last that left, which the next one joins
  std::size_t idle_ = 0;
  bool stopping_ = false;
};

}  // namespace sbx::limits
