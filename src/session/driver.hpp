// One process of a shell or an interpreter, and the channel to it.
#pragma once

#include <functional>
#include <memory>

#include "exec/runner.hpp"
#include "session/protocol.hpp"

namespace sbx::session {

// Where a process starts, with what, and as whom.
struct Surroundings {
  std::string cwd;
  exec::Environment env;
  std::string user;
  bool read_only = false;  // it may not write to files at all, and cannot undo that
};

class Driver : public std::enable_shared_from_this<Driver> {
 public:
  // Neither runs once the Driver is gone, and either may drop it.
  struct Callbacks {
    std::function<void(Frame)> on_frame;
    // After its last frame. An error if it was never ready.
    std::function<void(Result<loop::Ending>)> on_ended;
  };

  static Result<std::shared_ptr<Driver>> start(exec::Runner& runner, Kind kind,
                                               const std::vector<std::string>& preload,
                                               Surroundings surroundings, Callbacks callbacks);

  [[nodiscard]] bool ready() const { return ready_; }
  // Whether it has started a step, and so has a state to lose.
  [[nodiscard]] bool used() const { return used_; }
  // In the sandbox, when it last became ready.
  [[nodiscard]] std::int32_t newest_pid() const { return newest_pid_; }
  // Whether an interpreter that started before the claim can still become what a fresh one is.
  [[nodiscard]] bool fits(const exec::Runner& runner, const std::string& user) const;
  [[nodiscard]] bool read_only() const { return surroundings_.read_only; }
  // What goes before the next step's code.
  [[nodiscard]] std::string preamble(const exec::Setting& setting) const;
  Status send(StepRequest request, std::uint64_t frame_limit);
  // Stops reading until the next step, so that chatter between steps costs the host nothing.
  void rest() { watch_.want(0); }

  [[nodiscard]] const std::weak_ptr<exec::Process>& process() const { return process_; }
  // Ends the process, but not the jobs of its steps, and says no more.
  void dismiss();

 private:
  bool read_frames();
  void accept(Frame frame);
  void end(Result<loop::Ending> ending);

  Kind kind_ = Kind::Shell;
  Surroundings surroundings_;
  wire::ProcessLimits limits_;
  Callbacks callbacks_;
  Fd channel_;
  loop::Watch watch_;
  FrameReader reader_;
  std::weak_ptr<exec::Process> process_;
  std::string complaint_;
  std::int32_t newest_pid_ = 0;
  bool ready_ = false;
  bool used_ = false;
  bool told_full_ = false;
  bool dismissed_ = false;
};

}  // namespace sbx::session
