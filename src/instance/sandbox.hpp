// instance owns one sandbox, from its making to its end: its state, its queue of calls, its claim
// and its snapshots. It may include any folder but runtime and helper.
#pragma once

#include <atomic>
#include <list>
#include <memory>

#include "control/principal.hpp"
#include "exec/job.hpp"
#include "instance/call_queue.hpp"
#include "instance/file_watch.hpp"
#include "instance/network.hpp"
#include "instance/pool_template.hpp"
#include "limits/limiter.hpp"
#include "session/sessions.hpp"
#include "volumes/volumes.hpp"

namespace sbx::instance {

struct StoredFiles;

// A sandbox's share of its tenant's quotas, which it holds until it is gone.
struct Account {
  control::Permit permit;
  std::optional<double> allocation;  // the claim's seconds, until the first command has ended
};

// On the loop, except where it says otherwise.
class Sandbox : public pool::Member, public std::enable_shared_from_this<Sandbox> {
 public:
  // Makes one on a worker, and calls back on the loop. It is a member of the pool, unless `own`
  // gives it an image in place of the pool's root.
  static void provide(Services& services, const std::shared_ptr<PoolTemplate>& pool,
                      std::optional<volumes::ImageStart> own, pool::Pool::Provided done);
  Sandbox(Services& services, std::shared_ptr<PoolTemplate> pool, std::string id);

  // ---- Its claim
  // It leaves the pool for this caller, and holds a place under the pool's limit until it is gone.
  void assign(control::Caller owner, config::ClaimOptions options, bool warm);
  // For a member that died during a claim: the claim keeps the place, and takes another.
  void give_up_place() { has_place_ = false; }
  void open(std::shared_ptr<Account> account);

  // ---- Calls
  // From any thread: CallQueue::submit, on the loop. A call keeps the sandbox from being idle.
  void submit(const loop::Reply& reply, Turn turn, std::function<void(Hold)> work);
  // The same, with `work` on one of these workers. An error that it returns fails `reply`.
  void submit(const loop::Reply& reply, Turn turn, loop::Workers& workers,
              std::function<Status()> work);
  // The second half of that, for work that has its Hold.
  void work_on(const loop::Reply& reply, loop::Workers& workers, Hold held,
               std::function<Status()> work);
  // The same as the first, for work that starts a command or a step. Busy while it is paused.
  void submit_command(const loop::Reply& reply, std::function<void()> work);
  Hold hold() { return calls_->hold(); }
  Hold keep() { return calls_->keep(); }

  // ---- Changes while it runs (changes.cpp). On a worker.
  // Gives it its claim's network and secrets.
  Status open_network();
  // Whole or not at all: see ClaimOptions::updated. With its first secret it needs a turn.
  Status update(const config::ClaimOptions& changes);
  // In an exclusive turn.
  Status set_paused(bool paused);
  // In an exclusive turn, after a restore has put back files of its image's root.
  Status renew_trust();
  // These three from any thread.
  [[nodiscard]] bool has_authority() const { return has_authority_; }
  [[nodiscard]] bool paused() const { return paused_; }
  [[nodiscard]] std::shared_ptr<const config::ClaimOptions> options() const;
  // On the loop: gives later commands the variables that its options call for.
  void compose_environment();

  // ---- Its end
  // Ends its processes and fails its calls. `done` runs once they and its scratch directory are
  // gone.
  void close(const char* reason, loop::Task done = {});
  void discard() override { close("requested"); }
  // From any thread. Null until it closes.
  [[nodiscard]] const char* close_reason() const { return close_reason_; }
  [[nodiscard]] Error closed_error() const;

  // ---- Fixed once it is open, and then for any thread
  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] const PoolTemplate& pool() const { return *pool_; }
  [[nodiscard]] const control::Caller& owner() const { return owner_; }
  [[nodiscard]] bool warm() const { return warm_; }
  // Seconds since the epoch; 0 for one that never opened.
  [[nodiscard]] double created() const { return created_; }
  [[nodiscard]] Services& services() const { return services_; }

  // ---- Its parts. Each says which threads may use it.
  [[nodiscard]] const volumes::Volumes& volumes() const { return volumes_; }
  [[nodiscard]] volumes::Volumes& volumes() { return volumes_; }
  [[nodiscard]] const std::shared_ptr<link::Daemon>& daemon() const { return daemon_; }
  [[nodiscard]] limits::Limiter& limiter() const { return *limiter_; }
  // Its `setting` is for any thread once the sandbox is open.
  [[nodiscard]] exec::Runner& runner() const { return *runner_; }
  // On a worker: runs `work` with power over the files and processes of all its users.
  Status as_owner(const std::function<Status()>& work) const;
  // For a worker, with no caller to cancel it. `user` is as for files::Files.
  [[nodiscard]] files::Files files(std::string user) const;
  // Null unless it is open.
  [[nodiscard]] Account* account() const { return account_.get(); }
  // Made at first use, unless the claim brings one.
  StoredFiles& stored_files();
  void adopt_stored_files(std::shared_ptr<StoredFiles> files) { stored_files_ = std::move(files); }
  session::Sessions& sessions();
  void close_sessions(const Error& why);
  // On a worker. Opens it at first use.
  Result<net::Network*> network();
  Result<net::Traffic> traffic() const;
  // From any thread, as a command starts. The result, if not empty, lists what was refused since.
  [[nodiscard]] std::function<std::vector<std::string>()> note_denials() const;

  // Spawned commands: all that run, and the last few that ended.
  void remember(std::shared_ptr<exec::Job> job);
  [[nodiscard]] const std::list<std::shared_ptr<exec::Job>>& jobs() const { return jobs_; }
  std::string next_job_id() { return "p" + std::to_string(++jobs_started_); }

  // Gives its id.
  Result<std::string> add_watch(std::shared_ptr<FileWatch> watch);
  // Null if there is none.
  [[nodiscard]] std::shared_ptr<FileWatch> find_watch(const std::string& id) const;
  void close_watch(const std::string& id);

  // From any thread: a place for one of its file writers, for as long as the result is kept.
  Result<std::shared_ptr<void>> admit_writer();

 private:
  enum class State : std::uint8_t { Starting, Ready, Claiming, Open, Closing, Gone };

  // provision.cpp
  Status make(std::optional<volumes::ImageStart> own);
  Status connect();
  void tear_down();

  // changes.cpp
  Status set_access(const net::Access& access);
  void set_options(config::ClaimOptions options);
  // Runs `task`, which starts a process, in a shared turn that is not in a pause.
  void take_running_turn(loop::Task task);

  void start_timers();
  void note_activity(const loop::Reply& reply);
  void restart_idle_timer();
  void close_unless_visited(double idle_timeout);

  Services& services_;
  const std::shared_ptr<PoolTemplate> pool_;
  const std::string id_;
  State state_ = State::Starting;
  bool has_place_ = false;
  std::atomic<const char*> close_reason_ = nullptr;
  std::string crash_;  // set before close_reason_
  std::vector<loop::Task> after_gone_;

  control::Caller owner_;
  mutable std::mutex options_mutex_;
  std::shared_ptr<const config::ClaimOptions> options_;  // replaced only on the loop
  std::mutex updating_;
  exec::Environment trust_;  // from its first secret on; changed only under `updating_`
  std::atomic<bool> has_authority_ = false;
  std::atomic<bool> paused_ = false;
  std::vector<loop::Task> after_pause_;
  bool warm_ = false;
  double created_ = 0;
  double opened_at_ = 0;  // monotonic
  std::shared_ptr<Account> account_;

  volumes::Volumes volumes_;
  Fd first_keeper_;  // from `make` to `connect`
  std::shared_ptr<link::Daemon> daemon_;
  std::shared_ptr<limits::Limiter> limiter_;
  std::shared_ptr<exec::Runner> runner_;
  std::shared_ptr<session::Sessions> sessions_;
  std::shared_ptr<StoredFiles> stored_files_;
  SandboxNetwork network_;

  const std::shared_ptr<CallQueue> calls_;
  std::atomic<std::size_t> calls_in_flight_ = 0;
  std::atomic<bool> has_idle_timeout_ = false;
  loop::Timer idle_timer_;
  loop::Timer life_timer_;
  std::list<std::shared_ptr<exec::Job>> jobs_;
  std::uint64_t jobs_started_ = 0;
  std::map<std::string, std::shared_ptr<FileWatch>> watches_;
  std::uint64_t watches_opened_ = 0;
  std::atomic<std::size_t> open_writers_ = 0;
};

}  // namespace sbx::instance
