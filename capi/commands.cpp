// Commands, processes, sessions and files.
#include <csignal>

#include "base/text.hpp"
#include "handles.hpp"
#include "runtime/api/files.hpp"
#include "runtime/api/processes.hpp"
#include "runtime/api/sessions.hpp"

using namespace sbx;
using namespace sbx::capi;
using runtime::Call;
namespace operations = runtime::operations;

namespace {

constexpr double kDefaultRunTimeout = 120;
constexpr std::uint64_t kDefaultMaxOutput = 10 << 20;
constexpr std::size_t kLongestScript = 64 << 20;

enum class Use : std::uint8_t { Run, Spawn };

// Empty for the sandbox's own. An empty name is refused, since a slip would otherwise mean root.
Result<std::string> read_user(const char* user) {
  if (user != nullptr && *user == '\0') return invalid("user: expected a name or a uid, not \"\"");
  return std::string(user == nullptr ? "" : user);
}

Status read_words(const sbx_command& given, exec::Command& command) {
  if ((given.script == nullptr) == (given.argv == nullptr))
    return invalid("give a script or an argv, and not both");
  if (given.script != nullptr && ::strnlen(given.script, kLongestScript + 1) > kLongestScript) {
    return invalid("the script is longer than " + format_size(kLongestScript));
  }
  if (given.script != nullptr) command.script = given.script;
  for (const char* const* word = given.argv; word != nullptr && *word != nullptr; ++word)
    command.argv.emplace_back(*word);
  if (given.argv != nullptr && command.argv.empty()) return invalid("the argv is empty");
  for (const char* const* entry = given.env; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals == 0 || equals == std::string_view::npos)
      return invalid("env: an entry is not NAME=value");
    command.env[std::string(text.substr(0, equals))] = text.substr(equals + 1);
  }
  if (given.cwd != nullptr) command.cwd = given.cwd;
  return {};
}

Result<exec::Command> read_command(const sbx_command* from, Use use) {
  const auto given = SBX_TRY(
      read_struct(from, "sbx_command", offsetof(sbx_command, pty_cols) + sizeof(std::uint16_t)));
  exec::Command command;
  SBX_TRY(read_words(given, command));
  command.user = SBX_TRY(read_user(given.user));

  const bool run = use == Use::Run;
  const std::uint32_t known = SBX_MERGE_STDERR | (run ? SBX_STREAM_STDOUT | SBX_STREAM_STDERR
                                                      : SBX_OPEN_STDIN | SBX_BLOCK_WRITER);
  if ((given.flags & ~known) != 0)
    return invalid(std::string("flags: one does not apply to ") + (run ? "run" : "spawn"));
  command.merge_stderr = (given.flags & SBX_MERGE_STDERR) != 0;
  command.stream_out = (given.flags & SBX_STREAM_STDOUT) != 0;
  command.stream_err = (given.flags & SBX_STREAM_STDERR) != 0;
  command.open_stdin = (given.flags & SBX_OPEN_STDIN) != 0;
  command.block_writer = (given.flags & SBX_BLOCK_WRITER) != 0;

  if (given.input != nullptr && !run)
    return invalid("input is for run: write to a spawned process instead");
  if (given.input != nullptr || given.input_size != 0)
    command.input = SBX_TRY(bytes_of(given.input, given.input_size, "input"));
  if ((given.pty_rows == 0) != (given.pty_cols == 0))
    return invalid("pty: give both rows and columns");
  if (given.pty_rows != 0 && run) return invalid("pty is for spawn");
  command.rows = given.pty_rows;
  command.cols = given.pty_cols;

  if (!(given.timeout >= 0) && given.timeout != SBX_NO_TIMEOUT)
    return invalid("timeout: expected seconds above zero, or none");
  if (given.timeout > 0) command.timeout = given.timeout;
  if (given.timeout == 0 && run) command.timeout = kDefaultRunTimeout;
  command.max_output = given.max_output == 0 ? kDefaultMaxOutput : given.max_output;
  return command;
}

Result<sbx_file_request> read_file_struct(const sbx_file_request* from) {
  return read_struct(from, "sbx_file_request",
                     offsetof(sbx_file_request, mode) + sizeof(std::uint64_t));
}

Result<runtime::FileRequest> read_file_request(const sbx_file_request& given) {
  const auto only_for = [&](std::uint32_t flag, int action) {
    return given.action == action ? flag : 0;
  };
  const std::uint32_t known =
      only_for(SBX_FILE_RECURSIVE, SBX_FILE_REMOVE) | only_for(SBX_FILE_APPEND, SBX_FILE_WRITE) |
      only_for(SBX_FILE_SET_MODE, SBX_FILE_WRITE) | only_for(SBX_FILE_SET_SIZE, SBX_FILE_READ);
  if ((given.flags & ~known) != 0) return invalid("flags: one does not apply to this file action");
  runtime::FileRequest request{
      .action = static_cast<runtime::FileRequest::Action>(given.action - 1),
      .path = SBX_TRY(text_of(given.path, "path")),
      .offset = given.offset,
      .recursive = (given.flags & SBX_FILE_RECURSIVE) != 0,
      .append = (given.flags & SBX_FILE_APPEND) != 0};
  request.user = SBX_TRY(read_user(given.user));
  if (given.offset != 0 && given.action != SBX_FILE_READ) return invalid("offset is for read");
  if (given.action >= SBX_FILE_RENAME) {
    request.other = SBX_TRY(text_of(given.other, "the other path"));
    if (request.other.empty()) return invalid("the other path is empty");
  }
  if ((given.flags & SBX_FILE_SET_SIZE) != 0) request.size = given.size;
  if (given.mode > 07777) return invalid("mode: expected 0 to 0o7777");
  if ((given.flags & SBX_FILE_SET_MODE) != 0) request.mode = static_cast<mode_t>(given.mode);
  if (given.action == SBX_FILE_WRITE)
    request.data = SBX_TRY(bytes_of(given.data, given.size, "data"));
  return request;
}

}  // namespace

sbx_code sbx_parse_size(const char* text, uint64_t* bytes, sbx_error** error) {
  return guard(error, [&]() -> Status {
    if (bytes == nullptr) return invalid("the out parameter is NULL");
    *bytes = SBX_TRY(parse_size(SBX_TRY(text_of(text, "text"))));
    return {};
  });
}

sbx_code sbx_run_start(sbx_sandbox* sandbox, const sbx_command* command, sbx_op** op,
                       sbx_error** error) {
  return start(sandbox, operations::kRun, op, error, [&](const Call& call) -> Status {
    return runtime::run_command(call, SBX_TRY(read_command(command, Use::Run)));
  });
}

sbx_code sbx_run(sbx_sandbox* sandbox, const sbx_command* command, sbx_event** done,
                 sbx_error** error) {
  if (done != nullptr) *done = nullptr;
  sbx_op* op = nullptr;
  const sbx_code code = sbx_run_start(sandbox, command, &op, error);
  return code == SBX_OK ? sbx_op_wait(op, done, error) : code;
}

sbx_code sbx_spawn_start(sbx_sandbox* sandbox, const sbx_command* command, sbx_op** op,
                         sbx_error** error) {
  return start(sandbox, operations::kSpawn, op, error, [&](const Call& call) -> Status {
    return runtime::spawn_command(call, SBX_TRY(read_command(command, Use::Spawn)));
  });
}

sbx_code sbx_process_get_start(sbx_sandbox* sandbox, const char* id, sbx_op** op,
                               sbx_error** error) {
  return start(sandbox, operations::kProcessGet, op, error, [&](const Call& call) -> Status {
    return runtime::find_process(call, SBX_TRY(text_of(id, "id")));
  });
}

const char* sbx_process_id(const sbx_process* process) {
  return process == nullptr ? "" : process->job->id().c_str();
}

int32_t sbx_process_pid(const sbx_process* process) {
  return process == nullptr ? 0 : process->job->pid();
}

sbx_code sbx_process_read_start(sbx_process* process, double timeout, sbx_op** op,
                                sbx_error** error) {
  return start(process, operations::kProcessRead, op, error, [&](const Call& call) -> Status {
    const auto wait = SBX_TRY(read_wait(timeout));
    return runtime::read_process(call, process->job, wait);
  });
}

sbx_code sbx_process_expect_start(sbx_process* process, const char* pattern, double timeout,
                                  sbx_op** op, sbx_error** error) {
  return start(process, operations::kProcessExpect, op, error, [&](const Call& call) -> Status {
    const auto wait = SBX_TRY(read_wait(timeout));
    return runtime::expect_from_process(call, process->job, SBX_TRY(text_of(pattern, "pattern")),
                                        wait);
  });
}

sbx_code sbx_process_wait_start(sbx_process* process, double timeout, sbx_op** op,
                                sbx_error** error) {
  return start(process, operations::kProcessWait, op, error, [&](const Call& call) -> Status {
    const auto wait = SBX_TRY(read_wait(timeout));
    return runtime::wait_for_process(call, process->job, wait);
  });
}

sbx_code sbx_process_write_start(sbx_process* process, const void* data, size_t size, sbx_op** op,
                                 sbx_error** error) {
  return start(process, operations::kProcessWrite, op, error, [&](const Call& call) -> Status {
    std::string bytes = SBX_TRY(bytes_of(data, size, "data"));
    return runtime::write_to_process(call, process->job, std::move(bytes));
  });
}

sbx_code sbx_process_close_stdin_start(sbx_process* process, sbx_op** op, sbx_error** error) {
  return start(process, operations::kProcessCloseStdin, op, error,
               [&](const Call& call) { return runtime::close_process_stdin(call, process->job); });
}

sbx_code sbx_process_resize_start(sbx_process* process, uint16_t rows, uint16_t cols, sbx_op** op,
                                  sbx_error** error) {
  return start(process, operations::kProcessResize, op, error, [&](const Call& call) -> Status {
    if (rows == 0 || cols == 0) return invalid("a terminal has at least one row and one column");
    return runtime::resize_process(call, process->job, rows, cols);
  });
}

sbx_code sbx_process_signal_start(sbx_process* process, int signal, sbx_op** op,
                                  sbx_error** error) {
  return start(process, operations::kProcessSignal, op, error, [&](const Call& call) -> Status {
    if (signal < 1 || signal >= NSIG)
      return invalid("there is no signal " + std::to_string(signal));
    return runtime::signal_process(call, process->job, signal);
  });
}

sbx_code sbx_process_kill_start(sbx_process* process, sbx_op** op, sbx_error** error) {
  return start(process, operations::kProcessKill, op, error,
               [&](const Call& call) { return runtime::kill_process(call, process->job); });
}

void sbx_process_free(sbx_process* process) { free_handle(process); }

sbx_code sbx_process_follow_start(sbx_process* process, uint64_t max_output, sbx_op** op,
                                  sbx_error** error) {
  return start(process, operations::kProcessFollow, op, error, [&](const Call& call) {
    return runtime::follow_process(call, process->job,
                                   max_output == 0 ? kDefaultMaxOutput : max_output);
  });
}

sbx_code sbx_follower_read_start(sbx_follower* follower, double timeout, sbx_op** op,
                                 sbx_error** error) {
  return start(follower, operations::kFollowerRead, op, error, [&](const Call& call) -> Status {
    const auto wait = SBX_TRY(read_wait(timeout));
    return runtime::read_follower(call, follower->follower, wait);
  });
}

sbx_code sbx_follower_close_start(sbx_follower* follower, sbx_op** op, sbx_error** error) {
  return start_closing(follower, operations::kFollowerClose, op, error, [&](const Call& call) {
    return runtime::close_follower(call, follower->follower);
  });
}

void sbx_follower_free(sbx_follower* follower) { free_handle(follower); }

sbx_code sbx_session_open_start(sbx_sandbox* sandbox, const char* kind, sbx_op** op,
                                sbx_error** error) {
  return sbx_session_open_as_start(sandbox, kind, nullptr, op, error);
}

sbx_code sbx_session_open_as_start(sbx_sandbox* sandbox, const char* kind, const char* user,
                                   sbx_op** op, sbx_error** error) {
  return start(sandbox, operations::kSessionOpen, op, error, [&](const Call& call) -> Status {
    const std::string named = SBX_TRY(text_of(kind, "kind"));
    return runtime::open_session(call, named, SBX_TRY(read_user(user)));
  });
}

sbx_code sbx_session_run_start(sbx_session* session, const sbx_command* command, sbx_op** op,
                               sbx_error** error) {
  return start(session, operations::kSessionRun, op, error, [&](const Call& call) -> Status {
    return runtime::run_step(call, session->session, SBX_TRY(read_command(command, Use::Run)));
  });
}

sbx_code sbx_session_spawn_start(sbx_session* session, const sbx_command* command, sbx_op** op,
                                 sbx_error** error) {
  return start(session, operations::kSessionSpawn, op, error, [&](const Call& call) -> Status {
    return runtime::spawn_from_shell(call, session->session,
                                     SBX_TRY(read_command(command, Use::Spawn)));
  });
}

sbx_code sbx_session_interrupt_start(sbx_session* session, sbx_op** op, sbx_error** error) {
  return start(session, operations::kSessionInterrupt, op, error, [&](const Call& call) {
    return runtime::interrupt_session(call, session->session);
  });
}

sbx_code sbx_session_close_start(sbx_session* session, sbx_op** op, sbx_error** error) {
  return start_closing(session, operations::kSessionClose, op, error, [&](const Call& call) {
    return runtime::close_session(call, session->session);
  });
}

void sbx_session_free(sbx_session* session) { free_handle(session); }

sbx_code sbx_run_code_start(sbx_sandbox* sandbox, const char* language, const sbx_command* command,
                            sbx_op** op, sbx_error** error) {
  return start(sandbox, operations::kRunCode, op, error, [&](const Call& call) -> Status {
    const std::string named = SBX_TRY(text_of(language, "language"));
    return runtime::run_code(call, named, SBX_TRY(read_command(command, Use::Run)));
  });
}

sbx_code sbx_file_start(sbx_sandbox* sandbox, const sbx_file_request* request, sbx_op** op,
                        sbx_error** error) {
  return produce(op, error, [&]() -> Result<sbx_op*> {
    const auto given = SBX_TRY(read_file_struct(request));
    if (given.action < SBX_FILE_READ || given.action > SBX_FILE_DOWNLOAD)
      return invalid("there is no file action " + std::to_string(given.action));
    return enter(sandbox, operations::kFiles.at(given.action - 1), [&](const Call& call) -> Status {
      return runtime::use_files(call, SBX_TRY(read_file_request(given)));
    });
  });
}

sbx_code sbx_writer_open_start(sbx_sandbox* sandbox, const sbx_file_request* request, sbx_op** op,
                               sbx_error** error) {
  return start(sandbox, operations::kWriter, op, error, [&](const Call& call) -> Status {
    const auto given = SBX_TRY(read_file_struct(request));
    if (given.action != SBX_FILE_WRITE || given.size != 0 || (given.flags & SBX_FILE_APPEND) != 0)
      return invalid("a writer takes the action SBX_FILE_WRITE, with no data and no append");
    return runtime::open_writer(call, SBX_TRY(read_file_request(given)));
  });
}

sbx_code sbx_writer_write_start(sbx_writer* writer, const void* data, size_t size, sbx_op** op,
                                sbx_error** error) {
  return start(writer, operations::kWriter, op, error, [&](const Call& call) -> Status {
    return runtime::write_piece(call, writer->writer, SBX_TRY(bytes_of(data, size, "data")));
  });
}

sbx_code sbx_writer_close_start(sbx_writer* writer, sbx_op** op, sbx_error** error) {
  return start(writer, operations::kWriter, op, error,
               [&](const Call& call) { return runtime::close_writer(call, writer->writer); });
}

sbx_code sbx_writer_abort_start(sbx_writer* writer, sbx_op** op, sbx_error** error) {
  return start_closing(writer, operations::kWriter, op, error, [&](const Call& call) {
    return runtime::abort_writer(call, writer->writer);
  });
}

void sbx_writer_free(sbx_writer* writer) { free_handle(writer); }
