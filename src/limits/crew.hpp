// Threads for measuring sandboxes. That takes as long as a sandbox cares to make it, so a thread
// that one holds is made up for by another, which ends once it is no longer needed.
#pragma once

#include <condition_variable>
#include <ctime>
#include <deque>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include "base/result.hpp"
#include "loop/loop.hpp"

namespace sbx::limits {

class Crew {
 public:
  explicit Crew(const char* name) : name_(name) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() { stop(); }

  // Starts the one thread that stays, so that work is done even when no other can be had.
  Status start();
  // Finishes what is posted.
  void stop();
  // From any thread. Both say whether some task has no thread yet. While one has none, call `tend`
  // now and then.
  [[nodiscard]] bool post(loop::Task task);
  [[nodiscard]] bool tend();

 private:
  struct Member {
    std::thread thread;
    pid_t id = 0;
    clockid_t clock = CLOCK_MONOTONIC;  // of its processor time
    std::optional<double> began;        // its present task
    double spent_before = 0;

    [[nodiscard]] double spent() const;
    [[nodiscard]] bool waits_in_kernel() const;
  };
  using Members = std::list<Member>;
  [[nodiscard]] bool is_held(const Member& member) const;
  bool reinforce();
  Status add_member();
  void work(Members::iterator self);

  const char* name_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable left_;
  std::deque<loop::Task> tasks_;
  Members members_;
  std::thread ended_;  // the last that left, which the next one joins
  bool stopping_ = false;
};

}  // namespace sbx::limits
