#include "helper/gated_shell.hpp"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "base/processes.hpp"
#include "helper/launch.hpp"

namespace sbx::helper {
namespace {

constexpr std::size_t kScriptAt = wire::Start::kScriptAt;
constexpr std::string_view kStartUpVariable = "BASH_ENV=/proc/self/fd/4";
// A slower start is given up for a fresh one, which the command's own timeout bounds.
constexpr double kLongestArrival = 0.25;

// Descriptor 3 is the gate. An old bash that has yet to read $0 from its arguments gives up. The
// rest undoes its own traces: the last argument of `:` becomes $_, and a command that `return` cuts
// short, with PIPESTATUS hidden, leaves that unset.
std::string start_up_file(const std::string& shell) {
  return "PIPESTATUS= eval 'unset BASH_ENV; [[ $0 == bash ]] && echo >&3 && read -r -u 3 _ || "
         "exit\n"
         "IFS= read -r -d \"\" -u 4 BASH_EXECUTION_STRING; exec 3<&- 4<&-\n"
         "SECONDS=0; : " +
         shell + "; return'\n";
}

// A bash that ran its own copy of the blank would still run the script.
std::string blank_script() {
  std::string blank = R"(eval "$BASH_EXECUTION_STRING")";
  blank.resize(wire::Start::kLongestResumed, ' ');
  return blank;
}

Error unfit() { return system_error("resume", "a shell", ESTALE); }

}  // namespace

Result<GatedShell::Place> GatedShell::find(const std::string& directory) {
  // Through ".", which needs the same permission as entering it.
  const Fd opened = SBX_TRY(open_at(AT_FDCWD, directory + "/.", O_PATH));
  const struct stat status = SBX_TRY(stat_of(opened.get()));
  return Place{SBX_TRY(read_link(AT_FDCWD, path_of_fd(opened.get()))), status.st_dev,
               status.st_ino};
}

Result<std::unique_ptr<GatedShell>> GatedShell::start(wire::Start request, std::vector<Fd> given,
                                                      int null) {
  if (request.argv.size() != kScriptAt + 2 || !request.null_stdin || given.size() != 2)
    return unfit();
  auto self = std::make_unique<GatedShell>();
  self->started_ = request;
  self->directory_ = SBX_TRY(find(request.cwd));
  FdPair gate = SBX_TRY(make_socket_pair(SOCK_STREAM));
  self->gate_ = std::move(gate.first);
  self->file_ = SBX_TRY(own(::memfd_create("start-up", MFD_CLOEXEC), "memfd_create"));
  SBX_TRY(write_all(self->file_.get(), start_up_file(request.argv[0])));
  given.push_back(std::move(gate.second));
  given.push_back(SBX_TRY(duplicate(self->file_.get())));
  request.argv[kScriptAt] = blank_script();
  request.env.emplace_back(kStartUpVariable);
  self->pid_ = SBX_TRY(launch(request, std::move(given), null)).pid;
  return self;
}

GatedShell::~GatedShell() {
  kill();
  if (pid_ != 0) ::waitpid(pid_, nullptr, 0);
}

void GatedShell::kill() const {
  if (pid_ != 0) ::kill(pid_, SIGKILL);
}

Status GatedShell::write_memory(std::string_view bytes, std::uint64_t address) const {
  const ssize_t written =
      ::pwrite(memory_.get(), bytes.data(), bytes.size(), static_cast<off_t>(address));
  return written == std::ssize(bytes) ? Status() : unfit();
}

Status GatedShell::arrive() {
  char sign = 0;
  if (pid_ == 0 || ::recv(gate_.get(), &sign, 1, MSG_DONTWAIT) != 1) return unfit();
  const std::string directory = "/proc/" + std::to_string(pid_);
  const auto process = parse_process_stat(SBX_TRY(read_file(AT_FDCWD, directory + "/stat")));
  if (!process) return unfit();
  memory_ = SBX_TRY(open_at(AT_FDCWD, directory + "/mem", O_RDWR));
  script_address_ = process->strings_start;
  for (std::size_t i = 0; i < kScriptAt; ++i) script_address_ += started_.argv[i].size() + 1;

  // Where the root's bash is a wrapper, the arguments may lie otherwise.
  const auto erase = [&](const std::string& expected, std::uint64_t address) -> Status {
    std::string found(expected.size(), 0);
    const ssize_t size =
        ::pread(memory_.get(), found.data(), found.size(), static_cast<off_t>(address));
    if (size != std::ssize(found) || found != expected) return unfit();
    return write_memory(std::string(found.size(), 0), address);
  };
  SBX_TRY(erase(blank_script() + '\0' + started_.argv.back(), script_address_));
  SBX_TRY(erase(std::string(kStartUpVariable), process->strings_end - kStartUpVariable.size() - 1));
  return check(::lseek(file_.get(), 0, SEEK_SET), "seek");
}

pid_t GatedShell::resume(const wire::Start& request) {
  return open_gate(request) ? std::exchange(pid_, 0) : 0;
}

Status GatedShell::open_gate(const wire::Start& request) {
  if (request.argv.size() != started_.argv.size() || request.env != started_.env ||
      request.limits != started_.limits || SBX_TRY(find(request.cwd)) != directory_) {
    return unfit();
  }
  const std::string script = request.argv[kScriptAt] + '\0';
  if (script.size() > wire::Start::kLongestResumed + 1) return unfit();
  if (!memory_) {
    wait_readable(gate_.get(), kLongestArrival);
    SBX_TRY(arrive());
  }
  if (pid_ == 0) return unfit();
  // $0 follows, so that `ps` shows what it would for a fresh one.
  SBX_TRY(write_memory(script + request.argv.back(), script_address_));
  if (::pwrite(file_.get(), script.data(), script.size(), 0) != std::ssize(script)) return unfit();
  return check(::send(gate_.get(), "\n", 1, MSG_NOSIGNAL | MSG_DONTWAIT), "resume", "a shell");
}

}  // namespace sbx::helper
