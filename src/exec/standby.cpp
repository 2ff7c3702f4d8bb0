#include "exec/standby.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/text.hpp"
#include "exec/allowance.hpp"
#include "exec/run.hpp"

namespace sbx::exec {
namespace {

// A script that follows at once is quicker in a fresh shell than in one that is still starting.
constexpr double kStandbyDelay = 0.001;
// Long enough for an agent's model to answer. After that, the memory is worth more.
constexpr double kStandbySeconds = 60;

// By the beginning of a "NAME=value".
constexpr std::array kShapesTheStart{
    "BASH SHELLOPTS= POSIX SSH_CLIENT= SSH2_CLIENT=",  // bring options, functions or start-up files
    "LD_ LOCPATH= GCONV_PATH= PWD= OLDPWD=",           // name files that may change meanwhile
    "TMOUT= SECONDS= PIPESTATUS= LINENO= _=",          // bear on the lines that it waits in
};

bool shapes_the_start(const std::vector<std::string>& env) {
  for (const char* row : kShapesTheStart) {
    for (const std::string_view prefix : split(row, ' ')) {
      const auto matches = [&](const std::string& entry) { return entry.starts_with(prefix); };
      if (std::ranges::any_of(env, matches)) return true;
    }
  }
  return false;
}

// After any start-up file, an EXIT trap finds that file's last command in $BASH_COMMAND. So a
// script that may set a trap, itself or through other code, gets a fresh shell.
bool may_set_trap(std::string_view script) {
  // Never destroyed: the loop may outlive the host's static objects.
  static const RE2& pattern =
      *new RE2(R"(\b(trap|source|eval)\b|(^|[\s;&|(){`])\.[ \t]+[^-\s;&|)<>])", RE2::Latin1);
  return RE2::PartialMatch(re2::StringPiece(script.data(), script.size()), pattern);
}

bool is_plain_script(const Command& command) {
  return command.script && command.script->size() <= wire::Start::kLongestResumed && !command.input;
}

}  // namespace

std::optional<Command> Standby::pattern_of(const Command& command) {
  if (!is_plain_script(command)) return std::nullopt;
  return Command{
      .script = "", .cwd = command.cwd, .env = command.env, .merge_stderr = command.merge_stderr};
}

Standby::Standby(Runner& runner, int keeper_socket, Command pattern)
    : runner_(runner), keeper_socket_(keeper_socket), pattern_(std::move(pattern)) {
  timer_.start(runner.loop(), kStandbyDelay, [this] { start(); });
}

void Standby::start() {
  auto allowance = allow_spare_descriptors(4);
  if (!allowance) return;
  Launch launch{.shell = wire::Start::Shell::Ahead};
  auto pipes = plumb(runner_, pattern_, launch);
  if (!pipes || shapes_the_start(launch.env)) return;
  if (!send_launch(keeper_socket_, launch, runner_.overseer().limits(false), false)) return;
  launch_ = std::move(launch);
  pipes_ = pipes.take();
  allowance_ = std::move(allowance);
  timer_.start(runner_.loop(), kStandbySeconds, [this] { expire(); });
}

void Standby::expire() {
  (void)wire::send(keeper_socket_, 0, wire::Signal{SIGKILL});
  launch_ = {};
  pipes_ = {};
  allowance_.reset();
}

std::optional<StandardPipes> Standby::take(const Command& command, Launch& launch) {
  if (!pipes_.out || !is_plain_script(command) || command.cwd != pattern_.cwd ||
      command.env != pattern_.env || command.merge_stderr != pattern_.merge_stderr) {
    return std::nullopt;
  }
  if (may_set_trap(*command.script)) return std::nullopt;
  // It has complained, of a missing locale perhaps, and one that took its place would do so again.
  if (wait_readable((pipes_.err ? pipes_.err : pipes_.out).get(), 0)) return std::nullopt;
  launch = std::move(launch_);
  launch.argv.at(wire::Start::kScriptAt) = *command.script;
  launch.shell = wire::Start::Shell::Resume;
  return std::move(pipes_);
}

}  // namespace sbx::exec
