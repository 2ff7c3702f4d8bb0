// One program in a sandbox, with all that it starts.
#pragma once

#include <functional>
#include <memory>

#include "loop/operation.hpp"
#include "wire/channel.hpp"

namespace sbx::exec {

class Keeper;
class Runner;

struct Launch {
  std::vector<std::string> argv;
  std::vector<std::string> env;  // "NAME=value"
  std::string cwd;
  // Of any kind. They become 0, 1, 2, ...; from 1 with null_stdin; from 3 on a terminal.
  std::vector<Fd> descriptors;
  bool null_stdin = false;
  std::uint16_t rows = 0;
  std::uint16_t cols = 0;
  bool long_lived = false;
  std::string user;  // empty unless the sandbox has an image
};

// A pipe that a sandbox can also open by name, as /dev/stdout, whoever the host is.
Result<FdPair> make_guest_pipe();

// The Runner keeps it, and its callbacks, until it is gone.
class Process : public std::enable_shared_from_this<Process> {
 public:
  struct Callbacks {
    // Optional. The program is running; `terminal` is its master, if it has one.
    std::function<void(Fd terminal)> on_started;
    // Once: the leader has ended, or could not start, or the sandbox closed.
    std::function<void(Result<loop::Ending>)> on_ended;
    // Optional. Once, after on_ended: no descendant is left either.
    loop::Task on_gone;
  };

  Process(std::shared_ptr<Runner> runner, Launch launch, Callbacks callbacks);

  // To the leader's process group, while the leader runs.
  void signal(int number);
  // Ends the leader, with this reason, and every descendant, even after the leader has exited.
  void kill(const std::string& reason, loop::Task done = {});
  // Signals what the leader or its keeper has gained since the moment, with descendants, and first
  // the leader itself if `leader_signal` is not 0. For SIGKILL, `done` waits until they are dead.
  void signal_step(wire::Moment since, int leader_signal, int signal, loop::Task done);

  // Inside the sandbox; 0 before on_started.
  [[nodiscard]] int pid() const { return leader_; }
  [[nodiscard]] bool gone() const { return stage_ == Stage::Gone; }

 private:
  friend class Runner;
  enum class Stage : std::uint8_t { Waiting, Running, Lingering, Killing, Gone };

  void find_keeper();
  void send_start();
  void on_packet(Result<wire::Received> packet);
  bool on_started(wire::Received& packet);
  void on_exited(const wire::Exited& exited);
  void sweep(const std::string& reason);
  void end(Result<loop::Ending> ending);
  void fail(const Error& error);
  void release();
  void finish();

  std::shared_ptr<Runner> runner_;
  Launch launch_;
  Callbacks callbacks_;
  std::shared_ptr<Keeper> keeper_;
  std::vector<loop::Task> after_gone_;
  Stage stage_ = Stage::Waiting;
  int attempts_ = 0;
  int leader_ = 0;
  bool recounted_ = false;
  bool ended_ = false;
  bool judging_ = false;
  double began_ = 0;
  std::uint64_t mark_ = 0;
};

}  // namespace sbx::exec
