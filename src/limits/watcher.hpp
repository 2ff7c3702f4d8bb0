// The one thread that samples every working sandbox of a runtime. It sleeps while none works.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "loop/workers.hpp"

namespace sbx::limits {

class Watcher {
 public:
  // Returns the seconds until its next turn, or a negative number for no more.
  using Sampler = std::function<double()>;

  static Result<std::unique_ptr<Watcher>> start();
  ~Watcher();

  // Gives `key` a turn within that time, unless it has one sooner. From any thread.
  void schedule(const void* key, double seconds, Sampler sampler);
  // For measuring disk, which takes as long as a sandbox cares to make it.
  loop::Workers& surveyors() { return surveyors_; }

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
  loop::Workers surveyors_{"sbx-survey", 2};
  double wakes_at_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace sbx::limits
