// runtime turns a caller's call into work for the other layers. It owns the table of operations,
// their handlers in api/, the gate, and the lists of pools and sandboxes. It may include any folder
// but helper.
//
// Calls arrive on callers' threads, pass the gate there, and go on to the loop, which owns every
// pool and sandbox. What may block goes to a worker.
#pragma once

#include <atomic>
#include <condition_variable>
#include <set>
#include <shared_mutex>

#include "instance/services.hpp"
#include "runtime/call.hpp"

namespace sbx::runtime {

class Gate;

// For any thread, except where it says otherwise. Only handles own it, so it is never closed or
// destroyed on one of its own threads.
class Runtime final : instance::Observer {
 public:
  static Result<std::shared_ptr<Runtime>> open(const char* state_dir, config::Config config);
  ~Runtime() override;
  // Blocks until every sandbox, thread and descriptor is gone.
  void close();
  [[nodiscard]] bool closing() const { return services_.closing; }

  // The way in: passes the gate, then has `start` begin the work. The runtime cannot close
  // meanwhile.
  Result<std::shared_ptr<loop::Operation>> enter(const control::Caller& caller,
                                                 const Operation& operation,
                                                 std::shared_ptr<Sandbox> sandbox,
                                                 const std::function<Status(const Call&)>& start);
  // For a close that could not enter, because the sandbox or the runtime is closing already: an
  // operation that ends once the sandbox is gone.
  std::shared_ptr<loop::Operation> join_closing(std::shared_ptr<Sandbox> sandbox);
  // Null gives the operator.
  Result<control::Caller> authenticate(const char* token);

  // Open sandboxes, oldest first.
  std::vector<std::shared_ptr<Sandbox>> sandboxes() const;
  Result<std::shared_ptr<Sandbox>> find_sandbox(const control::Principal& caller,
                                                const std::string& id) const;
  std::vector<std::shared_ptr<instance::PoolTemplate>> pools() const;
  // Blocks, so not on the loop.
  Status add_pool(config::PoolConfig config);
  // On the loop.
  Status remove_pool(const std::string& name);

  instance::Services& services() { return services_; }
  const volumes::State& state() const { return services_.state; }
  const config::Config& config() const { return services_.config; }
  loop::Loop& loop() const { return *services_.loop; }
  const std::shared_ptr<loop::Loop>& shared_loop() const { return services_.loop; }
  link::Launcher& launcher() const { return *services_.launcher; }
  instance::Checkpoints& checkpoints() const { return *services_.checkpoints; }
  loop::Workers& workers() { return services_.workers; }
  loop::Workers& long_workers() { return services_.long_workers; }
  Gate& gate() const { return *gate_; }

 private:
  explicit Runtime(config::Config config);
  Status start(const char* state_dir);

  void on_started(std::shared_ptr<Sandbox> sandbox) override;
  void on_opened(std::shared_ptr<Sandbox> sandbox) override;
  void on_closing(const Sandbox& sandbox) override;
  void on_ended(Sandbox& sandbox) override;
  void on_gone(Sandbox& sandbox) override;
  net::Observer network_observer(const Sandbox& sandbox) override;

  instance::Services services_;
  std::unique_ptr<Gate> gate_;
  std::once_flag closed_;
  std::shared_mutex entrance_;

  mutable std::mutex mutex_;
  std::condition_variable emptied_;
  std::map<std::string, std::shared_ptr<instance::PoolTemplate>> pools_;
  std::map<std::string, std::shared_ptr<Sandbox>> open_;
  std::set<std::shared_ptr<Sandbox>> all_;
};

}  // namespace sbx::runtime
