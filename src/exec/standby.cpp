#include "exec/standby.hpp"

#include <algorithm>
#include <array>
#include <csignal>

#include "exec/keeper.hpp"
#include "exec/run.hpp"

namespace sbx::exec {
namespace {

// Long enough for an agent's model to answer. After that, the memory is worth more.
constexpr double kStandbySeconds = 60;

// The beginnings of entries with which bash runs other code or reads other files as it starts, or
// that would bear on the few lines that it runs while it waits.
constexpr auto kShapesTheStart = std::to_array<std::string_view>({
    "BASH",
    "SHELLOPTS=",
    "POSIX",
    "SSH_CLIENT=",
    "SSH2_CLIENT=",  // options, functions, start-up files
    "LD_",
    "LOCPATH=",
    "GCONV_PATH=",
    "PWD=",
    "OLDPWD=",  // files that may change meanwhile
    "TMOUT=",
    "SECONDS=",
    "PIPESTATUS=",
    "LINENO=",
    "_=",  // the waiting
});

bool shapes_the_start(const std::string& entry) {
  return std::ranges::any_of(kShapesTheStart,
                             [&](auto prefix) { return entry.starts_with(prefix); });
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

void Standby::start(Runner& runner, Keeper& keeper, const Command& pattern) {
  if (!runner.setting.shell.ends_with("/bash")) return;
  auto self = std::make_unique<Standby>();
  auto pipes = plumb(runner, pattern, self->launch_);
  if (!pipes || std::ranges::any_of(self->launch_.env, shapes_the_start)) return;
  self->launch_.shell = wire::Start::Shell::Ahead;
  if (!send_launch(keeper.socket(), self->launch_, runner.overseer().limits(false), false)) return;
  self->pattern_ = pattern;
  self->pipes_ = pipes.take();
  self->expiry_.start(runner.loop(), kStandbySeconds, [&keeper] {
    (void)wire::send(keeper.socket(), 0, wire::Signal{SIGKILL});
    keeper.standby.reset();
  });
  keeper.standby = std::move(self);
}

std::optional<StandardPipes> Standby::take(const Command& command, Launch& launch) {
  if (!is_plain_script(command) || command.cwd != pattern_.cwd || command.env != pattern_.env ||
      command.merge_stderr != pattern_.merge_stderr) {
    return std::nullopt;
  }
  // It has complained, of a missing locale perhaps, and one that took its place would do so again.
  if (wait_readable((pipes_.err ? pipes_.err : pipes_.out).get(), 0)) return std::nullopt;
  launch = std::move(launch_);
  launch.argv.at(wire::Start::kScriptAt) = *command.script;
  launch.shell = wire::Start::Shell::Resume;
  return std::move(pipes_);
}

}  // namespace sbx::exec
