// A shell or an interpreter as its caller sees it: steps that take turns, on a driver that is
// replaced when it is lost. On the loop only.
#pragma once

#include <deque>
#include <memory>

#include "session/cell.hpp"
#include "session/driver.hpp"
#include "session/holder.hpp"

namespace sbx::session {

// A token that runs `task`, if there is one, when its last copy goes.
std::shared_ptr<void> after_last(loop::Task task);

// Runs a task later, once the sandbox may start processes: a restore ends them all, and a step that
// was waiting must not bring one back while the files are being rewritten.
using TakeTurn = std::function<void(loop::Task)>;

class Session : public std::enable_shared_from_this<Session> {
 public:
  // An empty `user` is the sandbox's own, which a claim may yet change.
  Session(std::shared_ptr<exec::Runner> runner, Kind kind, std::string user,
          std::vector<std::string> preload, TakeTurn take_turn);

  // Starts its processes, if need be. `done` runs once they are ready for a step, or cannot be.
  void warm(std::function<void(Status)> done);
  // Answers with an Outcome. Cancelling is like a timeout.
  void run(exec::Command command, const loop::Reply& reply);
  void interrupt();
  // Ends every process that it ever started, and then runs `done`.
  void close(const Error& why, loop::Task done);

  // The command, as it would start from this shell's directory and exports. Its `user` is set.
  [[nodiscard]] exec::Command place(exec::Command command) const;
  [[nodiscard]] bool closed() const { return closed_.has_value(); }

 private:
  struct Step {
    enum class Stage : std::uint8_t { Waiting, Sent, Running, Finishing };
    enum class Halt : std::uint8_t { None, Interrupt, Timeout, Cancel };

    exec::Command command;
    loop::Reply reply;
    CellReport cell;
    Stage stage = Stage::Waiting;
    Halt halt = Halt::None;
    int attempts = 0;
    bool holder_lost = false;
    enum class Count : std::uint8_t { Stale, Asked, Fresh } count = Count::Stale;  // of the disk
    std::optional<std::uint64_t> full_disk;                                        // as it was sent
    std::unique_ptr<StepPipes> pipes;
    std::weak_ptr<exec::Process> process;
    wire::Moment since;
    std::uint64_t begun = 0;  // the limit hooks' mark
    double sent = 0;
    loop::Deadline deadline;
    loop::Timer escalation;
  };

  // session.cpp: keeping a driver and a holder.
  void advance();
  void start_over_after_restore();
  Result<bool> make_ready();
  bool count_disk(const std::shared_ptr<Step>& step);
  Result<bool> make_driver_ready();
  Result<bool> make_holder_ready();
  void on_frame(Frame frame);
  void on_state(Frame frame);
  void on_driver_ended(Result<loop::Ending> ending);
  void retire_driver();
  void retire_holder(std::shared_ptr<Holder>& holder);
  void remember(const std::weak_ptr<exec::Process>& process);
  [[nodiscard]] Surroundings surroundings(int fallback) const;
  [[nodiscard]] const std::string& user() const;

  // step.cpp: the step at the front of the queue.
  void send(Step& step);
  void on_step_frame(Step& step, Frame frame);
  void retry(Step& step);
  void halt(const std::shared_ptr<Step>& step, Step::Halt why);
  void escalate(Step& step, std::size_t rung);
  void finish(Result<loop::Ending> ending);
  void answer(const std::shared_ptr<Step>& step, Result<loop::Ending> ending);

  std::shared_ptr<exec::Runner> runner_;
  Kind kind_;
  std::string user_;
  std::vector<std::string> preload_;
  TakeTurn take_turn_;
  std::deque<std::shared_ptr<Step>> steps_;
  std::vector<std::function<void(Status)>> warming_;
  loop::Deadline patience_;  // of those in `warming_`

  std::shared_ptr<Driver> driver_;
  std::shared_ptr<Holder> holder_;
  std::shared_ptr<Holder> next_holder_;
  std::vector<Drain> drains_;                            // of retired holders
  std::vector<std::weak_ptr<exec::Process>> processes_;  // with those that linger for their jobs
  enum class Turn : std::uint8_t { Granted, Needed, Asked } turn_ = Turn::Granted;
  int failed_starts_ = 0;
  std::uint64_t times_emptied_ = 0;  // the runner's, when its processes were started
  std::optional<Error> start_failure_;
  bool restarted_ = false;    // and no result has said so yet
  bool jobs_killed_ = false;  // by the last step's timeout
  bool admitted_ = false;     // to the host's descriptors
  // What its steps have added to a disk that was full. A driver is asked not to write, which keeps
  // its state. Once it has written all the same, it makes way for one that cannot.
  std::uint64_t overrun_ = 0;

  // A shell's, after its last step.
  std::optional<std::string> directory_;
  std::optional<std::string> exports_;
  std::optional<Error> closed_;
};

}  // namespace sbx::session
