// The idle process through which a driver reaches a step's pipes, and the host's ends of them.
//
// The holder has only O_PATH descriptors, which count as neither reader nor writer. So the pipes
// serve step after step, until the host finds that a background job still has one open.
#pragma once

#include <array>
#include <memory>

#include "exec/runner.hpp"
#include "exec/streams.hpp"

namespace sbx::session {

// One step's use of the pipes.
struct StepPipes {
  exec::Outlet code;
  exec::Outlet input;
  std::shared_ptr<exec::Capture> out;
  std::shared_ptr<exec::Capture> err;
  // The far ends, so that no pipe looks finished, or forgets its data, before the driver opens it.
  std::vector<Fd> stand_ins;
};

// A finished step's stream, which its background jobs may still write to.
struct Drain {
  std::shared_ptr<exec::Capture> capture;
  Fd probe;  // the same pipe

  [[nodiscard]] bool has_writer() const;
};

class Holder {
 public:
  // `changed` runs when it has started, and when it has ended.
  static Result<std::shared_ptr<Holder>> start(exec::Runner& runner, const std::string& user,
                                               const loop::Task& changed);

  // 0 until its descriptors can be opened through /proc. That is not yet so when its keeper says
  // that it has started, since `execve` frees the parent before it makes the child inspectable. So
  // the holder says so itself.
  [[nodiscard]] int pid() const { return spoke_ ? pid_ : 0; }
  [[nodiscard]] const std::string& user() const { return user_; }
  [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }
  // Whether nothing that an earlier step started has a pipe that `command` needs.
  [[nodiscard]] bool unshared(const exec::Command& command);
  Result<std::unique_ptr<StepPipes>> connect(loop::Loop& loop, std::string code,
                                             const exec::Command& command,
                                             const loop::Reply& reply);
  // Closes the last step's streams, unless something can still write to them.
  void rest();
  // Hands over the last step's streams.
  std::vector<Drain> take_drains();
  [[nodiscard]] const std::weak_ptr<exec::Process>& process() const { return process_; }

 private:
  [[nodiscard]] Result<Fd> open(int slot, int access) const;
  [[nodiscard]] bool outputs_unshared();
  Status open_outlet(loop::Loop& loop, StepPipes& pipes, exec::Outlet& outlet, int slot) const;
  Result<std::unique_ptr<StepPipes>> open_pipes(loop::Loop& loop);

  std::array<Fd, 4> anchors_;  // from kCodeSlot on
  std::string user_;
  Fd lifeline_;
  loop::Watch greeting_;  // on the lifeline
  bool spoke_ = false;
  std::weak_ptr<exec::Process> process_;
  std::vector<Drain> drains_;
  int pid_ = 0;
  std::optional<Error> failure_;
};

}  // namespace sbx::session
