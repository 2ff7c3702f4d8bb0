// One sandbox, from the pool to its end. On the loop, except where it says otherwise.
#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <memory>

#include "control/principal.hpp"
#include "exec/job.hpp"
#include "limits/limiter.hpp"
#include "loop/workers.hpp"
#include "runtime/profile.hpp"

namespace sbx::runtime {

class Runtime;
// What each feature keeps for a sandbox. Each is defined in its own folder.
struct SandboxRecord;
class SandboxNetwork;
class SandboxSessions;
class SandboxFiles;

// While any copy lasts, the sandbox's directories stay, even if it closes. Released on any thread.
using Hold = std::shared_ptr<void>;

class Sandbox : public pool::Member, public std::enable_shared_from_this<Sandbox> {
 public:
  // Makes one on a worker, and calls back on the loop.
  static void provide(Runtime& runtime, const std::shared_ptr<Profile>& profile,
                      pool::Pool::Provided done);
  Sandbox(Runtime& of, std::shared_ptr<Profile> from, std::string name);

  // Fixed from the claim on, and then for any thread.
  Runtime& runtime;
  const std::shared_ptr<Profile> profile;
  const std::string id;
  const std::string scratch;  // its directory; "tmp" and "var-tmp" in it are /tmp and /var/tmp
  std::vector<Tree> trees;    // the workspace, the home, then the pool's writable paths
  std::vector<isolation::Mount> mounts;  // all but the system's
  std::shared_ptr<link::Daemon> daemon;
  std::shared_ptr<limits::Limiter> limiter;
  std::shared_ptr<exec::Runner> runner;  // of which only `setting` is for any thread
  control::Caller owner;
  ClaimOptions options;
  std::string host_path;  // where its workspace was on the host: its `directory`, or its parent's
  std::vector<isolation::Entry> links;  // from there to the workdir
  std::vector<isolation::Mount>
      project_mounts;  // what its directory's files needed; forks get them
  std::vector<std::string> warnings;
  bool warm = false;
  double created = 0;
  std::shared_ptr<SandboxRecord> record;
  std::shared_ptr<SandboxNetwork> network;
  std::shared_ptr<SandboxSessions> sessions;
  std::shared_ptr<SandboxFiles> files;

  // From any thread. Null while it runs.
  [[nodiscard]] const char* close_reason() const { return close_reason_; }
  [[nodiscard]] Error closed_error() const;
  [[nodiscard]] Json describe() const;

  enum class Turn : std::uint8_t {
    Now,        // touches no file and starts nothing
    Shared,     // waits while an exclusive one has its turn, or is next
    Exclusive,  // waits for all other holds
  };
  // From any thread. Runs `work` on the loop when its turn comes, which lasts as long as the Hold.
  // Fails `reply` if the sandbox is closed, or the caller cancels or is revoked, before then.
  void submit(const loop::Reply& reply, Turn turn, std::function<void(Hold)> work);
  // The same, on one of these workers. An error that `work` returns fails `reply`.
  void submit(const loop::Reply& reply, Turn turn, loop::Workers& workers,
              std::function<Status()> work);
  Hold hold();

  // On a worker: writes those of `links` that lie in /tmp or /var/tmp.
  Status write_temporary_links() const;

  // It has left the pool, and holds a place under the pool's limit until it closes.
  void leave_pool() { stage_ = Stage::Binding; }
  // The claim is complete.
  void open();
  // `done` runs once its processes and its scratch directory are gone.
  void close(const char* reason, loop::Task done = {});
  void discard() override { close("requested"); }
  // For a member that died during a claim: the claim keeps its place, and takes another.
  void disown() { stage_ = Stage::Ready; }

  // Spawned commands: all that run, and the last few that ended.
  void remember(std::shared_ptr<exec::Job> job);
  [[nodiscard]] const std::list<std::shared_ptr<exec::Job>>& jobs() const { return jobs_; }
  std::string next_job_id() { return "p" + std::to_string(++jobs_started_); }

 private:
  enum class Stage : std::uint8_t { Ready, Binding, Open };
  struct Waiting {
    loop::Reply reply;
    Turn turn;
    std::function<void(Hold)> work;
  };

  [[nodiscard]] Json describe_options() const;
  Status make();
  Status make_scratch(const isolation::Entry& machine_id);
  Status fill_writable(const Tree& tree, const isolation::Entry& machine_id);
  Status connect();
  void take_turns();
  void note_activity(const loop::Reply& reply);
  void restart_idle_timer();
  void tear_down();

  Stage stage_ = Stage::Ready;
  Fd first_keeper_;  // from `make` to `connect`
  std::atomic<const char*> close_reason_ = nullptr;
  std::string crash_;  // set before close_reason_
  std::list<Waiting> waiting_;
  std::size_t holds_ = 0;
  bool exclusive_ = false;
  bool tearing_down_ = false;
  bool gone_ = false;
  std::vector<loop::Task> after_gone_;
  std::size_t calls_ = 0;  // in flight; counted only with an idle timeout
  loop::Timer idle_timer_;
  loop::Timer life_timer_;
  std::list<std::shared_ptr<exec::Job>> jobs_;
  std::uint64_t jobs_started_ = 0;
};

}  // namespace sbx::runtime
