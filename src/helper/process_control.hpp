// The daemon's power over the other processes of its sandbox: reaping, killing and stopping them.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <unordered_set>
#include <vector>

#include "base/processes.hpp"
#include "helper/credentials.hpp"
#include "helper/helper.hpp"

namespace sbx::helper {

class ProcessControl {
 public:
  ProcessControl(Fd proc, Credentials& credentials)
      : proc_(std::move(proc)), credentials_(credentials) {}

  // For SIGCHLD. Wakes a keeper that a command stopped, and kills what a dead one left.
  Status tend();
  Result<wire::Usage> sweep(const wire::Sweep& request);
  // Stops or resumes every command, and leaves alone the jobs that were stopped before.
  Status freeze(bool frozen);
  Status pin(const std::vector<std::uint16_t>& cpus);

 private:
  using Chooser = std::function<bool(const ProcessTable&, const ProcessInfo&)>;

  // Whether any child had ended.
  bool reap();
  // The processes that have no keeper, and `keeper` with those beneath it; perhaps others too.
  Result<ProcessTable> read_suspects(pid_t keeper);
  // Kills all that have no keeper, and those of `keeper`'s family that are chosen. 0 is no keeper,
  // and kAnyKeeper is all of them. `victims` are those to try first.
  static constexpr pid_t kAnyKeeper = -1;
  Status kill_until_gone(pid_t keeper, const Chooser& chosen, std::vector<pid_t> victims = {});
  Status sweep_command(pid_t keeper);
  Status sweep_step(const wire::Sweep& request);
  void note_stopped(const ProcessTable& table);
  Status stop_all();
  Status resume_all();

  Fd proc_;
  Credentials& credentials_;
  wire::Usage reaped_;
  std::unordered_set<pid_t> own_children_;  // those seen to be keepers or the nursery, until reaped
  std::optional<std::set<pid_t>> stopped_before_;  // set while everything is stopped
};

}  // namespace sbx::helper
