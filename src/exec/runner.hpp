// exec owns the host's side of a command in a sandbox: its process, streams and terminal. It may
// include link, and what that includes. Everything here lives on the loop.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "exec/process.hpp"
#include "link/daemon.hpp"
#include "loop/clock.hpp"

namespace sbx::exec {

using Environment = std::map<std::string, std::string>;

// What a sandbox's commands start from. Fixed once the sandbox is claimed, but for `env`, which an
// update of its secrets changes on the loop.
struct Setting {
  Environment env;
  std::string workdir;
  std::string shell;  // the path of bash, or of sh
  std::string user;   // of a command that names none; empty unless the sandbox has an image

  [[nodiscard]] bool has_bash() const { return shell.ends_with("/bash"); }
  [[nodiscard]] bool has_image() const { return !user.empty(); }
  // A relative path starts at the workspace, and "~" is the home. In an image "~" is left for the
  // helper, which can look up the user's home.
  [[nodiscard]] std::string absolute(std::string_view path) const;
  // What to tell the helper when a caller asks for this user, or for none. Without an image that is
  // always empty, and any user but the only one is Unsupported.
  [[nodiscard]] Result<std::string> user_for(const std::string& asked) const;
};

// How the sandbox's limits bear on its commands.
class LimitHooks {
 public:
  virtual ~LimitHooks() = default;
  // A `long_lived` process gets none of the limits that hold only for the moment.
  virtual wire::ProcessLimits limits(bool long_lived) = 0;
  // If the disk was full, measures it anew, says so, and runs `done` later, on the loop.
  virtual bool recount(loop::Task done) = 0;
  // The bytes in use, while the disk is full.
  virtual std::optional<std::uint64_t> full_disk() = 0;
  // Work is about to begin. The value is for `judge`.
  virtual std::uint64_t begin() = 0;
  // Corrects the reason of work that a limit ended. `done` runs on the loop, perhaps at once.
  virtual void judge(std::uint64_t begun, loop::Ending ending,
                     std::function<void(loop::Ending)> done) = 0;
  // Whether any command or background process is left.
  virtual void set_busy(bool busy) = 0;
};

// A caller's request to run something.
struct Command {
  std::optional<std::string> script;
  std::vector<std::string> argv;
  std::string cwd;
  Environment env;
  std::optional<std::string> input;
  std::optional<double> timeout;
  std::uint64_t max_output = 0;
  bool merge_stderr = false;
  bool stream_out = false;
  bool stream_err = false;
  bool open_stdin = false;
  bool block_writer = false;
  std::uint16_t rows = 0;
  std::uint16_t cols = 0;
  bool replace_env = false;  // `env` is the whole environment, and not an addition
  std::string user;          // as the caller gave it, until the runtime applies Setting::user_for
};

// The host's ends of a command's standard streams. Those that it does not have are empty.
struct StandardPipes {
  Fd in;
  Fd out;
  Fd err;
};

// Starts one sandbox's processes, and knows all that are alive.
class Runner : public std::enable_shared_from_this<Runner> {
 public:
  Runner(loop::Loop& loop, std::shared_ptr<link::Daemon> daemon,
         std::shared_ptr<LimitHooks> limit_hooks);
  ~Runner();

  Setting setting;

  // No callback runs before this returns.
  std::shared_ptr<Process> start(Launch launch, Process::Callbacks callbacks);
  // The command's argv, environment and directory. A long script is added to the descriptors, so
  // fill in the standard ones first.
  Status describe(const Command& command, Launch& launch) const;
  // Has a keeper ready for the next start.
  void prepare();
  // Takes the socket of a keeper that the daemon has been asked for, and keeps it ready.
  Status adopt_keeper(Fd socket);

  // Ends the command whose keeper has this pid. False if there is none.
  bool kill_command(int keeper, const std::string& reason);
  // Ends every process in the sandbox, as "killed".
  void kill_all(std::function<void(Status)> done);
  // How often that has been asked for.
  [[nodiscard]] std::uint64_t times_emptied() const { return times_emptied_; }
  // Forgets the keepers that are ready, which are about to die.
  void drop_keepers();
  // Every process fails with `why`.
  void close(const Error& why);

  [[nodiscard]] bool busy() const { return !live_.empty(); }
  [[nodiscard]] loop::Loop& loop() const { return loop_; }
  // What every timeout of its commands goes by.
  [[nodiscard]] const std::shared_ptr<loop::Clock>& clock() const { return clock_; }
  [[nodiscard]] link::Daemon& daemon() const { return *daemon_; }
  [[nodiscard]] LimitHooks& limit_hooks() const { return *limit_hooks_; }

 private:
  friend class Process;
  Result<std::shared_ptr<Keeper>> take_keeper();
  void give_back(const std::shared_ptr<Keeper>& keeper);
  void forget(const std::shared_ptr<Process>& process);

  loop::Loop& loop_;
  std::shared_ptr<loop::Clock> clock_ = std::make_shared<loop::Clock>(loop_);
  std::shared_ptr<link::Daemon> daemon_;
  std::shared_ptr<LimitHooks> limit_hooks_;
  std::vector<std::shared_ptr<Keeper>> idle_;
  std::set<std::shared_ptr<Process>> live_;
  std::uint64_t times_emptied_ = 0;
  std::optional<Error> closed_;
};

}  // namespace sbx::exec
