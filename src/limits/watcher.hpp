// The one thread that samples every working sandbox of a runtime. It sleeps while none works.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "link/loop.hpp"

namespace sbx::limits {

class Watcher {
 public:
  // Returns the seconds until its next turn, or a negative number for no more.
  using Sampler = std::function<double()>;

  static Result<std::unique_ptr<Watcher>> start();
  ~Watcher();

  // Gives `key` a turn within that time, unless it has one sooner. From any thread.
  void schedule(const void* key, double seconds, Sampler sampler);
  // Runs a task ahead of every turn.
  void post(link::Task task);

 private:
  Watcher() = default;
  void run();

  struct Turn {
    double due;
    Sampler sampler;
  };
  std::mutex mutex_;
  std::condition_variable wake_;
  std::map<const void*, Turn> turns_;
  std::deque<link::Task> tasks_;
  double wakes_at_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace sbx::limits
