// Commands and file operations, from the gate to exec. Each runs on the caller's thread, and does
// not block.
#pragma once

#include "exec/job.hpp"
#include "runtime/call.hpp"

namespace sbx::runtime {

Status run_command(const Call& call, exec::Command command);
Status spawn_command(const Call& call, exec::Command command);
Status find_process(const Call& call, std::string id);

// The parts of those two that sessions share.
struct CommandTicket;
using Ticket = std::shared_ptr<CommandTicket>;
// Passes the gate, for a command or step whose reply carries its outcome, and arranges for that
// outcome to be completed and recorded. A cell is not `shell_code`.
Status admit_run(const Call& call, const exec::Command& command, bool shell_code);
// On the loop, for a command that has passed the gate.
void start_job(const Call& call, const exec::Command& command, Ticket ticket);

struct FileRequest {
  enum class Action : std::uint8_t {
    Read,
    Write,
    List,
    Stat,
    Exists,
    MakeDirectory,
    Remove,
    Rename,
    Upload,
    Download
  };
  Action action = Action::Read;
  std::string path;
  std::string other;
  std::string data;
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> size;
  std::optional<mode_t> mode;
  bool recursive = false;
};
Status use_files(const Call& call, FileRequest request);

}  // namespace sbx::runtime
