// A few threads for work that may block, which the loop must never do.
//
// Tenants take turns. A tenant's tasks start in the order of their posting, and a free thread goes
// to the waiting tenant that has the fewest running. No task is ever interrupted, so that alone
// would leave one tenant's long tasks on every thread. Hence the spare threads, which a tenant gets
// only while it has nothing running.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <list>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "loop/loop.hpp"

namespace sbx::loop {

class Workers {
 public:
  // Threads start when they are first needed. The `usual` ones stay, and the `spare` ones end as
  // soon as they are idle.
  Workers(const char* name, std::size_t usual, std::size_t spare = 0)
      : name_(name), usual_(usual), spare_(spare) {}
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { stop(); }

  // From any thread. Fails once stopped, or if no thread at all can be had. A task with no tenant
  // may have any thread, spare or not, and none that is posted later starts before it.
  Status post(Task task, const std::string& tenant = {});
  // Finishes what is posted, and joins the threads.
  void stop();

 private:
  struct Posted {
    Task task;
    std::uint64_t number;
  };
  // The tasks of a tenant that has any.
  struct Lane {
    std::string tenant;
    std::deque<Posted> waiting = {};
    std::size_t running = 0;
  };
  using Lanes = std::list<Lane>;

  void work();
  // These need `mutex_`.
  Status add_thread();
  void start_next();
  void finish(Lanes::iterator lane);
  std::thread retire();

  const char* name_;
  const std::size_t usual_;
  const std::size_t spare_;
  std::mutex mutex_;
  std::condition_variable wake_;
  Lanes lanes_;                                           // the one whose turn is next comes first
  std::deque<std::pair<Task, Lanes::iterator>> started_;  // for the next idle threads to take
  std::size_t running_ = 0;                               // with those
  std::uint64_t posts_ = 0;
  std::vector<std::thread> threads_;
  std::thread retired_;  // the last spare one that ended, until it is joined
  bool stopped_ = false;
};

// Runs `work` on one of the workers, and then `done` on the loop. Both are destroyed there.
void offload(Loop& loop, Workers& workers, std::function<Status()> work,
             std::function<void(Status)> done, const std::string& tenant = {});

}  // namespace sbx::loop
