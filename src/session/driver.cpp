#include "session/driver.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/text.hpp"

namespace sbx::session {
namespace {

// The beginnings of the names of variables that are read while an interpreter starts.
constexpr auto kReadAtStart = std::to_array<std::string_view>({
    "PATH",     "HOME",        "VIRTUAL_ENV",   "CONDA_",
    "PYENV_",  // which program, which packages
    "LD_",      "GLIBC_",      "MALLOC_",       "LANG",
    "LC_",      "TZ",  // the loader and the C library
    "PYTHON",   "NODE_",       "UV_THREADPOOL", "OPENSSL_",
    "SSL_",  // the interpreters
    "NO_COLOR", "FORCE_COLOR", "TMP",           "TEMP",
    "XDG_",  // cached at first sight
    "OMP_",     "OPENBLAS_",   "MKL_",          "NUMEXPR_",
    "NPY_",     "MPL",         "MATPLOTLIB",  // common preloads
});

bool is_read_at_start(const std::string& name) {
  return std::ranges::any_of(kReadAtStart, [&](auto prefix) { return name.starts_with(prefix); });
}

bool has_variable(const exec::Environment& env, const exec::Environment::value_type& variable) {
  const auto found = env.find(variable.first);
  return found != env.end() && found->second == variable.second;
}

Status say(int channel, std::string_view text) {
  // A request is far smaller than the socket's buffer, and the one before it has been read.
  const ssize_t sent = ::send(channel, text.data(), text.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent == static_cast<ssize_t>(text.size())) return {};
  return system_error("write to", "a session", sent < 0 ? errno : EAGAIN);
}

}  // namespace

Result<std::shared_ptr<Driver>> Driver::start(exec::Runner& runner, Kind kind,
                                              const std::vector<std::string>& preload,
                                              Surroundings surroundings, Callbacks callbacks) {
  auto self = std::make_shared<Driver>();
  FdPair channel = SBX_TRY(make_socket_pair(SOCK_STREAM));
  self->channel_ = std::move(channel.first);
  self->watch_ = SBX_TRY(loop::Watch::open(runner.loop(), self->channel_.get(), loop::Watch::kRead,
                                           [raw = self.get()](int) { raw->read_frames(); }));
  if (kind == Kind::Shell) SBX_TRY(say(self->channel_.get(), kShellGreeting));

  // An image that came without bash may have had it installed since.
  const std::string bash = runner.setting.has_bash() ? runner.setting.shell : "bash";
  exec::Launch launch{.argv = driver_argv(kind, bash, preload),
                      .cwd = surroundings.cwd,
                      .long_lived = !surroundings.read_only,
                      .user = surroundings.user};
  for (const auto& [name, value] : surroundings.env) launch.env.push_back(name + "=" + value);
  launch.descriptors.push_back(std::move(channel.second));
  launch.descriptors.push_back(SBX_TRY(make_memory_file("driver", driver_source(kind))));
  // Each driver begins by putting /dev/null in these places.
  for (int fd = 0; fd < 3; ++fd) {
    launch.descriptors.insert(launch.descriptors.begin(),
                              SBX_TRY(duplicate(launch.descriptors.front().get())));
  }

  self->kind_ = kind;
  self->surroundings_ = std::move(surroundings);
  self->limits_ = runner.limit_hooks().limits(true);
  self->callbacks_ = std::move(callbacks);
  const auto on_ended = [weak = std::weak_ptr(self)](Result<loop::Ending> ending) {
    if (const auto driver = weak.lock()) driver->end(std::move(ending));
  };
  // Asking to hear of the start is what makes the Process learn its leader's pid.
  self->process_ = runner.start(std::move(launch), {[](Fd) {}, on_ended});
  return self;
}

bool Driver::fits(const exec::Runner& runner, const std::string& user) const {
  if (user != surroundings_.user) return false;
  if (used_ || kind_ == Kind::Shell) return true;
  const exec::Setting& now = runner.setting;
  // Node resolves a cell's `import` from where it started.
  if (kind_ == Kind::JavaScript && now.workdir != surroundings_.cwd) return false;
  const auto harmless = [&](const auto& variable) {
    return has_variable(surroundings_.env, variable) || !is_read_at_start(variable.first);
  };
  const auto kept = [&](const auto& variable) { return now.env.contains(variable.first); };
  return limits_ == runner.limit_hooks().limits(true) && std::ranges::all_of(now.env, harmless) &&
         std::ranges::all_of(surroundings_.env, kept);
}

std::string Driver::preamble(const exec::Setting& setting) const {
  if (used_ || kind_ == Kind::Shell) return {};
  std::string text = setting.workdir + '\0';
  for (const auto& variable : setting.env) {
    if (has_variable(surroundings_.env, variable)) continue;
    text += variable.first + '=' + variable.second + '\0';
  }
  return text + '\0';
}

Status Driver::send(StepRequest request, std::uint64_t frame_limit) {
  request.first = !used_;
  const bool full = request.disk == StepRequest::Disk::Full;
  if (std::exchange(told_full_, full) && !full) request.disk = StepRequest::Disk::Freed;
  reader_.set_limit(frame_limit);
  watch_.want(loop::Watch::kRead);
  return say(channel_.get(), encode_request(kind_, request));
}

// False when there is nothing more for now.
bool Driver::read_frames() {
  const auto self = shared_from_this();
  std::array<char, 16384> buffer;  // NOLINT(*-member-init)
  const ssize_t size = ::read(channel_.get(), buffer.data(), buffer.size());
  if (size <= 0) {
    // Not yet the end: after `exec program`, the step runs on without a channel.
    if (size == 0 || errno != EAGAIN) watch_.reset();
    return false;
  }
  for (Frame& frame : reader_.feed({buffer.data(), static_cast<std::size_t>(size)})) {
    if (!dismissed_) accept(std::move(frame));
  }
  return true;
}

void Driver::accept(Frame frame) {
  if (!ready_ && frame.type == Frame::Type::Failed) complaint_ = to_utf8(frame.text);
  if (frame.type == Frame::Type::Ready) {
    ready_ = true;
    newest_pid_ = parse_integer<std::int32_t>(frame.text).value_or(0);
  }
  used_ = used_ || frame.type == Frame::Type::Started;
  if (ready_) callbacks_.on_frame(std::move(frame));
}

void Driver::end(Result<loop::Ending> ending) {
  // Bounded, because a child of the driver may still be writing.
  for (int turn = 0; turn < 64 && read_frames(); ++turn) continue;
  if (dismissed_) return;
  const std::string program = driver_argv(kind_, "bash", {}).front();
  if (!ending && ending.error().step == "start" && ending.error().number == ENOENT) {
    ending = Error{Code::Unsupported,
                   kind_ == Kind::Shell
                       ? "a shell needs bash, and the sandbox has none on its PATH: install it, or "
                         "run each command by itself"
                       : "the sandbox has no " + program + " on its PATH"};
  } else if (ending && !ready_) {
    if (complaint_.empty()) {
      complaint_ = "it ended as it started (" + ending->reason + ", status " +
                   std::to_string(ending->exit_code) + ")";
    }
    ending = Error{Code::Unsupported, program + ": " + complaint_};
  }
  callbacks_.on_ended(std::move(ending));
}

void Driver::dismiss() {
  dismissed_ = true;
  watch_.reset();
  const auto process = process_.lock();
  if (!process) return;
  // No process is newer than the end of time.
  used_ ? process->signal_step({.boot_nanos = UINT64_MAX}, SIGKILL, 0, {})
        : process->kill("killed");
}

}  // namespace sbx::session
