// runtime owns the configuration, and ties the other layers together: it turns a caller's call into
// work for them. It may include any folder but helper.
//
// Calls arrive on callers' threads, pass the gate there, and go on to the loop, which owns every
// pool and sandbox. What may block goes to a worker.
#pragma once

#include <atomic>
#include <condition_variable>
#include <set>
#include <shared_mutex>

#include "limits/watcher.hpp"
#include "link/launcher.hpp"
#include "loop/workers.hpp"
#include "runtime/call.hpp"
#include "runtime/sandbox.hpp"
#include "runtime/state.hpp"
#include "volumes/shared_etc.hpp"

namespace sbx::net {
class Service;
}

namespace sbx::runtime {

class Checkpoints;
class Gate;

// For any thread, except where it says otherwise. Only handles own it, so it is never closed or
// destroyed on one of its own threads.
class Runtime {
 public:
  static Result<std::shared_ptr<Runtime>> open(const char* state_dir, Config config);
  ~Runtime();
  // Blocks until every sandbox, thread and descriptor is gone.
  void close();
  [[nodiscard]] bool closing() const { return closing_; }

  // The way in: passes the gate, then has `start` begin the work. The runtime cannot close
  // meanwhile.
  Result<std::shared_ptr<loop::Operation>> enter(const control::Caller& caller,
                                                 const Operation& operation,
                                                 std::shared_ptr<Sandbox> sandbox,
                                                 const std::function<Status(const Call&)>& start);
  // Null gives the operator.
  Result<control::Caller> authenticate(const char* token);

  // Open sandboxes, oldest first.
  std::vector<std::shared_ptr<Sandbox>> sandboxes() const;
  Result<std::shared_ptr<Sandbox>> find_sandbox(const control::Principal& caller,
                                                const std::string& id) const;
  std::vector<std::shared_ptr<Profile>> profiles() const;
  // Blocks, so not on the loop.
  Status add_pool(PoolConfig config);
  // On the loop.
  Status remove_pool(const std::string& name);

  // On the loop; for Sandbox. Each is adopted, perhaps published and withdrawn, and then forgotten.
  void adopt(std::shared_ptr<Sandbox> sandbox);
  void publish(std::shared_ptr<Sandbox> sandbox);
  void withdraw(const Sandbox& sandbox);
  void forget(Sandbox& sandbox);

  // Runs `work` on one of these workers, and then `done` on the loop.
  void offload(loop::Workers& workers, std::function<Status()> work,
               std::function<void(Status)> done);
  // A new directory that belongs to the sandboxes' user.
  Status make_sandbox_directory(const std::string& path, mode_t mode) const;
  // "default", "debug" or "set-id", compiled at first use.
  Result<std::string> filter(const std::string& name);

  const Config& config() const { return config_; }
  const State& state() const { return state_; }
  const link::Identity& identity() const { return identity_; }
  loop::Loop& loop() const { return *loop_; }
  const std::shared_ptr<loop::Loop>& shared_loop() const { return loop_; }
  link::Launcher& launcher() const { return *launcher_; }
  limits::Watcher& watcher() const { return *watcher_; }
  Gate& gate() const { return *gate_; }
  Checkpoints& checkpoints() const { return *checkpoints_; }
  volumes::SharedEtc& etc() const { return *etc_; }
  net::Service& network() const { return *network_; }
  // Apart, so that neither a long checkpoint nor a burst of claims can hold up a small read.
  loop::Workers& workers() { return workers_; }
  loop::Workers& long_workers() { return long_workers_; }
  loop::Workers& starters() { return starters_; }
  loop::Workers& cleaners() { return cleaners_; }

 private:
  explicit Runtime(Config config);
  Status start(const char* state_dir);

  const Config config_;
  State state_;
  link::Identity identity_;
  std::shared_ptr<loop::Loop> loop_;
  std::unique_ptr<link::Launcher> launcher_;
  std::unique_ptr<limits::Watcher> watcher_;
  std::unique_ptr<Gate> gate_;
  std::unique_ptr<Checkpoints> checkpoints_;
  std::unique_ptr<volumes::SharedEtc> etc_;
  std::unique_ptr<net::Service> network_;
  loop::Workers workers_{"sbx-work", 3};
  loop::Workers long_workers_{"sbx-long", 3};
  loop::Workers starters_{"sbx-start", 2};
  loop::Workers cleaners_{"sbx-clean", 2};

  std::atomic<bool> closing_ = false;
  std::once_flag closed_;
  std::shared_mutex entrance_;

  mutable std::mutex mutex_;
  std::condition_variable emptied_;
  std::map<std::string, std::shared_ptr<Profile>> profiles_;
  std::map<std::string, std::shared_ptr<Sandbox>> open_;
  std::set<std::shared_ptr<Sandbox>> all_;
  std::map<std::string, std::string> filters_;
};

}  // namespace sbx::runtime
